"""Products with the work around them, a tile at a time. Whole numbers make every sum exact."""

import re

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
from jax import lax


def whole(*shape, dtype=np.float32):
    return np.random.default_rng(sum(shape)).integers(-3, 4, shape).astype(dtype)


def check(function, *arguments):
    """Returns the bytes of the program's temporaries."""
    compiled = jax.jit(lambda *xs: function(jnp, *xs)).lower(*arguments).compile()
    assert re.search("tiled kernels|on each tile", compiled.as_text())
    jax.tree.map(np.testing.assert_array_equal, compiled(*arguments), function(np, *arguments))
    return compiled.memory_analysis().temp_size_in_bytes


@pytest.mark.parametrize(
    ("rows", "depth", "columns"), [(700, 64, 512), (701, 33, 515), (40, 2100, 4099), (9000, 20, 17)]
)
def test_bias_activation_and_residual(rows, depth, columns):
    def layer(xp, x, w, bias, residual):
        return xp.maximum(x @ w + bias, 0) + residual

    check(layer, whole(rows, depth), whole(depth, columns), whole(columns), whole(rows, columns))


def test_a_product_and_its_activation_are_both_results():
    def layer(xp, x, w):
        y = x @ w
        return y, xp.maximum(y, 0) * x[:, :1]

    check(layer, whole(600, 48), whole(48, 520))


def test_requantisation():
    def layer(xp, x, w, shifts):
        y = x.astype(np.int32) @ w.astype(np.int32)
        return xp.clip(y >> shifts, -8, 7).astype(np.int8)

    shifts = abs(whole(390, dtype=np.int32))
    check(layer, whole(800, 64, dtype=np.int8), whole(64, 390, dtype=np.int8), shifts)


@pytest.mark.parametrize("dtype", [np.float32, ml_dtypes.int4])
def test_a_hidden_layer_is_never_stored(dtype):
    def block(xp, x, up, down):
        return x + xp.maximum(x @ up.astype(x.dtype), 0) @ down.astype(x.dtype)

    weights = whole(32, 512, dtype=dtype), whole(512, 32, dtype=dtype)
    assert check(block, whole(16_411, 32), *weights) < 16_411 * 512 * 4 / 4


@pytest.mark.parametrize("heads", [(), (1,), (3,), (2, 5)])
def test_scores_are_never_stored(heads):
    def attend(xp, q, k, v):
        scores = q @ k.mT
        return (scores == scores.max(-1, keepdims=True)).astype(q.dtype) @ v

    q, k, v = whole(*heads, 2048, 16), whole(*heads, 2047, 16), whole(*heads, 2047, 24)
    assert check(attend, q, k, v) < np.prod(heads) * 2048 * 2047 * 4 / 2


@pytest.mark.parametrize(("batch", "size", "stride"), [(1, 3, 1), (5, 3, 2), (2, 1, 1)])
def test_a_convolution_with_its_normalisation(batch, size, stride):
    def convolve(xp, x, w):
        if xp is jnp:
            layout = ("NHWC", "HWIO", "NHWC")
            return lax.conv_general_dilated(x, w, (stride, stride), "VALID", None, None, layout)
        windows = np.lib.stride_tricks.sliding_window_view(x, (size, size), (1, 2))
        return np.tensordot(windows[:, ::stride, ::stride], w, ((4, 5, 3), (0, 1, 2)))

    def layer(xp, x, w, scale):
        return xp.maximum(convolve(xp, x, w) * scale + 1, 0)

    check(layer, whole(batch, 67, 70, 16), whole(size, size, 16, 72), whole(72))


def test_the_contiguous_axis_gives_the_columns():
    rng = np.random.default_rng(0)
    w, x = (rng.integers(0, 9, shape).astype(np.float32) for shape in [(40, 50), (128, 50, 32)])
    compiled = jax.jit(lambda w, x: jnp.tensordot(w, x, (1, 1))).lower(w, x).compile()
    assert "[128] 40x32x50" in compiled.as_text()
    np.testing.assert_array_equal(compiled(w, x), np.tensordot(w, x, (1, 1)))


def test_kernels_on_one_row_of_a_large_array_are_not_tiled():
    def loss(rows):
        return (jax.lax.scan(lambda h, row: (jnp.tanh(h) + row,) * 2, rows[0], rows)[1] ** 2).sum()

    rows = np.zeros((1000, 512), np.float32)
    assert "tiled" not in jax.jit(jax.grad(loss)).lower(rows).compile().as_text()
