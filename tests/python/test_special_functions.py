"""The CHLO functions, against SciPy and NumPy."""

import math

import ml_dtypes
import numpy as np
import pytest
from command import evaluate_op
from scipy import special

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@pytest.fixture
def chlo(tmp_path):
    return lambda name, *operands: evaluate_op(tmp_path, f"chlo.{name}", *operands)


def arguments(dtype):
    limits = np.finfo(dtype)
    edges = [0, 1, 1 - limits.epsneg, 2, 89, 710, 1e-30, 1e30, limits.max, np.inf, np.nan]
    sizes = np.concatenate([np.geomspace(1e-3, 25, 400), edges]).astype(dtype)
    return np.concatenate([sizes, -sizes])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("name", "reference"),
    {
        "asin": np.arcsin,
        "acos": np.arccos,
        "atan": np.arctan,
        "sinh": np.sinh,
        "cosh": np.cosh,
        "asinh": np.arcsinh,
        "acosh": np.arccosh,
        "atanh": np.arctanh,
        "erf_inv": special.erfinv,
        "bessel_i1e": special.i1e,
        # SciPy's erfc rounds the square of its argument.
        "erfc": np.vectorize(math.erfc),
    }.items(),
)
def test_relative_accuracy(chlo, name, reference, dtype):
    x = arguments(dtype)
    limits = np.finfo(dtype)
    expected = reference(x.astype(np.float64)).astype(dtype)
    np.testing.assert_allclose(
        chlo(name, x), expected, rtol=8 * limits.eps, atol=2 * limits.smallest_subnormal
    )


def digamma(x):
    """SciPy's loses digits beside the poles, so reflect it with an exact angle."""
    reflected = special.digamma(1 - x) - np.pi / np.tan(np.pi * (x - np.round(x)))
    return np.where(x < 0, reflected, special.digamma(x))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("name", "reference", "at_poles"),
    [("lgamma", special.gammaln, np.inf), ("digamma", digamma, np.nan)],
)
def test_gamma_functions(chlo, name, reference, at_poles, dtype):
    x = arguments(dtype)
    expected = np.where((x <= 0) & (x == np.floor(x)), at_poles, reference(x.astype(np.float64)))
    tolerance = 16 * np.finfo(dtype).eps
    np.testing.assert_allclose(
        chlo(name, x), expected.astype(dtype), rtol=tolerance, atol=tolerance
    )


def test_zeta_and_polygamma(chlo):
    n, x = (a.ravel() for a in np.meshgrid([0.0, 1, 2, 5, 20], np.geomspace(0.01, 1000, 30)))
    np.testing.assert_allclose(chlo("polygamma", n, x), special.polygamma(n, x), rtol=1e-13)
    np.testing.assert_allclose(chlo("zeta", n + 1.25, x), special.zeta(n + 1.25, x), rtol=1e-14)
    s, q = np.array([[1, 2], [0.5, 2], [2, -3], [3, -3], [2.5, -0.5]]).T
    np.testing.assert_array_equal(chlo("zeta", s, q), [np.inf, np.nan, np.inf, np.nan, np.nan])


def test_polygamma_at_negative_arguments(chlo):
    wholes = [0, 1, 2, 8, 9, 10, 11, 17, 40, 1000, 30_000]
    grid = np.meshgrid([1.0, 2, 3, 6], wholes, [0.125, 0.3, 0.9375])
    n, x = grid[0].ravel(), -(grid[1] + grid[2]).ravel()
    np.testing.assert_allclose(chlo("polygamma", n, x), special.polygamma(n, x), rtol=1e-12)
    # By reflection, and far beyond where SciPy would finish.
    halves = -np.array([3.5, 40.5, 2.0**40 + 0.5])
    expected = np.pi**2 - special.polygamma(1, 1 - halves)
    np.testing.assert_allclose(chlo("polygamma", np.ones(3), halves), expected, rtol=1e-14)
    expected = special.polygamma(2, 1 - halves)
    np.testing.assert_allclose(chlo("polygamma", np.full(3, 2.0), halves), expected, rtol=1e-13)


@pytest.mark.parametrize(
    "dtype", [np.float64, np.float32, np.float16, ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn]
)
def test_next_after(chlo, dtype):
    least = float(ml_dtypes.finfo(dtype).smallest_subnormal)
    values = np.array([0, -0.0, least, -least, 1, -1, 2, np.nan]).astype(dtype)
    a, b = (x.ravel() for x in np.meshgrid(values, values))
    np.testing.assert_array_equal(
        chlo("next_after", a, b).astype(np.float64), np.nextafter(a, b).astype(np.float64)
    )


@pytest.mark.parametrize("dtype", [np.int8, np.uint16, np.int32, np.uint32, np.int64, np.uint64])
def test_mulhi(chlo, dtype):
    limits = np.iinfo(dtype)
    a, b = np.random.default_rng(0).integers(limits.min, limits.max, (2, 100), dtype, True)
    assert chlo("mulhi", a, b).tolist() == [
        x * y >> limits.bits for x, y in zip(a.tolist(), b.tolist(), strict=True)
    ]
