"""FFTs against NumPy's, computed in double precision."""

import jax.numpy as jnp
import numpy as np
import pytest

pytestmark = pytest.mark.usefixtures("x64")

# Each radix, the two-step form, Bluestein's algorithm, and axes that are not the last.
SHAPES = [
    *((3, n) for n in (1, 2, 3, 7, 16, 30, 64, 98, 127, 131, 262, 1000, 1024)),
    *((1, n) for n in (6, 243, 2 * 4099, 65536, 99_000)),
    (700, 12),
    (2, 9, 20),
    (2, 131, 5),
    (1, 64, 300),
    (2, 5, 6, 7),
]


def assert_close(actual, expected):
    error = np.linalg.norm(np.asarray(actual) - expected) / np.linalg.norm(expected)
    assert actual.shape == expected.shape
    assert error < 8 * np.finfo(actual.dtype).eps


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_every_kind(shape, dtype):
    rng = np.random.default_rng(0)
    z = (rng.standard_normal(shape) + 1j * rng.standard_normal(shape)).astype(dtype)
    options = {"s": shape[1:], "axes": tuple(range(1, len(shape)))}
    half = z[..., : shape[-1] // 2 + 1]
    for name, x in [("fftn", z), ("ifftn", z), ("rfftn", z.real), ("irfftn", half)]:
        wide = x.astype(np.result_type(x, np.float64))
        assert_close(getattr(jnp.fft, name)(x, **options), getattr(np.fft, name)(wide, **options))


def test_a_nan_stays_in_its_row():
    x = np.ones((20, 8), np.float32)
    x[3, 0] = np.nan
    assert np.isnan(jnp.fft.rfft(x)).any(axis=1).tolist() == [row == 3 for row in range(20)]


def test_empty_batch():
    assert jnp.fft.rfft(np.ones((0, 8), np.float32)).shape == (0, 5)
