"""A loop that is one kernel leaves it for routines, LAPACK and callbacks."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import io_callback

pytestmark = pytest.mark.parametrize("tier", ["interpreter", "quick", "native"])


def jit(function, tier):
    return jax.jit(function, compiler_options={"nybble_tier": tier})


def test_routines_between_small_kernels(tier):
    def step(xp, x, w, i):
        y = xp.sort((x @ w[i % 3]) % 101, axis=1)
        return y + x[::-1] % 7

    rng = np.random.default_rng(0)
    x, w = rng.integers(0, 9, (24, 40), np.int32), rng.integers(0, 9, (3, 40, 40), np.int32)
    result = jit(lambda x, w: lax.fori_loop(0, 20, lambda i, x: step(jnp, x, w, i), x), tier)(x, w)
    for i in range(20):
        x = step(np, x, w, i)
    np.testing.assert_array_equal(result, x)


def test_lapack_does_not_overwrite_what_the_loop_still_needs(tier):
    def step(xp, a, x):
        return a + 0.01 * xp.outer(x, x), xp.linalg.solve(a, x + 1) + xp.linalg.eigvalsh(a) / 9

    a, x = np.diag(np.arange(3, 9, dtype=np.float32)), np.ones(6, np.float32)
    result = jit(lambda *state: lax.fori_loop(0, 30, lambda _, s: step(jnp, *s), state), tier)(a, x)
    state = a.astype(float), x.astype(float)
    for _ in range(30):
        state = step(np, *state)
    for ours, expected in zip(result, state, strict=True):
        np.testing.assert_allclose(ours, expected, rtol=1e-5)


def with_rare_callback(callback):
    def step(i, x):
        shape = jax.ShapeDtypeStruct(x.shape, x.dtype)
        return lax.cond(i % 100 == 0, lambda: io_callback(callback, shape, i, x), lambda: x + 1)

    return lambda x: lax.fori_loop(0, 1000, step, x)


def test_a_callback_may_keep_its_arguments(tier):
    seen = []

    def callback(i, x):
        seen.append((i, x))
        return x + 2

    result = jit(with_rare_callback(callback), tier)(np.zeros(40, np.int32))
    assert result.tolist() == [1010] * 40
    assert [(int(i), x.tolist()) for i, x in seen] == [(100 * k, [101 * k] * 40) for k in range(10)]


def test_an_error_in_a_callback_ends_the_loop(tier):
    seen = []

    def callback(i, x):
        seen.append(int(i))
        if i == 300:
            raise ValueError("the fourth call")
        return x

    with pytest.raises(Exception, match="the fourth call"):
        jax.block_until_ready(jit(with_rare_callback(callback), tier)(np.zeros(40, np.int32)))
    assert seen == [0, 100, 200, 300]
