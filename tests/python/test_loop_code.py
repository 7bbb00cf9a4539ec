"""Loops that native code rearranges: stages, reciprocals, jammed sums and interleaved updates."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from numpy.testing import assert_array_equal

pytestmark = pytest.mark.usefixtures("x64")

each_float = pytest.mark.parametrize("dtype", [np.float32, np.float64])
each_tier = pytest.mark.parametrize("tier", ["quick", "native"])
rng = np.random.default_rng(0)


def in_tier(tier, function, **options):
    return jax.jit(function, compiler_options={"nybble_tier": tier}, **options)


def assert_same_bits(actual, expected):
    assert_array_equal(actual, expected)
    numbers = ~np.isnan(expected)
    assert_array_equal(np.signbit(actual)[numbers], np.signbit(expected)[numbers])


def any_floats(count, dtype):
    return np.frombuffer(rng.bytes(count * np.dtype(dtype).itemsize), dtype)


def whole_numbers(*shape):
    return rng.integers(-9, 10, shape).astype(np.float32)


@each_float
def test_division_by_an_invariant_is_correctly_rounded(dtype):
    limits = np.finfo(dtype)
    edges = [0, np.inf, np.nan, limits.max, limits.tiny, limits.smallest_subnormal, 2 - limits.eps]
    edges = np.array(edges + [-x for x in edges], dtype)
    scales = np.exp2(np.linspace(limits.minexp, limits.maxexp - 2, 300).round()).astype(dtype)
    divisors = np.concatenate([edges, any_floats(300, dtype), rng.uniform(1, 2, 300) * scales])
    divisors = divisors.astype(dtype)[:, None]
    # One doubtful lane sends a whole vector to the divider, so each has numbers of one size.
    sized = (rng.uniform(-2, 2, (300, 32)) * scales[:, None]).astype(dtype).ravel()
    x = np.tile(np.concatenate([sized, np.repeat(edges, 32)]), (len(divisors), 1))
    with np.errstate(all="ignore"):
        assert_same_bits(in_tier("native", jnp.divide)(x, divisors), x / divisors)


CHAINS = {
    "nested": lambda x: jnp.tanh(jnp.log1p(jnp.exp(x)) ** 1.3),
    "rare lanes": lambda x: jnp.exp(jnp.sin(x**9)) + lax.erf_inv(jnp.tanh(x)),
    "a mask that waits": lambda x: jnp.where((x > 0) & (x < 2), jnp.exp(jnp.cos(x)), x),
    "the input as a result": lambda x: (jnp.exp(jnp.exp(-x * x)), x + 0, -x),
    "sums": lambda x: (jax.nn.softplus(x).sum(), jnp.exp(jnp.sin(x)).max()),
}


@each_float
@pytest.mark.parametrize("name", CHAINS)
@pytest.mark.parametrize("count", [70, 1003, 40_000])
def test_stages_change_no_bit(dtype, name, count):
    x = (2 * rng.standard_normal(count)).astype(dtype)
    staged = in_tier("native", CHAINS[name], donate_argnums=() if name == "sums" else 0)
    results = staged(jnp.array(x)), in_tier("interpreter", CHAINS[name])(x)
    for result, expected in zip(*map(jax.tree.leaves, results), strict=True):
        assert_same_bits(np.ravel(result), np.ravel(expected))


@each_tier
@pytest.mark.parametrize("shape", [(8, 64, 4), (7, 70, 3), (53, 75, 1), (5, 30, 12), (2000, 30, 1)])
def test_products_whose_rows_share_steps(tier, shape):
    rows, depth, columns = shape
    a, b = whole_numbers(3, rows, depth), whole_numbers(3, depth, columns)
    assert_array_equal(in_tier(tier, jnp.matmul)(a, b), a @ b)


@each_tier
@pytest.mark.parametrize("count", [17, 64, 95, 1003, 70_001])
@pytest.mark.parametrize("is_sorted", [False, True])
@pytest.mark.parametrize("rounds", [0, 12], ids=["light", "heavy"])
def test_scatters_of_single_elements(tier, count, is_sorted, rounds):
    def updates_of(xp, table, sources):
        values = table[xp.clip(sources, 0, 49)] if xp is np else table.at[sources].get(mode="clip")
        for _ in range(rounds):
            values = 3 - values
        return values

    def scatter(target, places, table, sources):
        at, updates = target.at[places], updates_of(jnp, table, sources)
        return at.add(updates, mode="drop"), at.max(updates, mode="drop")

    places, sources = rng.integers(0, 310, count), rng.integers(0, 60, count)
    places = np.sort(places) if is_sorted else places
    target, table = whole_numbers(300), whole_numbers(50)
    results = in_tier(tier, scatter)(target, places, table, sources)
    for result, combine in zip(results, (np.add, np.maximum), strict=True):
        expected, inside = target.copy(), places < 300
        combine.at(expected, places[inside], updates_of(np, table, sources)[inside])
        assert_array_equal(result, expected)


@each_tier
@pytest.mark.parametrize("steps", [0, 1, 6, 7, 101])
def test_arrays_that_take_turns(tier, steps):
    def leap(xp, now, before):
        return xp.roll(now, 1) + xp.roll(now, -1) * 3 - before, now

    def run(x, steps):
        def inner(_, state):
            return lax.fori_loop(0, steps, lambda _, state: leap(jnp, *state), state)

        return lax.fori_loop(0, steps % 4, inner, inner(0, (x, x[::-1])))

    x = rng.integers(0, 1 << 32, 300, np.uint32)
    expected = x, x[::-1]
    for _ in range(steps * (1 + steps % 4)):
        expected = leap(np, *expected)
    assert_array_equal(in_tier(tier, run)(x, steps), expected)


@each_tier
@pytest.mark.parametrize("rows", [2, 5, 19])
def test_rows_that_share_the_places_of_their_updates(tier, rows):
    target, updates = whole_numbers(rows, 7), whole_numbers(rows, 1003)
    places = rng.integers(0, 7, 1003)
    result = in_tier(tier, lambda x, at, u: x.at[:, at].add(u))(target, places, updates)
    np.add.at(target, (slice(None), places), updates)
    assert_array_equal(result, target)


@each_float
@pytest.mark.parametrize("columns", [2, 3, 4])
@pytest.mark.parametrize("rows", [16, 1003])
def test_columns_that_are_stored_together(dtype, columns, rows):
    def spread(xp, x):
        return xp.stack([x * (k + 2) for k in range(columns)], 1)

    x = whole_numbers(rows).astype(dtype)
    assert_array_equal(in_tier("native", lambda x: spread(jnp, x))(x), spread(np, x))


@each_tier
def test_products_of_matrices_without_a_contiguous_line(tier):
    x, v, interleaved = whole_numbers(70, 600), whole_numbers(70), whole_numbers(40, 20, 50)
    assert_array_equal(in_tier(tier, lambda v, x: v @ x[:, ::2])(v, x), v @ x[:, ::2])
    gram = in_tier(tier, lambda x: jnp.einsum("kib,kjb->bij", x, x))
    assert_array_equal(gram(interleaved), np.einsum("kib,kjb->bij", interleaved, interleaved))


def test_a_few_elements_of_a_dear_array_are_computed_alone():
    def sample(xp, x, at):
        dear = xp.hypot(x, 3 * x)
        return (dear * xp.roll(dear, 1))[at]

    x, at = rng.standard_normal(100_000), np.array([0, 77, 99_999])
    compiled = jax.jit(lambda *arrays: sample(jnp, *arrays)).lower(x, at).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < x.nbytes / 10
    np.testing.assert_allclose(compiled(x, at), sample(np, x, at), rtol=1e-14)
