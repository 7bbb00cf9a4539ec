"""Work that is the same at every step, or at every call, is done once and only if it is needed."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from numpy.testing import assert_allclose, assert_array_equal


def collatz_steps(n):
    """It never ends for 0."""

    def step(state):
        n, count = state
        return jnp.where(n % 2 == 0, n // 2, 3 * n + 1), count + 1

    return lax.while_loop(lambda state: state[0] != 1, step, (n, 0))[1]


@pytest.mark.parametrize(("start", "steps", "expected"), [(27, 5, 555), (0, 0, 0)])
def test_an_inner_loop_runs_only_if_the_outer_one_does(start, steps, expected):
    def run(start, steps):
        return lax.fori_loop(0, steps, lambda _, total: total + collatz_steps(start), 0)

    assert jax.jit(run)(start, steps) == expected


@pytest.mark.parametrize("steps", [0, 1, 9])
def test_a_matrix_that_is_built_in_the_loop(steps):
    def step(xp, places, x):
        return xp.exp(-((places[:, None] - places) ** 2)) @ x / 100

    def run(places, x, steps):
        return lax.fori_loop(0, steps, lambda _, x: step(jnp, places, x), x)

    places, x = np.linspace(0, 3, 300, dtype=np.float32), np.ones(300, np.float32)
    expected = x.astype(float)
    for _ in range(steps):
        expected = step(np, places.astype(float), expected)
    assert_allclose(jax.jit(run)(places, x, steps), expected, rtol=1e-5)


def test_a_callback_in_a_loop_of_no_steps_is_not_called():
    seen = []

    def run(x, steps):
        def read():
            return jax.pure_callback(lambda x: seen.append(int(x)) or x, x, x)

        return lax.fori_loop(0, steps, lambda _, total: total + read(), 0)

    assert (jax.jit(run)(3, 0), seen) == (0, [])
    assert jax.jit(run)(3, 4) == 12
    assert set(seen) == {3}


def table(xp):
    return xp.sort(xp.arange(40_000, dtype=np.int32) * 7919 % 10_007)


def test_kept_work_survives_updates_and_donation():
    compiled = jax.jit(lambda i: (table(jnp).at[i].set(-1), table(jnp))).lower(0).compile()
    assert "once" in compiled.as_text()
    spoil = jax.jit(lambda x: x + 1, donate_argnums=0)
    for i in range(5):
        updated, whole = compiled(i)
        assert_array_equal(updated, np.where(np.arange(40_000) == i, -1, table(np)))
        assert_array_equal(spoil(whole), table(np) + 1)


@pytest.mark.parametrize("vectors", [2, 15])
@pytest.mark.parametrize("axis", [0, 1])
def test_a_matrix_is_transposed_before_a_loop_of_few_vectors(vectors, axis):
    def step(xp, w, h):
        y = xp.tensordot(w, h, (1, axis))
        return (xp.tensordot(w, y % 5, (0, 0)) % 7).swapaxes(0, axis)

    rng = np.random.default_rng(0)
    w = rng.integers(0, 9, (48, 20)).astype(np.float32)
    h = rng.integers(0, 9, (20, vectors)).astype(np.float32).swapaxes(0, axis)
    run = jax.jit(lambda w, h: lax.fori_loop(0, 30, lambda _, h: step(jnp, w, h), h))
    compiled = run.lower(w, h).compile()
    assert "f32[20,48] = kernel view" in compiled.as_text()
    result = compiled(w, h)
    for _ in range(30):
        h = step(np, w, h)
    assert_array_equal(result, h)
