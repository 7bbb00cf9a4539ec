"""Products with a matrix that is zero outside a band skip those zeros, and change no value."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import ndimage


def run_in_bands(function, *arrays):
    compiled = jax.jit(function).lower(*arrays).compile()
    assert "matmul bands" in compiled.as_text()
    return compiled(*arrays)


@pytest.mark.parametrize(
    ("shape", "new_shape"),
    [
        ((2, 3, 50, 70), (2, 3, 131, 200)),
        ((2, 150, 170, 3), (2, 41, 67, 3)),
        ((1, 33, 40, 48), (1, 66, 80, 48)),
        ((700, 900), (350, 1001)),
    ],
)
def test_linear_resize(shape, new_shape):
    x = np.random.default_rng(0).standard_normal(shape, np.float32)
    actual = run_in_bands(
        lambda x: jax.image.resize(x, new_shape, "linear", antialias=False) + 1, x
    )
    factors = np.divide(new_shape, shape)
    expected = ndimage.zoom(x, factors, order=1, mode="nearest", grid_mode=True) + 1
    np.testing.assert_allclose(actual, expected, atol=1e-3)


@pytest.mark.parametrize("odd_one", [1, np.inf, np.nan])
@pytest.mark.parametrize("formula", ["ik,kj->ij", "ik,kj->ji", "ki,kj->ji"])
@pytest.mark.parametrize("width", [0, 5, 1000])
def test_zeros_still_meet_numbers_that_are_not_finite(width, formula, odd_one):
    def multiply(xp, x):
        band = abs(xp.arange(90)[:, None] - xp.arange(205) // 2) < width
        return xp.einsum(formula, x, xp.where(band, xp.arange(205, dtype=x.dtype), 0))

    x = np.random.default_rng(0).integers(-9, 9, (77, 90)).astype(np.float32)
    x[30, 40] = odd_one
    x = x if formula.startswith("i") else x.T
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(run_in_bands(lambda x: multiply(jnp, x), x), multiply(np, x))
