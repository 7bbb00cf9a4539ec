"""Sorts and top_k against NumPy's stable sort."""

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
from command import evaluate
from jax import lax

pytestmark = pytest.mark.usefixtures("x64")

TYPES = [
    *(np.bool_, np.int8, np.uint16, np.int32, np.uint32, np.int64, np.uint64, ml_dtypes.int4),
    *(np.float16, np.float32, np.float64, ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn),
    ml_dtypes.float4_e2m1fn,
]


def sample(shape, dtype):
    rng = np.random.default_rng(0)
    if jnp.issubdtype(dtype, jnp.floating):
        return rng.standard_normal(shape).astype(dtype)
    if dtype is np.bool_:
        return rng.random(shape) < 0.5
    limits = ml_dtypes.iinfo(dtype)
    wide = np.uint64 if limits.min == 0 else np.int64
    return rng.integers(limits.min, limits.max, shape, wide, endpoint=True).astype(dtype)


def comparable(x):
    return np.asarray(x) if x.dtype.itemsize >= 4 else np.asarray(x).astype(np.float32)


def assert_sorts(x, axis):
    order = np.argsort(comparable(x), axis, kind="stable")
    values, positions = jax.jit(lambda x: (jnp.sort(x, axis), jnp.argsort(x, axis)))(x)
    np.testing.assert_array_equal(positions, order)
    assert np.asarray(values).tobytes() == np.take_along_axis(x, order, axis).tobytes()


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("shape", [(19, 37), (2, 1500)])
def test_sort_of_each_type(dtype, shape):
    assert_sorts(sample(shape, dtype), -1)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64])
@pytest.mark.parametrize(
    ("shape", "axis"),
    [((0, 3), 1), ((5, 1), 1), ((20,), 0), ((9, 2), 1), ((3, 512, 5), 1), ((150_001,), 0)],
)
def test_sort_of_each_size(dtype, shape, axis):
    assert_sorts(sample(shape, dtype), axis)


@pytest.mark.parametrize(
    "arrange",
    [
        np.sort,
        lambda x: np.sort(x)[::-1],
        lambda x: x % 3,
        lambda x: np.where(x % 999, x % 99999, x),
    ],
    ids=["ascending", "descending", "few values", "outliers"],
)
def test_long_sort_of_uneven_data(arrange):
    assert_sorts(arrange(sample(100_000, np.int32)), 0)


def test_zeros_and_nans_keep_their_order():
    specials = np.array([0.0, -0.0, np.nan, -np.nan, np.inf, -np.inf, 1e-45], np.float32)
    assert_sorts(np.random.default_rng(0).choice(specials, 200), 0)


def test_several_keys():
    shape = (11, 300)
    keys = [sample(shape, np.int64), sample(shape, np.float32).round(), sample(shape, np.int8) % 3]
    np.testing.assert_array_equal(jnp.lexsort(keys), np.lexsort(keys))
    z = (keys[1] + 1j * keys[2]).astype(np.complex64)
    np.testing.assert_array_equal(jnp.sort(z), np.sort(z))


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize(("length", "k"), [(9, 3), (70, 8), (1003, 1), (5000, 100)])
def test_top_k(dtype, length, k):
    x = sample((5, length), dtype)
    ranks = np.unique(comparable(x), return_inverse=True)[1].reshape(x.shape)
    order = np.argsort(np.signbit(comparable(x).astype(float)) - 2 * ranks, kind="stable")[:, :k]
    values, positions = lax.top_k(x, k)
    np.testing.assert_array_equal(positions, order)
    np.testing.assert_array_equal(comparable(values), np.take_along_axis(comparable(x), order, 1))


@pytest.mark.parametrize("length", [6, 600])
def test_top_k_uses_the_total_order(length):
    x = np.full(length, -np.nan, np.float32)
    x[:5] = [-0.0, 0.0, np.inf, np.nan, -np.inf]
    assert lax.top_k(x, 6)[1].tolist() == [3, 2, 1, 0, 4, 5]


def test_approximate_top_k_is_exact():
    x = sample((3, 400), np.float32)
    np.testing.assert_array_equal(lax.approx_min_k(x, 7)[0], np.sort(x)[:, :7])


DESCENDING = "%before = stablehlo.compare GT, %a, %b : (tensor<f32>, tensor<f32>) -> tensor<i1>"
BY_DIFFERENCE = """%difference = stablehlo.subtract %b, %a : tensor<f32>
    %zero = stablehlo.constant dense<0.0> : tensor<f32>
    %before = stablehlo.compare LT, %difference, %zero : (tensor<f32>, tensor<f32>) -> tensor<i1>"""
WITH_A_BRANCH = """%equal = stablehlo.compare EQ, %a, %b : (tensor<f32>, tensor<f32>) -> tensor<i1>
    %before = "stablehlo.if"(%equal) ({
      %earlier = stablehlo.compare LT, %i, %j : (tensor<i32>, tensor<i32>) -> tensor<i1>
      stablehlo.return %earlier : tensor<i1>
    }, {
      %greater = stablehlo.compare GT, %a, %b : (tensor<f32>, tensor<f32>) -> tensor<i1>
      stablehlo.return %greater : tensor<i1>
    }) : (tensor<i1>) -> tensor<i1>"""


@pytest.mark.parametrize(
    "comparator", [DESCENDING, BY_DIFFERENCE, WITH_A_BRANCH], ids=["key", "difference", "branch"]
)
def test_other_comparators(tmp_path, comparator):
    """Each puts the greatest first."""
    values, positions = "tensor<77x3xf32>", "tensor<77x3xi32>"
    program = f"""func.func @main(%x: {values}) -> {positions} {{
      %places = stablehlo.iota dim = 0 : {positions}
      %sorted:2 = "stablehlo.sort"(%x, %places) ({{
        ^bb0(%a: tensor<f32>, %b: tensor<f32>, %i: tensor<i32>, %j: tensor<i32>):
        {comparator}
        stablehlo.return %before : tensor<i1>
      }}) {{dimension = 0, is_stable = true}} : ({values}, {positions}) -> ({values}, {positions})
      return %sorted#1 : {positions}
    }}"""
    x = (3 * sample((77, 3), np.float32)).round()
    [order] = evaluate(tmp_path, program, [x], [np.int32])
    np.testing.assert_array_equal(order, np.argsort(-x, 0, kind="stable"))
