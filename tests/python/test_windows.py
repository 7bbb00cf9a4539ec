"""Wide windows, which are reduced in stages, and stencils, whose interior has no masks."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_array_equal

rng = np.random.default_rng(0)

WINDOWS = [
    ((5000,), (1000,), (1,), [(0, 0)], (1,)),
    ((3000,), (513,), (3,), [(256, 300)], (1,)),
    ((3000,), (77,), (2,), [(5, 0)], (3,)),
    ((300, 7), (64, 1), (1, 1), [(63, 0), (0, 0)], (1, 1)),
    ((90, 110), (31, 45), (1, 2), [(15, 15), (0, 22)], (1, 1)),
    ((7, 40), (31, 1), (2, 1), [(15, 15), (0, 0)], (1, 1)),
    ((2, 5), (9, 12), (1, 3), [(4, 4), (20, 19)], (1, 3)),
    ((3,), (4,), (1,), [(30, 0)], (10,)),
    ((3,), (2,), (5,), [(9, 0)], (4,)),
]


@pytest.mark.parametrize(("shape", "window", "strides", "padding", "dilation"), WINDOWS)
@pytest.mark.parametrize(
    ("combine", "reference", "identity"), [(lax.max, np.max, -np.inf), (lax.add, np.sum, 0.0)]
)
def test_wide_windows(shape, window, strides, padding, dilation, combine, reference, identity):
    x = rng.integers(-1000, 1000, shape).astype(np.float32)
    x.flat[len(x) // 2] = np.nan
    spans = [(taps - 1) * step + 1 for taps, step in zip(window, dilation, strict=True)]
    windows = sliding_window_view(np.pad(x, padding, constant_values=identity), spans)
    windows = windows[tuple(slice(None, None, step) for step in strides + dilation)]
    result = lax.reduce_window(x, identity, combine, window, strides, padding, None, dilation)
    assert_array_equal(result, reference(windows, tuple(range(x.ndim, 2 * x.ndim))))


STENCILS = {
    "periodic": lambda xp, x: xp.roll(x, 1, -1) + 2 * xp.roll(x, -3, -1) + xp.roll(x, 1, 0),
    "padded": lambda xp, x: xp.pad(x, 2, constant_values=5)[..., 1:] - xp.pad(x, 2)[..., :-1],
    "far": lambda xp, x: x + xp.roll(x, x.shape[-1] // 2 + 1, -1),
}


@pytest.mark.parametrize("name", STENCILS)
@pytest.mark.parametrize("shape", [(70,), (1024,), (200_003,), (37, 129)])
@pytest.mark.parametrize("tier", ["quick", "native"])
def test_stencils(name, shape, tier):
    x = rng.integers(-1000, 1000, shape).astype(np.float32)
    stencil = jax.jit(lambda x: STENCILS[name](jnp, x), compiler_options={"nybble_tier": tier})
    assert_array_equal(stencil(x), STENCILS[name](np, x))
