"""Convolutions against the specification's definition, written in NumPy.

The inputs are small integers, so every order of summation gives the same result.
"""

import jax
import ml_dtypes
import numpy as np
import pytest
from jax import lax

pytestmark = pytest.mark.usefixtures("x64")


def dilate(x, factors):
    out = np.zeros((*x.shape[:2], *((np.array(x.shape[2:]) - 1) * factors + 1)))
    out[(..., *(slice(None, None, f) for f in factors))] = x
    return out


def reference(x, w, strides, padding, lhs_dilation, rhs_dilation, feature_groups, batch_groups):
    """For x as [batch, feature, spatial...] and w as [out, in, spatial...]."""
    x, w = dilate(x, lhs_dilation), dilate(w, rhs_dilation)
    x = np.pad(x, [(0, 0), (0, 0), *np.maximum(padding, 0)])
    x = x[(..., *(slice(max(-low, 0), min(high, 0) or None) for low, high in padding))]
    rank = len(strides)
    windows = np.lib.stride_tricks.sliding_window_view(x, w.shape[2:], range(2, 2 + rank))
    windows = windows[(slice(None), slice(None), *(slice(None, None, s) for s in strides))]
    groups = feature_groups * batch_groups
    inputs = np.split(windows, groups, axis=0 if batch_groups > 1 else 1)
    summed = ([1, *range(2 + rank, 2 + 2 * rank)], range(1, 2 + rank))
    parts = [np.tensordot(a, b, summed) for a, b in zip(inputs, np.split(w, groups), strict=True)]
    return np.moveaxis(np.concatenate(parts, axis=-1), -1, 1)


def small_integers(rng, shape):
    return rng.integers(-3, 4, shape).astype(np.float32)


@pytest.mark.parametrize("seed", range(80))
def test_random_convolution(seed):
    rng = np.random.default_rng(seed)
    rank = rng.integers(1, 4)
    groups = [(1, 1), (1, 1), (3, 1), (1, 2)][seed % 4]
    inputs, outputs = rng.choice([1, 3, 20]), rng.choice([1, 2, 9, 17])
    x = small_integers(rng, (2 * groups[1], inputs * groups[0], *rng.integers(9, 13, rank)))
    w = small_integers(rng, (outputs * max(groups), inputs, *rng.integers(1, 4, rank)))
    strides, lhs_dilation, rhs_dilation = rng.choice([1, 1, 2, 3], (3, rank)).tolist()
    window = (strides, rng.integers(-1, 4, (rank, 2)).tolist(), lhs_dilation, rhs_dilation)
    axes = [tuple(rng.permutation(rank + 2).tolist()) for _ in range(3)]
    actual = lax.conv_general_dilated(
        x.transpose(np.argsort(axes[0])),
        w.transpose(np.argsort(axes[1])),
        *window,
        lax.ConvDimensionNumbers(*axes),
        *groups,
    )
    expected = reference(x, w, *window, *groups)
    np.testing.assert_array_equal(np.transpose(actual, axes[2]), expected)


@pytest.mark.parametrize("outputs", [2, 8])
@pytest.mark.parametrize("seed", range(6))
def test_windows_far_apart_take_little_memory(seed, outputs):
    """Stretching every distance alike changes nothing."""
    rng = np.random.default_rng(seed)
    x, w = small_integers(rng, (2, 4, 7, 9)), small_integers(rng, (2 * outputs, 2, 3, 3))
    strides, lhs_dilation, rhs_dilation = rng.integers(1, 4, (3, 2))
    window = (strides, rng.integers(-1, 4, (2, 2)), lhs_dilation, rhs_dilation)
    stretched = [(part * 10**9).tolist() for part in window]
    actual = lax.conv_general_dilated(x, w, *stretched, feature_group_count=2)
    np.testing.assert_array_equal(actual, reference(x, w, *window, 2, 1))


@pytest.mark.parametrize(
    ("stride", "dilation", "taps"), [(1, 8, 16), (1, 5, 2), (1, 4, 7), (3, 7, 9), (4, 6, 5)]
)
@pytest.mark.parametrize("outputs", [1, 8])
def test_transposed_convolution(stride, dilation, taps, outputs):
    rng = np.random.default_rng(0)
    x, w = small_integers(rng, (2, 5, 11)), small_integers(rng, (outputs, 5, taps))
    window = ([stride], [(taps - 1, 3)], [dilation], [1])
    np.testing.assert_array_equal(
        lax.conv_general_dilated(x, w, *window), reference(x, w, *window, 1, 1)
    )


@pytest.mark.parametrize("outputs", [2, 8])
@pytest.mark.parametrize(
    ("dtype", "result"),
    [
        (np.float64, np.float64),
        (ml_dtypes.bfloat16, np.float32),
        (ml_dtypes.float8_e4m3fn, np.float16),
        (np.int8, np.int8),
        (np.int8, np.int32),
        (np.int64, np.int64),
        (np.complex64, np.complex64),
    ],
)
def test_element_types(dtype, result, outputs):
    rng = np.random.default_rng(0)
    x, w = small_integers(rng, (2, 30, 9)), small_integers(rng, (outputs, 30, 4))
    window = ([2], [(1, 1)], [1], [1])
    actual = lax.conv_general_dilated(
        x.astype(dtype), w.astype(dtype), *window, preferred_element_type=result
    )
    np.testing.assert_array_equal(actual, reference(x, w, *window, 1, 1).astype(int).astype(result))


