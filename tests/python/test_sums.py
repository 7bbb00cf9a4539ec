"""The error of a sum grows at most as the logarithm of its length.

The terms are all the same, since the errors of random ones cancel and would hide a drift.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from numpy.testing import assert_array_equal

pytestmark = pytest.mark.usefixtures("x64")

TYPES = ["bfloat16", "float16", "float32", "float64", "complex64"]
LONG = 1 << 20


def term(dtype):
    """It has many digits, and a million of them fit in f16."""
    return np.array(0.0123456789 * (1 + 0.7j if "complex" in dtype else 1)).astype(dtype)


def exactly(x):
    return np.asarray(x).astype(np.complex128).astype(np.clongdouble)


def assert_accurate(result, expected, terms):
    bits = math.log2(max(terms, 2))
    # A narrow type is summed in a wider one, and rounded once or twice.
    roundings = 1 if result.dtype.itemsize < 4 else 2 + bits
    error = np.max(np.abs(exactly(result) - expected) / np.abs(expected))
    assert error <= roundings * float(jnp.finfo(result.dtype).eps), (result.shape, terms)


def random_shape(rng):
    """Up to LONG elements, in axes that are as often short as long."""
    shares = rng.dirichlet(np.full(rng.integers(1, 5), 0.5))
    return tuple(max(int(LONG**share), 2) for share in shares)


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("seed", range(12))
def test_sums_over_any_axes(dtype, seed):
    rng = np.random.default_rng([seed, TYPES.index(dtype)])
    shape = random_shape(rng)
    axes = tuple(a for a in range(len(shape)) if rng.random() < 0.6 or shape[a] == max(shape))
    count = math.prod(shape[axis] for axis in axes)
    total = lax.reduce(jnp.full(shape, term(dtype)), np.zeros((), dtype), lax.add, axes)
    assert_accurate(total, count * exactly(term(dtype)), count)


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("seed", range(8))
def test_running_sums_along_any_axis(dtype, seed):
    rng = np.random.default_rng([seed, TYPES.index(dtype)])
    shape, reverse = random_shape(rng), seed % 2 == 1
    axis = int(np.argmax(shape))
    sums = lax.cumsum(jnp.full(shape, term(dtype)), axis, reverse)
    counts = np.arange(1, shape[axis] + 1)[:: -1 if reverse else 1]
    assert_accurate(jnp.moveaxis(sums, axis, -1), counts * exactly(term(dtype)), shape[axis])


@pytest.mark.parametrize("settings", [{"optimize": False}, {"tier": "interpreter"}, {}])
def test_statistics_of_a_few_large_images(settings):
    x = jnp.full((2, 3, 1024, 1024), term("float32"))
    options = {f"nybble_{name}": value for name, value in settings.items()}
    sums = jax.jit(lambda x: (x.sum((0, 2, 3)), jnp.vdot(x, x)), compiler_options=options)(x)
    assert_accurate(sums[0], 2**21 * exactly(term("float32")), 2**21)
    assert_accurate(sums[1], x.size * exactly(term("float32")) ** 2, x.size)


def test_a_running_count_passes_the_last_whole_f32():
    assert jnp.cumsum(jnp.ones(2**24 + 2**20, jnp.float32))[-1] == 2**24 + 2**20


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_running_sums_never_fall_and_stay_level_over_zeros(dtype):
    rng = np.random.default_rng(0)
    weights = (rng.random(LONG) ** 40 * (rng.random(LONG) < 0.5)).astype(dtype)
    steps = np.diff(jnp.cumsum(weights))
    assert (steps >= 0).all()
    assert (steps[weights[1:] == 0] == 0).all()


@pytest.mark.parametrize("special", [np.inf, -np.inf, np.nan])
def test_what_is_not_finite_carries_on(special):
    x = np.ones(5000)
    x[1234] = special
    assert_array_equal(jnp.cumsum(x), np.cumsum(x))
    for segments in (2, LONG):
        sums = jax.ops.segment_sum(x, np.arange(5000) % 2, segments)
        assert_array_equal(sums[:2], [special, 2500])


@pytest.mark.parametrize("dtype", TYPES[:4])
@pytest.mark.parametrize(("shape", "reverse"), [((LONG,), False), ((5001, 11), True)])
def test_cumlogsumexp(dtype, shape, reverse):
    sums = lax.cumlogsumexp(jnp.ones(shape, dtype), 0, reverse)
    counts = np.arange(1, shape[0] + 1, dtype=np.longdouble)[:: -1 if reverse else 1]
    assert_accurate(sums.T, 1 + np.log(counts), shape[0])


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("window", [(50_001, 1), (700, 300)])
def test_windowed_sums(dtype, window):
    x = jnp.full((window[0] + 20, window[1] + 2), term(dtype))
    sums = lax.reduce_window(x, np.zeros((), dtype), lax.add, window, (1, 1), "VALID")
    assert_accurate(sums, math.prod(window) * exactly(term(dtype)), math.prod(window))


def count_and_mean(a, b):
    count = a[0] + b[0]
    return count, a[1] + (b[1] - a[1]) * (b[0] / count)


@pytest.mark.parametrize("dtype", TYPES[:4])
@pytest.mark.parametrize(
    "combine", [lambda a, b: (a[0] + b[0], jnp.maximum(a[1], b[1])), count_and_mean]
)
@pytest.mark.parametrize(("shape", "axes"), [((LONG,), (0,)), ((300, 9, 301), (0, 2))])
def test_reductions_of_several_operands(dtype, combine, shape, axes):
    x, zero = jnp.full(shape, term(dtype)), np.zeros((), dtype)
    total, other = lax.reduce((x, x), (zero, zero), combine, axes)
    count = math.prod(shape[axis] for axis in axes)
    assert_accurate(total, count * exactly(term(dtype)), count)
    assert_accurate(other, exactly(term(dtype)), count)


def test_regrouping_keeps_the_order_and_the_initial_value():
    """Composes the maps x -> slope * x + offset, which do not commute."""
    rng = np.random.default_rng(0)
    slopes, offsets = rng.choice([-1.0, 1.0], 5003), rng.integers(-9, 9, 5003).astype(float)
    expected = (2.0, 3.0)
    for slope, offset in zip(slopes, offsets, strict=True):
        expected = (expected[0] * slope, expected[1] * slope + offset)
    result = lax.reduce(
        (slopes, offsets), (2.0, 3.0), lambda a, b: (a[0] * b[0], a[1] * b[0] + b[1]), (0,)
    )
    assert_array_equal(result, expected)


@pytest.mark.parametrize(
    "combine",
    [
        lambda a, b: a + b * b,
        lambda a, b: a - b,
        lambda a, b: a + abs(b),
        lambda a, b: (a + b) * (a + b > 0),
    ],
)
def test_a_region_that_is_not_associative_runs_in_order(combine):
    x = np.random.default_rng(0).integers(-9, 10, 3000).astype(float)
    expected = 0.0
    for element in x:
        expected = combine(expected, element)
    assert lax.reduce(x, 0.0, combine, (0,)) == expected


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize(
    ("updates", "segments", "row"),
    [(LONG, 2, ()), (3000, 5, (8,)), (20_000, LONG, ()), (4000, 50_000, (2, 4))],
)
def test_segment_sums(dtype, updates, segments, row):
    ids = np.arange(updates) % 2 * (segments - 1)
    sums = jax.ops.segment_sum(jnp.full((updates, *row), term(dtype)), ids, segments)
    assert_accurate(sums[np.array([0, -1])], updates // 2 * exactly(term(dtype)), updates)
    assert not np.asarray(sums[1:-1]).any()


@pytest.mark.parametrize(
    ("method", "combine"), [("add", np.add), ("min", np.minimum), ("max", np.maximum)]
)
@pytest.mark.parametrize(("count", "row"), [(100_003, ()), (20_001, (3,)), (4_099, (40,))])
def test_a_scatter_that_threads_share(method, combine, count, row):
    rng = np.random.default_rng(0)
    target, updates = (rng.integers(-99, 99, (n, *row)).astype(np.float32) for n in (50, count))
    target[0], updates[-1] = -0.0, np.nan
    at = rng.integers(1, 60, count)
    at[-1] = 7
    scatter = jax.jit(lambda x, at, u: getattr(x.at[at], method)(u, mode="drop"))
    result = np.asarray(scatter(target, at, updates))
    with np.errstate(invalid="ignore"):
        combine.at(target, at[at < 50], updates[at < 50])
    np.testing.assert_array_equal(result, target)
    assert np.signbit(result[0]).all()


@pytest.mark.parametrize("dtype", TYPES)
def test_updates_that_are_subtracted(dtype):
    count = LONG // 8
    target, updates = jnp.full(2, -term(dtype)), jnp.full(2 * count, term(dtype))
    rest = target.at[np.arange(2 * count) % 2].subtract(updates)
    assert_accurate(rest, -(count + 1) * exactly(term(dtype)), count)


@pytest.mark.parametrize("dtype", ["bfloat16", "float32", "float64"])
@pytest.mark.parametrize("count", [6, 40, 1500])
@pytest.mark.parametrize(
    ("shape", "index"),
    [
        ((20_000, 7), lambda i: i),
        ((3, 50_000), lambda i: (slice(None), i)),
        ((30_000, 7), lambda i: (i, slice(2, 5))),
        ((20_000, 7), lambda i: (i, i[::-1] % 7)),
    ],
)
def test_merged_updates_land_where_they_should(dtype, count, shape, index):
    rng = np.random.default_rng(count)
    at = index(rng.integers(0, 9, count) ** 4)
    target = rng.integers(-9, 9, shape)
    updates = rng.integers(-1, 2, target[at].shape)
    expected = target.copy()
    np.add.at(expected, at, updates)
    x, u = target.astype(dtype), updates.astype(dtype)
    for add in (lambda x, u: x.at[at].add(u), lambda x, u: x + jnp.zeros_like(x).at[at].add(u)):
        assert_array_equal(np.asarray(jax.jit(add)(x, u)).astype(int), expected)


@pytest.mark.parametrize("mode", ["drop", "clip"])
def test_merged_updates_out_of_range(mode):
    ids = np.tile([3, LONG, 2 * LONG], 1000)
    sums = jnp.zeros(LONG, jnp.float32).at[ids].add(1, mode=mode)
    assert (sums[3], sums[-1]) == (1000, 2000 if mode == "clip" else 0)


def test_an_embedding_gradient_counts_every_repeat():
    ids = np.arange(4096) % 4
    gradient = jax.grad(lambda table: table[ids].astype(jnp.float32).sum())
    for rows in (4, 100_000):
        assert (gradient(jnp.zeros((rows, 8), jnp.bfloat16))[:4] == 1024).all()


def test_devices_add_in_pairs():
    x = np.broadcast_to(np.linspace(1, 2, 128).astype(jnp.bfloat16), (8, 128))
    assert_array_equal(jax.pmap(lambda x: lax.psum(x, "i"), "i")(x), 8 * x)


@pytest.mark.parametrize(("rows", "columns"), [(1, 3), (1, 40), (7, 9)])
@pytest.mark.parametrize("transposed", [False, True])
def test_deep_products(rows, columns, transposed):
    """Routines add up to some hundreds of terms in turn, but the error stops growing there."""
    depth = (1 << 24) // columns
    x = jnp.full((columns, depth) if transposed else (depth, columns), term("float32"))
    product = jax.jit(lambda a, x: a @ (x.T if transposed else x))
    sums = product(jnp.ones((rows, depth), jnp.float32), x)
    np.testing.assert_allclose(sums, depth * float(term("float32")), rtol=1.5e-5)
