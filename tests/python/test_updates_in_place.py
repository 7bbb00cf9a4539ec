"""A step that updates part of an array costs that part, under a cond or a select too."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from numpy.testing import assert_array_equal

ROWS = 20_000
rng = np.random.default_rng(0)


def by_cond(wanted, update, x):
    return lax.cond(wanted, update, lambda x: x, x)


def by_where(wanted, update, x):
    return jnp.where(wanted, update(x), x)


def by_where_not(wanted, update, x):
    return jnp.where(~wanted, x, update(x))


each_choice = pytest.mark.parametrize("choose", [by_cond, by_where, by_where_not])


def compile_donating(function, x, *others):
    return jax.jit(function, donate_argnums=0).lower(x, *others).compile()


@each_choice
@pytest.mark.parametrize("row", [(), (5,)])
def test_a_rare_update_in_a_loop(choose, row):
    def run(x, places):
        def step(x, i):
            return choose(i % 3 == 0, lambda x: x.at[i].add(x[i - 1]).at[i + 1].set(i), x), x[i]

        return lax.scan(step, x, places)

    x, places = rng.integers(0, 9, (ROWS, *row), np.int32), rng.integers(1, 30, 200, np.int32)
    compiled = compile_donating(run, x, places)
    result, seen = compiled(jnp.array(x), places)
    for step, i in enumerate(places):
        assert_array_equal(seen[step], x[i])
        if i % 3 == 0:
            x[i] += x[i - 1]
            x[i + 1] = i
    assert_array_equal(result, x)
    assert compiled.memory_analysis().temp_size_in_bytes <= x.nbytes + 10_000


def test_a_select_of_an_update_copies_nothing():
    x = np.zeros((ROWS, 8), np.float32)
    compiled = compile_donating(lambda x, i: by_where(i > 2, lambda x: x.at[i].add(1), x), x, 0)
    assert compiled.memory_analysis().temp_size_in_bytes < x.nbytes / 10


@pytest.mark.parametrize("places", [[3, 3, 7], [ROWS, -ROWS - 1, 5], [-1, ROWS - 1, 0]])
def test_a_mask_chooses_between_two_updates(places):
    def run(x, mask, at):
        return jnp.where(mask, x.at[at].add(2, mode="drop"), x.at[at[::-1] - 1].mul(3, mode="drop"))

    x, mask, at = np.arange(ROWS, dtype=np.int32), rng.random(ROWS) < 0.5, np.array(places)
    added, multiplied = x.copy(), x.copy()
    np.add.at(added, [i for i in at if -ROWS <= i < ROWS], 2)
    np.multiply.at(multiplied, [i for i in at - 1 if -ROWS <= i < ROWS], 3)
    for either in (mask, ~mask):
        assert_array_equal(jax.jit(run)(x, either, at), np.where(either, added, multiplied))


def test_members_of_a_vmapped_while_stop_updating_when_they_end():
    def fill(x, count):
        step = lambda s: (s[0] + 1, s[1].at[s[0]].set(s[0] + 1))  # noqa: E731
        return lax.while_loop(lambda s: s[0] < count, step, (0, x))[1]

    counts, positions = np.array([0, 40, 7, 90]), np.arange(5000)
    result = jax.jit(jax.vmap(fill))(np.zeros((4, 5000), np.int32), counts)
    assert_array_equal(result, np.where(positions < counts[:, None], positions + 1, 0))


@pytest.mark.parametrize("method", ["set", "add"])
def test_a_row_of_a_complex_array(method):
    def update(x, i, row):
        return getattr(x.at[i], method)(row * x[i - 1])

    x = rng.integers(0, 9, (ROWS, 12)).astype(np.float32).view(np.complex64)
    compiled = compile_donating(update, x, 0, x[0])
    expected = x.copy()
    expected[17] = x[0] * x[16] + (x[17] if method == "add" else 0)
    assert_array_equal(compiled(jnp.array(x), 17, x[0]), expected)
    assert compiled.memory_analysis().temp_size_in_bytes < x.nbytes / 10