@pytest.mark.parametrize(("stride", "groups"), [(1, 1), (2, 1), (2, 16)])
def test_gradients_are_adjoint(stride, groups):
    rng = np.random.default_rng(0)
    x, w = small_integers(rng, (3, 16, 20, 21)), small_integers(rng, (16, 16 // groups, 3, 3))
    window = ([stride] * 2, [(1, 1)] * 2, [1, 1], [1, 1])
    y, pull_back = jax.vjp(
        lambda x, w: lax.conv_general_dilated(x, w, *window, feature_group_count=groups), x, w
    )
    dy, dx, dw = (small_integers(rng, a.shape) for a in (y, x, w))
    x_gradient, w_gradient = map(np.asarray, pull_back(dy))
    assert np.sum(x_gradient * dx) == np.sum(dy * reference(dx, w, *window, groups, 1))
    assert np.sum(w_gradient * dw) == np.sum(dy * reference(x, dw, *window, groups, 1))


def convolve_in_layout(x, w, window, groups, features_last, **options):
    rank = x.ndim - 2
    order = [0, *range(2, 2 + rank), 1] if features_last else list(range(2 + rank))
    axes = tuple(np.argsort(order).tolist())
    numbers = lax.ConvDimensionNumbers(axes, tuple(range(2 + rank)), axes)
    y = lax.conv_general_dilated(x.transpose(order), w, *window, numbers, groups, **options)
    return np.transpose(y, axes)


@pytest.mark.parametrize("seed", range(40))
def test_random_depthwise_convolution(seed):
    rng = np.random.default_rng(seed)
    rank, features, taps = 1 + (seed % 4 > 0), rng.choice([8, 13, 40]), rng.choice([2, 3, 3, 5, 7])
    x = small_integers(rng, (2, features, *rng.integers(14, 36, rank)))
    w = small_integers(rng, (features, 1, *[taps] * rank))
    dilations = rng.choice([1, 1, 1, 1, 2], (2, rank)).tolist()
    window = (
        rng.integers(1, 3, rank).tolist(),
        rng.integers(-1, 9, (rank, 2)).tolist(),
        *dilations,
    )
    actual = convolve_in_layout(x, w, window, int(features), seed % 2)
    np.testing.assert_array_equal(actual, reference(x, w, *window, features, 1))


@pytest.mark.parametrize("features_last", [False, True])
@pytest.mark.parametrize("dtype", [np.float32, np.int8, np.uint8])
@pytest.mark.parametrize(
    ("inputs", "taps", "padding"), [(1, 9, 4), (3, 3, 5), (70, 3, 1), (9, 1, 1)]
)
def test_padding_is_added_to_each_window(inputs, taps, padding, dtype, features_last):
    rng = np.random.default_rng(0)
    shapes = (2, inputs, 11, 12), (20, inputs, taps, taps)
    x, w = (rng.integers(-128, 128, shape).astype(dtype) for shape in shapes)
    window = ([1, 2], [(padding, padding), (padding, 0)], [1, 1], [1, 1])
    result = np.float32 if dtype == np.float32 else np.int32
    actual = convolve_in_layout(x, w, window, 1, features_last, preferred_element_type=result)
    np.testing.assert_array_equal(actual, reference(x, w, *window, 1, 1))


def network(xp, conv, x, w):
    """Passes a convolution's result through each kind of op that follows its layout."""
    y = xp.maximum(conv(x, w[0], 1, 1) + w[3][:, None, None], 0)
    y = conv(xp.pad(y, [(0, 0), (0, 0), (2, 1), (0, 3)]), w[1], 0, 16)[:, :, 1:, :-1] + x
    gate = y.max((2, 3), keepdims=True) > y.sum(1, keepdims=True)
    grouped = xp.where(gate, y, -y).reshape(2, 4, 4, 12, 10)
    y = (grouped - grouped.min((2, 3, 4), keepdims=True)).reshape(x.shape) % 7
    y = xp.concatenate([y, x], 1).reshape(2, 32, 6, 2, 5, 2).max((3, 5))
    y = conv(xp.pad(y, [(0, 0), (0, 0), (1, 1), (1, 1)], constant_values=1), w[2], 0, 1)
    return y, y.argmax(1), y.sum(2)


def test_a_network_in_nchw_keeps_its_values():
    rng = np.random.default_rng(0)
    x = small_integers(rng, (2, 16, 12, 10))
    w = [small_integers(rng, s) for s in [(16, 16, 3, 3), (16, 1, 3, 3), (8, 32, 3, 3), 16]]

    def ours(x, w, pad, groups):
        return lax.conv_general_dilated(x, w, (1, 1), [(pad, pad)] * 2, feature_group_count=groups)

    def theirs(x, w, pad, groups):
        return reference(x, w, [1, 1], [(pad, pad)] * 2, [1, 1], [1, 1], groups, 1)

    results = jax.jit(lambda x, w: network(jax.numpy, ours, x, w))(x, w)
    for actual, expected in zip(results, network(np, theirs, x, w), strict=True):
        np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize("features_last", [False, True])
@pytest.mark.parametrize("inputs", [3, 16, 67])
def test_gradient_of_weights_reads_the_input_in_place(inputs, features_last):
    rng = np.random.default_rng(0)
    x, dy = small_integers(rng, (5, inputs, 13, 14)), small_integers(rng, (5, 24, 13, 14))
    layout, order = ("NHWC", (0, 2, 3, 1)) if features_last else ("NCHW", (0, 1, 2, 3))

    def loss(w, x, dy):
        numbers = (layout, "OIHW", layout)
        return (lax.conv_general_dilated(x, w, (1, 1), "SAME", None, None, numbers) * dy).sum()

    w = np.zeros((24, inputs, 3, 3), np.float32)
    actual = jax.jit(jax.grad(loss))(w, x.transpose(order), dy.transpose(order))
    window = ([1, 1], [(1, 1)] * 2, [1, 1], [1, 1])
    expected = reference(x.swapaxes(0, 1), dy.swapaxes(0, 1), *window, 1, 1).swapaxes(0, 1)
    np.testing.assert_array_equal(actual, expected)


def same_size(x, w, **options):
    return lax.conv_general_dilated(x, w, (1, 1), "SAME", **options)


SAME_SIZE = ([1, 1], [(1, 1)] * 2, [1, 1], [1, 1], 1, 1)


@pytest.mark.parametrize("seed", range(24))
def test_winograd_tiles_of_any_image(seed):
    rng = np.random.default_rng(seed)
    inputs, outputs = rng.choice([16, 19, 300]), rng.choice([16, 21, 40, 150])
    x = small_integers(rng, (rng.integers(1, 4), inputs, *rng.integers(15, 27, 2)))
    w = small_integers(rng, (outputs, inputs, 3, 3))
    window = ([1, 1], rng.integers(-1, 5, (2, 2)).tolist(), [1, 1], [1, 1])
    layer = jax.jit(lambda x, w: jax.nn.relu(lax.conv_general_dilated(x, w, *window)))
    assert "winograd" in layer.lower(x, w).compile().as_text()
    np.testing.assert_array_equal(layer(x, w), np.maximum(reference(x, w, *window, 1, 1), 0))


def test_winograd_is_as_accurate_as_the_plain_sum():
    rng = np.random.default_rng(0)
    x, w = (rng.standard_normal(s, np.float32) for s in [(2, 64, 20, 20), (32, 64, 3, 3)])
    expected = reference(x, w, *SAME_SIZE)
    fast, plain = (abs(same_size(x, w, precision=p) - expected).max() for p in (None, "highest"))
    assert fast < 1.5 * plain


def test_winograd_keeps_infinities_and_nans_in_their_windows():
    rng = np.random.default_rng(0)
    x, w = small_integers(rng, (2, 16, 20, 21)), small_integers(rng, (70, 16, 3, 3))
    x[0, 3, 5, 6], x[0, 1, 12, 11], x[1, 0, 19, 20] = np.inf, np.nan, -np.inf
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(same_size(x, w), reference(x, w, *SAME_SIZE))


def test_highest_precision_multiplies_only_what_is_written():
    rng = np.random.default_rng(0)
    x = np.exp(10 * rng.standard_normal((2, 16, 20, 20), np.float32))
    w = np.zeros((16, 16, 3, 3), np.float32)
    w[:, :, 1, 1] = np.eye(16)
    np.testing.assert_array_equal(same_size(x, w, precision="highest"), x)


@pytest.mark.parametrize("odd_one", [0, np.inf])
@pytest.mark.parametrize("padding", [(1, 1), (0, 3)])
def test_winograd_gradient_of_weights(padding, odd_one):
    rng = np.random.default_rng(0)
    x = small_integers(rng, (9, 20, 23, 26))
    x[2, 1, 0, 0] = odd_one
    dy = small_integers(rng, (9, 75, *(size - 2 + sum(padding) for size in x.shape[2:])))

    def loss(w, x, dy):
        numbers = ("NHWC", "OIHW", "NHWC")
        return (
            lax.conv_general_dilated(x, w, (1, 1), [padding] * 2, None, None, numbers) * dy
        ).sum()

    arrays = np.zeros((75, 20, 3, 3), np.float32), np.moveaxis(x, 1, 3), np.moveaxis(dy, 1, 3)
    compiled = jax.jit(jax.grad(loss)).lower(*arrays).compile()
    assert "winograd gradient" in compiled.as_text()
    with np.errstate(invalid="ignore"):
        window = ([1, 1], [padding] * 2, [1, 1], [1, 1], 1, 1)
        expected = reference(x.swapaxes(0, 1), dy.swapaxes(0, 1), *window).swapaxes(0, 1)
    np.testing.assert_array_equal(compiled(*arrays), expected)
