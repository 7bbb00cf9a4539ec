"""What JAX would write into a program with the wrong values."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

NEGATIVE = -np.array([0.25, 3.5, 9.75, 10.25, 17.5, 40.5, 1000.125, 30_000.75])


@pytest.mark.usefixtures("x64")
@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-6), ("float64", 1e-12)])
def test_polygamma_at_negative_arguments(dtype, tolerance):
    x, orders = NEGATIVE.astype(dtype), np.array([[1], [3]])
    trigamma = jax.vmap(jax.grad(lax.digamma))(x)
    assert_allclose(trigamma, special.polygamma(1, NEGATIVE), rtol=tolerance)
    both = jax.jit(lambda n, x: (jax.scipy.special.polygamma(n, x), lax.zeta(x.dtype.type(2), x)))
    polygamma, zeta = both(orders, x)
    assert_allclose(polygamma, special.polygamma(orders, NEGATIVE), rtol=tolerance)
    assert_allclose(zeta, special.zeta(2, NEGATIVE), rtol=tolerance)


def trigamma(x):
    return lax.polygamma(np.float32(1), x)


def test_polygamma_on_several_devices():
    mesh = jax.make_mesh((2,), ("a",), axis_types=(jax.sharding.AxisType.Explicit,))
    x = jax.device_put(np.float32(NEGATIVE), jax.NamedSharding(mesh, jax.P("a")))
    result = jax.jit(trigamma)(x)
    assert result.sharding == x.sharding
    assert_allclose(result, special.polygamma(1, NEGATIVE), rtol=1e-6)


@pytest.mark.parametrize("shape", ["8", "n"])
@pytest.mark.parametrize("platforms", [["nybble"], ["cpu", "nybble"]])
def test_exported_polygamma(shape, platforms):
    argument = jax.ShapeDtypeStruct(jax.export.symbolic_shape(shape), np.float32)
    exported = jax.export.export(jax.jit(trigamma), platforms=platforms)(argument)
    assert_allclose(exported.call(np.float32(NEGATIVE)), special.polygamma(1, NEGATIVE), rtol=1e-6)


A, B = -np.random.default_rng(0).integers(0, 2, (2, 5, 33))


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda a, b: a.astype(jnp.float32) @ b.astype(jnp.float32).T, A @ B.T),
        (lambda a, b: a[::-1].astype(jnp.bfloat16), A[::-1]),
        (lambda a, b: jnp.arange(-4, 5).astype(a.dtype), -(np.arange(-4, 5) & 1)),
        (lambda a, b: a + b, A ^ B),
        (lambda a, b: a - b, A ^ B),
        (lambda a, b: a * b, A & B),
        (lambda a, b: a < b, A < B),
        (lambda a, b: a >= b, A >= B),
        (jnp.maximum, np.maximum(A, B)),
        (lambda a, b: a.min(0), A.min(0)),
        (lambda a, b: a.sum(1, jnp.int32), A.sum(1)),
        (lambda a, b: lax.cumsum(a, 1), -(A.cumsum(1) & 1)),
        (lambda a, b: a.at[np.array([0, 0])].add(b[:2])[0], A[0] ^ B[0] ^ B[1]),
        (lambda a, b: a.at[np.array([0, 0])].max(b[:2])[0], A[0] & B[0] & B[1]),
        (lambda a, b: a.argmin(1), A.argmin(1)),
        (lambda a, b: jnp.sort(a), np.sort(A)),
        (lambda a, b: lax.dot(a, np.int8(B.T), preferred_element_type=jnp.int32), A @ B.T),
    ],
)
def test_int1_is_signed(function, expected):
    compute = jax.jit(lambda a, b: function(a, b).astype(jnp.int32))
    assert_array_equal(compute(A.astype(jnp.int1), B.astype(jnp.int1)), expected)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 4e-7), (np.float64, 2e-15)])
def test_erf_inv_arrives_whole(x64, dtype, tolerance):
    tails = 1 - np.logspace(-1, -7, 50)
    x = np.concatenate([np.linspace(-0.9, 0.9, 101), tails, -tails, [1, -1, 2, np.nan]]).astype(
        dtype
    )
    compiled = jax.jit(lax.erf_inv).lower(x).compile()
    assert "erf_inv" in compiled.as_text()
    assert_allclose(compiled(x), special.erfinv(x.astype(np.float64)), rtol=tolerance)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 4e-7), (np.float64, 1e-15)])
def test_erfc_arrives_whole(x64, dtype, tolerance):
    x = np.concatenate([np.linspace(-6, 9, 301), [np.inf, -np.inf, np.nan]]).astype(dtype)
    compiled = jax.jit(lax.erfc).lower(x).compile()
    assert "erfc" in compiled.as_text()
    assert_allclose(compiled(x), np.vectorize(math.erfc)(x.astype(np.float64)), rtol=tolerance)
    assert lax.erfc(dtype(0)) == 1
