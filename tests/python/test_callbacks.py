"""Python callbacks, and programs that run in the background."""

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
from jax import lax
from jax.experimental import checkify, io_callback

pytestmark = pytest.mark.usefixtures("x64")


def test_print_in_a_loop(capsys):
    def step(total, x):
        jax.debug.print("{} then {}", total, x, ordered=True)
        return total + x, None

    lax.scan(step, 0, jnp.arange(3))
    jax.effects_barrier()
    assert capsys.readouterr().out == "0 then 0\n0 then 1\n1 then 2\n"


@pytest.mark.parametrize("dtype", [np.bool_, np.float32, np.complex128, ml_dtypes.int4])
@pytest.mark.parametrize("shape", [(), (0, 2), (3, 5)])
def test_pure_callback(dtype, shape):
    x = (np.arange(np.prod(shape, dtype=int)) % 5 - 2).reshape(shape).astype(dtype)
    transposed = jax.jit(lambda x: jax.pure_callback(np.transpose, x.T, x))(x)
    np.testing.assert_array_equal(transposed, x.T)


def test_io_callbacks_keep_their_order():
    seen = []

    @jax.jit
    def function(x):
        for offset in (0, 1):
            io_callback(lambda x: seen.append(int(x)), None, x + offset, ordered=True)

    for x in (10, 20):
        function(x)
    jax.effects_barrier()
    assert seen == [10, 11, 20, 21]


def slow_identity(x):
    """Long enough to be dispatched to the background from its second call on."""
    return lax.fori_loop(0, 3_000_000, lambda _, x: jnp.sqrt(x * x), x)


def test_a_callback_may_wait_for_another_program():
    slow = jax.jit(slow_identity)

    def callback(x):
        return np.asarray(slow(slow(jax.device_put(x, jax.devices("nybble")[0]) + 1)))

    x = slow(slow(np.float32(1)))
    assert jax.jit(lambda x: jax.pure_callback(callback, x, x))(x) == 2


def test_an_exception_comes_back():
    def callback(x):
        raise KeyError("no such thing")

    with pytest.raises(jax.errors.JaxRuntimeError, match="no such thing"):
        jax.jit(lambda x: jax.pure_callback(callback, x, x))(1.0).block_until_ready()


def test_checkify():
    def function(x):
        checkify.debug_check(x > 0, "{} is not positive", x)
        return x

    assert jax.jit(function)(-1) == -1
    assert "-1 is not positive" in jax.jit(checkify.checkify(function))(-1)[0].get()


def test_a_long_chain_behind_a_background_program():
    slow = jax.jit(slow_identity)
    increment = jax.jit(lambda x: x + 1, donate_argnums=0)
    x = slow(slow(np.float32(1)))
    for _ in range(2000):
        x = increment(x)
    assert x == 2001


def test_an_exception_ends_a_loop():
    def callback(x):
        if x > 2:
            raise ValueError("far enough")
        return x + 1

    with pytest.raises(jax.errors.JaxRuntimeError, match="far enough"):
        float(
            lax.while_loop(
                lambda x: x < 9, lambda x: jax.pure_callback(callback, x, x), np.float32(0)
            )
        )


def test_a_sink_keeps_a_callback():
    seen = []

    def record(x):
        seen.append(float(x))
        return x

    jax.jit(lambda x: lax.dce_sink(jax.pure_callback(record, x, x)))(np.float32(3))
    jax.effects_barrier()
    assert seen == [3]
