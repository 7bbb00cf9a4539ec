"""No algebraic rewrite costs more than a few roundings against the ops as written."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from numpy.testing import assert_allclose, assert_array_equal

DEPTH, COLUMNS = 2048, 256
rng = np.random.default_rng(0)


def assert_as_written(function, *inputs, tolerance):
    """`function` takes a conversion to the type that it computes in: f32 here, f64 in NumPy."""
    result = jax.jit(lambda *arrays: function(lambda a: a.astype(jnp.float32), *arrays))(*inputs)
    expected = function(lambda a: a.astype(np.float64), *inputs)
    assert np.linalg.norm(np.asarray(result) - expected) <= tolerance * np.linalg.norm(expected)


@pytest.mark.parametrize("size", [300, 4096, 100_000])
@pytest.mark.parametrize("count", [2, 12, 100])
def test_sparse_updates_meet_each_other_first(size, count):
    x, at = jnp.full(size, 256, jnp.bfloat16), jnp.zeros(count, int)
    add = jax.jit(lambda x, at, u: x + jnp.zeros_like(x).at[at].add(u))
    assert add(x, at, jnp.ones(count, jnp.bfloat16))[0] == 256 + count


@pytest.mark.parametrize("row", [(), (24,)])
def test_sparse_updates_that_cancel_leave_the_array_alone(row):
    def add(x, i, j, u):
        return x + jnp.zeros_like(x).at[i].add(u).at[j].add(-u)

    x = jnp.ones((4096, *row))
    assert_array_equal(jax.jit(add)(x, 5, 5, 1e30), x)
    assert_array_equal(jax.jit(add)(x, 5, 7, 2.0)[4:8].T.reshape(-1, 4)[0], [1, 3, 1, -1])


def test_windows_that_overlap_in_part_meet_each_other_first():
    def add(x, i, u):
        placed = lax.dynamic_update_slice(jnp.zeros_like(x), u, (i,))
        return x + (placed + lax.pad(-u, 0.0, [(6, 4096 - 10, 0)]))

    result = jax.jit(add)(jnp.ones(4096), 4, jnp.full(4, 2.0**100))
    assert_array_equal(result[3:11], [1, 2.0**100, 2.0**100, 1, 1, -(2.0**100), -(2.0**100), 1])


def test_gradients_of_reads_in_a_loop_copy_no_array():
    def loss(x, pairs):
        return lax.scan(lambda total, p: (total + x[p[0]] * x[p[1]], None), 0.0, pairs)[0]

    x, pairs = np.arange(100_000, dtype=np.float32), rng.integers(0, 5, (50, 2))
    compiled = jax.jit(jax.grad(loss)).lower(x, pairs).compile()
    expected = np.zeros_like(x)
    np.add.at(expected, pairs, x[pairs[:, ::-1]])
    assert_array_equal(compiled(x, pairs), expected)
    assert compiled.memory_analysis().temp_size_in_bytes < x.nbytes


CENTRINGS = {
    "columns": lambda f, v, x, m: f(v) @ (f(x) - f(m)),
    "transposed": lambda f, v, x, m: (f(x.T.copy()) - f(m)[:, None]) @ f(v).T,
    "standardised": lambda f, v, x, m: f(v) @ ((f(x) - f(m)) / f(m)),
    "doubled first": lambda f, v, x, m: f(v) @ (f(x) * 2 - 2 * f(m)),
    "weighted rows": lambda f, v, x, m: f(v) @ ((f(x) - f(m)) * f(v[:1] * 0 + 2).T),
}


@pytest.mark.parametrize("form", CENTRINGS)
@pytest.mark.parametrize("rows", [1, 40])
@pytest.mark.parametrize(
    ("dtype", "level"), [("float16", 1000), ("bfloat16", 200), ("uint8", 200), ("int16", 20_000)]
)
def test_centring_does_not_cancel(form, rows, dtype, level):
    x = (level + rng.integers(-2, 3, (DEPTH, COLUMNS))).astype(dtype)
    v = (5 + rng.random((rows, DEPTH))).astype(np.float32)
    mean = x.astype(float).mean(0).astype(np.float32)
    assert_as_written(CENTRINGS[form], v, x, mean, tolerance=3e-5)


@pytest.mark.parametrize("transposed", [False, True])
def test_centring_nibbles_does_not_cancel(transposed):
    """A rare variant among genotypes, say."""
    x = 15 - (rng.random((DEPTH, COLUMNS)) < 0.01)
    v = (5 + rng.random((1, DEPTH))).astype(np.float32)
    mean = x.mean(0).astype(np.float32)
    if transposed:
        x, function = x.T.copy(), lambda f, v, x, m: f(v) @ (f(x).T - f(m))
    else:
        function = CENTRINGS["columns"]
    assert_as_written(function, v, x.astype(jnp.uint4), mean, tolerance=3e-5)


@pytest.mark.parametrize("along_depth", [False, True])
@pytest.mark.parametrize("transposed", [False, True])
def test_zero_points_of_groups_do_not_cancel(along_depth, transposed):
    x = (200 + rng.integers(-2, 3, (DEPTH, COLUMNS))).astype(np.uint8)
    v = (5 + rng.random(DEPTH)).astype(np.float32)
    groups = (DEPTH // 64, COLUMNS) if along_depth else (DEPTH, COLUMNS // 64)
    zeros, scales = np.full(groups, 200, np.uint8), rng.uniform(1, 2, groups).astype(np.float32)

    def product(f, v, x, z, s):
        z, s = (f(numbers).repeat(64, 0 if along_depth else 1) for numbers in (z, s))
        return f(v) @ ((f(x.T if transposed else x) - z) * s)

    assert_as_written(product, v, x.T.copy() if transposed else x, zeros, scales, tolerance=2e-6)


SCALE_SHAPES = {"tensor": (1, 1), "column": (1, 64), "row": (256, 1), "group": (8, 64)}


@pytest.mark.parametrize("per", SCALE_SHAPES)
@pytest.mark.parametrize("rows", [1, 20])
@pytest.mark.parametrize(
    ("dtype", "weight", "scale", "activation"),
    [
        ("bfloat16", 2.0**100, 2.0**-100, 2.0**30),
        ("bfloat16", 2.0**-100, 2.0**100, 2.0**-55),
        ("float16", 2.0**15, 2.0**-40, 2.0**110),
        ("int8", 64, 2.0**-30, 2.0**120),
        ("int4", 4, 2.0**-30, 2.0**125),
        ("float8_e4m3fn", 2.0**-9, 2.0**100, 2.0**-145),
        ("float8_e4m3fn", 2.0**-9, 2.0**30, 2.0**98),
    ],
)
def test_a_scale_keeps_a_product_in_range(per, rows, dtype, weight, scale, activation):
    x = np.full((rows, 256), activation, np.float32)
    w, s = np.full((256, 64), weight, dtype), np.full(SCALE_SHAPES[per], scale, np.float32)

    def product(x, w, s):
        return x @ (w.astype(jnp.float32) * (s.repeat(32, 0) if per == "group" else s))

    assert_allclose(jax.jit(product)(x, w, s), 256 * weight * scale * activation, rtol=1e-6)


@pytest.mark.parametrize("shape", SCALE_SHAPES.values())
def test_scales_in_a_row_do_not_overflow_together(shape):
    def product(x, w, s, divisor):
        s, divisor = (a.repeat(32, 0) if len(a) == 8 else a for a in (s, divisor))
        return x @ (w.astype(jnp.float32) * s / divisor)

    x, w = np.ones((1, 256), np.float32), np.full((256, 64), 2.0**-120, jnp.bfloat16)
    s, divisor = np.full(shape, 2.0**20, np.float32), np.full(shape, 2.0**-140, np.float32)
    assert_array_equal(jax.jit(product)(x, w, s, divisor), 2.0**48)


def test_scales_of_sums_do_not_overflow_the_activations():
    def product(x, w, s):
        sums = jnp.einsum("mgk,ngk->mng", x, w.astype(jnp.float32))
        return (sums * s[:, None]).sum(-1)

    x, w = np.full((4, 8, 32), 2.0**100, np.float32), np.zeros((64, 8, 32), jnp.int4)
    assert_array_equal(jax.jit(product)(x, w, np.full((4, 8), 2.0**40, np.float32)), 0)


@pytest.mark.parametrize("via", ["float32", "bfloat16"])
def test_integers_that_passed_through_floats_multiply_as_integers(via):
    def product(x, w):
        # No strides describe this transpose and reshape together.
        return x @ w.astype(via).T.reshape(40, 63).astype("int32")

    x, w = rng.integers(-9, 9, (8, 40), np.int32), rng.integers(-128, 128, (56, 45), np.int8)
    assert_array_equal(jax.jit(product)(x, w), product(x, w))


@pytest.mark.parametrize("length", [2, 7, 8, 37])
@pytest.mark.parametrize("axis", [0, 1])
def test_the_halves_of_an_associative_scan_are_interleaved(length, axis):
    x = np.moveaxis(rng.integers(-9, 9, (length, 5)).astype(np.float32), 0, axis)
    scan = jax.jit(lax.associative_scan, static_argnums=0, static_argnames="axis")
    assert_array_equal(scan(jnp.add, x, axis=axis), x.cumsum(axis))
    assert_array_equal(
        scan(jnp.logical_or, x > 5, axis=axis), np.logical_or.accumulate(x > 5, axis)
    )


@pytest.mark.parametrize("axes", [1, (0, 1), 0])
def test_a_reduction_of_joined_arrays(axes):
    a, b = rng.integers(-99, 99, (2, 3, 700)).astype(np.float32)
    reduce = jax.jit(
        lambda a, b: lax.reduce(jnp.hstack([a, -b]), 7.0, lax.add, np.atleast_1d(axes))
    )
    assert_array_equal(reduce(a, b), np.hstack([a, -b]).sum(axes) + 7)


@pytest.mark.parametrize("first", [0, -3])
def test_only_a_counter_from_zero_is_never_negative(first):
    def step(i, total):
        return total * 2 + jnp.arange(10)[i]

    expected = sum(np.arange(10)[i] << (6 - i) for i in range(first, 7))
    assert jax.jit(lambda: lax.fori_loop(first, 7, step, 0))() == expected
