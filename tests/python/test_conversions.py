"""Every conversion to and from a float of 16 bits or fewer, against ml_dtypes."""

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
from jax import lax

SMALL_FLOATS = [
    getattr(ml_dtypes, name)
    for name in (
        *("float4_e2m1fn", "float6_e2m3fn", "float6_e3m2fn", "float8_e8m0fnu"),
        *("float8_e3m4", "float8_e4m3", "float8_e4m3fn", "float8_e4m3fnuz", "float8_e4m3b11fnuz"),
        *("float8_e5m2", "float8_e5m2fnuz"),
    )
]
NARROW_FLOATS = [*SMALL_FLOATS, ml_dtypes.bfloat16, np.float16]
SMALL_INTEGERS = [
    *(ml_dtypes.int2, ml_dtypes.int4, np.int8),
    *(ml_dtypes.uint2, ml_dtypes.uint4, np.uint8),
]

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@pytest.fixture(autouse=True)
def x64():
    with jax.enable_x64():
        yield


def every_value(dtype):
    if dtype in SMALL_INTEGERS:
        return np.arange(ml_dtypes.iinfo(dtype).min, ml_dtypes.iinfo(dtype).max + 1).astype(dtype)
    bits = ml_dtypes.finfo(dtype).bits
    return np.arange(1 << bits, dtype=np.uint16 if bits > 8 else np.uint8).view(dtype)


def convert(values, dtype):
    """As an f32, because JAX cannot transfer FP6. The barrier makes each step go through memory."""
    return lax.optimization_barrier(values.astype(dtype)).astype(jnp.float32)


def assert_same(actual, expected, what):
    actual, expected = np.asarray(actual), expected.astype(np.float32)
    np.testing.assert_array_equal(actual, expected, err_msg=what)
    zeros = expected == 0
    np.testing.assert_array_equal(np.signbit(actual[zeros]), np.signbit(expected[zeros]), what)


@pytest.mark.parametrize("source", [np.float32, np.float64])
@pytest.mark.parametrize("dtype", NARROW_FLOATS)
def test_rounding_at_and_beside_every_tie(dtype, source):
    values = every_value(dtype).astype(np.float64)
    sizes = np.unique(np.abs(values[np.isfinite(values)]))
    sizes = np.concatenate([[0], sizes, [2 * sizes[-1] - sizes[-2], 2 * sizes[-1]]])
    points = np.concatenate([sizes, (sizes[1:] + sizes[:-1]) / 2, [1e38, np.inf, np.nan]])
    points = points.astype(source)
    points = np.concatenate([points, np.nextafter(points, 0), np.nextafter(points, np.inf)])
    points = np.concatenate([points, -points])
    assert_same(jax.jit(convert, static_argnums=1)(points, dtype), points.astype(dtype), "")


@pytest.mark.parametrize("source", SMALL_FLOATS + SMALL_INTEGERS)
def test_every_value_to_every_narrow_type(source):
    values = every_value(source).astype(np.float32)
    targets = [*NARROW_FLOATS, *SMALL_INTEGERS, np.bool_, np.int32, np.float64]
    results = jax.jit(
        lambda x: [convert(lax.optimization_barrier(x.astype(source)), to) for to in targets]
    )(values)
    for dtype, result in zip(targets, results, strict=True):
        expected = values
        if jnp.issubdtype(dtype, jnp.integer):
            limits = ml_dtypes.iinfo(dtype)
            # ml_dtypes leaves a float that does not fit undefined; XLA saturates.
            if source in SMALL_FLOATS:
                expected = np.clip(np.nan_to_num(values.astype(np.float64)), limits.min, limits.max)
            expected = expected.astype(np.int64)
        assert_same(result, expected.astype(dtype), np.dtype(dtype).name)


@pytest.mark.parametrize("dtype", [t for t in NARROW_FLOATS if ml_dtypes.finfo(t).bits != 6])
def test_decoding_every_code(dtype):
    codes = every_value(dtype)
    assert_same(jnp.asarray(codes).astype(jnp.float32), codes, "")
