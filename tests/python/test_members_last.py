"""Short rows of many members are stored with the members last, which changes no result."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

MEMBERS, STEPS = 40, 9


def with_row(xp, x, row, value):
    if xp is jnp:
        return x.at[row].set(value)
    x = x.copy()
    x[row] = value
    return x


STEP = {
    "products": lambda xp, i, x: x @ x.T @ x,
    "columns": lambda xp, i, x: xp.stack([x[:, 1] * x[:, 2], x[:, 0], x[::-1, 2] + 1], 1),
    "sums": lambda xp, i, x: x.cumsum(0, np.uint32) * x.max(1, keepdims=True),
    "padding": lambda xp, i, x: xp.pad(x, ((1, 0), (0, 2)))[:-1, 2:] + x,
    "a shared row": lambda xp, i, x: with_row(xp, x, i % 5, x.sum(0, np.uint32)),
    "a row of its own": lambda xp, i, x: with_row(xp, x, x[0, 0] % 5, x[x[1, 1] % 5] * 3) + x[2],
    "another shape": lambda xp, i, x: x.reshape(3, 5).T + x.ravel()[4:7],
    "a routine": lambda xp, i, x: xp.sort(x * x, 0) + x[0],
}


@pytest.mark.parametrize("name", STEP)
def test_a_vmapped_loop(name):
    x = np.random.default_rng(0).integers(0, 1 << 32, (MEMBERS, 5, 3), np.uint32)
    member = lambda x: lax.fori_loop(0, STEPS, lambda i, x: STEP[name](jnp, i, x), x)  # noqa: E731
    compiled = jax.jit(jax.vmap(member)).lower(x).compile()
    assert f"[5,3,{MEMBERS}]" in compiled.as_text()
    expected = x
    for i in range(STEPS):
        expected = np.stack([STEP[name](np, i, each) for each in expected])
    np.testing.assert_array_equal(compiled(x), expected)


def test_members_that_read_each_other():
    def step(xp, x):
        return x[x[:, 0] % MEMBERS] + x.sum(0, np.uint32) * xp.roll(x, 1, 0)[:, ::-1]

    expected = x = np.random.default_rng(0).integers(0, 1 << 32, (MEMBERS, 3), np.uint32)
    for _ in range(STEPS):
        expected = step(np, expected)
    result = jax.jit(lambda x: lax.fori_loop(0, STEPS, lambda _, x: step(jnp, x), x))(x)
    np.testing.assert_array_equal(result, expected)


def test_an_array_that_is_updated_through_another_shape_is_not_turned():
    def step(i, x):
        inner = lax.fori_loop(0, 50, lambda k, flat: flat.at[k * i].add(1), (x * x[:, :1]).ravel())
        return inner.at[i].add(2).reshape(x.shape)

    x = np.ones((1000, 3), np.uint32)
    compiled = jax.jit(lambda x: lax.fori_loop(0, STEPS, step, x)).lower(x).compile()
    assert "[3,1000]" not in compiled.as_text()
