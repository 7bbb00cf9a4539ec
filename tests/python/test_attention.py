"""Attention in its many spellings runs in tiles, and gives what NumPy does in f64.

Gradients are checked against central differences of that reference.
"""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special


def scores_of(xp, q, k):
    k = xp.repeat(k, q.shape[2] // k.shape[2], 2)
    return xp.einsum("bqhd,bkhd->bhqk", q, k, optimize=True) / q.shape[-1] ** 0.5


def mix(xp, weights, v):
    v = xp.repeat(v, weights.shape[1] // v.shape[2], 2)
    return xp.einsum("bhqk,bkhd->bqhd", weights, v, optimize=True)


def softmax(xp, x):
    return special.softmax(x, -1) if xp is np else jax.nn.softmax(x)


def causal(xp, scores):
    return xp.tril(xp.ones(scores.shape[-2:], bool))


def plain(xp, q, k, v):
    return mix(xp, softmax(xp, scores_of(xp, q, k)), v)


def by_hand(xp, q, k, v):
    """The gradient goes through the maximum."""
    s = scores_of(xp, q, k)
    s = xp.where(causal(xp, s), s, -xp.inf)
    e = xp.exp(s - s.max(-1, keepdims=True))
    return mix(xp, e, v) / e.sum(-1, keepdims=True).swapaxes(1, 2)


def capped_window(xp, q, k, v):
    s = 5 * xp.tanh(scores_of(xp, q, k) / 5)
    distance = xp.arange(s.shape[2])[:, None] - xp.arange(s.shape[3])
    is_seen = (abs(distance) < 40) | (xp.arange(s.shape[3]) < 3)
    return mix(xp, softmax(xp, xp.where(~is_seen, -1e30, s - 0.01 * abs(distance))), v)


def padded_by_a_bias(xp, q, k, v):
    s = scores_of(xp, q, k)
    lengths = 70 + 100 * xp.arange(len(s))[:, None, None, None]
    bias = xp.where(xp.arange(s.shape[3]) < lengths, 0, -1e9).astype(s.dtype)
    return mix(xp, softmax(xp, s + bias), v)


def rows_without_keys(xp, q, k, v):
    """They weigh all keys alike."""
    s = scores_of(xp, q, k)
    is_seen = causal(xp, s) & (xp.arange(s.shape[2]) % 150 != 5)[:, None]
    return mix(xp, softmax(xp, xp.where(is_seen, s, -1e9)), v)


def scores_near_the_mask(xp, q, k, v):
    """The mask's number is not low enough to remove anything."""
    s = xp.round(scores_of(xp, q, k) * 0) - 10_001
    return mix(xp, softmax(xp, xp.where(causal(xp, s), s, -10_000)), v)


def stored_mask_and_dropout(xp, q, k, v):
    s = scores_of(xp, q, k)
    rng = np.random.default_rng(1)
    is_seen = causal(np, s) & (rng.random((len(s), 1, *s.shape[2:])) < 0.9)
    weights = softmax(xp, xp.where(is_seen, s, -1e9))
    return mix(xp, xp.where(rng.random(s.shape[2:]) < 0.8, weights / 0.8, 0), v)


def heads_in_the_batch(xp, q, k, v):
    b, t, h, d = q.shape
    k, v = (xp.repeat(x, h // x.shape[2], 2) for x in (k, v))
    q, k, v = (x.swapaxes(1, 2).reshape(b * h, -1, d) for x in (q, k, v))
    s = (q @ k.swapaxes(1, 2)).reshape(b, h, t, -1) * 0.2
    s = s + xp.arange(h, dtype=s.dtype)[:, None, None] * xp.arange(s.shape[3], dtype=s.dtype) / 500
    weights = softmax(xp, s).reshape(b * h, t, -1)
    return (weights @ v).reshape(b, h, t, d).swapaxes(1, 2)


def keys_first_with_their_sum(xp, q, k, v):
    s = scores_of(xp, q, k).swapaxes(2, 3)
    total = xp.exp(s).sum(2, keepdims=True)
    return mix(xp, (xp.exp(s) / total).swapaxes(2, 3), v) + xp.log(total).transpose(0, 3, 1, 2)


def learned_scale_and_bias(xp, q, k, v):
    """Their gradients sum the scores' along other axes than the keys."""
    s = scores_of(xp, q, k) * v[0, 0, 0, 0] + k[:, None, None, :, 0, 0]
    removed = 1 - causal(xp, s).astype(s.dtype)
    return mix(xp, softmax(xp, s - 1e9 * removed), v)


def builtin(xp, q, k, v):
    if xp is np:
        return by_hand(xp, q, k, v)
    return jax.nn.dot_product_attention(q, k, v, is_causal=True)


SPELLINGS = [
    plain,
    by_hand,
    capped_window,
    padded_by_a_bias,
    rows_without_keys,
    scores_near_the_mask,
    stored_mask_and_dropout,
    heads_in_the_batch,
    keys_first_with_their_sum,
    learned_scale_and_bias,
    builtin,
]


def operands(batch, queries, keys, heads, key_heads, depth=8):
    rng = np.random.default_rng(0)
    shapes = [(batch, queries, heads, depth), *[(batch, keys, key_heads, depth)] * 2]
    return [rng.standard_normal(shape, np.float32) for shape in shapes]


def compile_in_tiles(function, *arrays):
    compiled = jax.jit(function).lower(*arrays).compile()
    assert "pieces" in compiled.as_text()
    return compiled


@pytest.mark.parametrize("shape", [(2, 256, 256, 2, 2), (2, 331, 331, 4, 2), (1, 701, 613, 1, 1)])
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_values_and_gradients(spelling, shape):
    arrays = operands(*shape)
    wide = [x.astype(np.float64) for x in arrays]
    layer = partial(spelling, jnp)
    actual = compile_in_tiles(layer, *arrays)(*arrays)
    np.testing.assert_allclose(actual, spelling(np, *wide), atol=1e-5)

    def loss(xp, *arrays):
        return xp.sin(spelling(xp, *arrays)).sum()

    gradient = jax.grad(partial(loss, jnp), (0, 1, 2))
    rng = np.random.default_rng(2)
    for i, slopes in enumerate(compile_in_tiles(gradient, *arrays)(*arrays)):
        step = 1e-6 * rng.standard_normal(slopes.shape)
        up, down = (loss(np, *wide[:i], wide[i] + s, *wide[i + 1 :]) for s in (step, -step))
        scale = np.linalg.norm(np.asarray(slopes) * step) + 1e-7
        assert abs(np.sum(np.asarray(slopes) * step) - (up - down) / 2) < 1e-4 * scale


@pytest.mark.parametrize("keys", [100, 4099])
@pytest.mark.parametrize(("dtype", "tolerance"), [(jnp.bfloat16, 0.03), (np.float64, 1e-13)])
def test_other_types_and_long_rows(x64, keys, dtype, tolerance):
    arrays = [x.astype(dtype) for x in operands(2, 90, keys, 4, 1)]
    actual = compile_in_tiles(partial(plain, jnp), *arrays)(*arrays)
    expected = plain(np, *(x.astype(np.float64) for x in arrays))
    np.testing.assert_allclose(actual.astype(np.float64), expected, atol=tolerance)


def test_a_gradient_that_needs_no_result_shares_the_loops():
    q, k, v = operands(1, 400, 400, 2, 1)
    layer = partial(builtin, jnp)
    both = compile_in_tiles(lambda q, k, v, dy: jax.vjp(layer, q, k, v)[1](dy), q, k, v, q)
    step_by_step = jax.vjp(lambda *x: by_hand(jnp, *x), q, k, v)[1](q)
    for actual, expected in zip(both(q, k, v, q), step_by_step, strict=True):
        np.testing.assert_allclose(actual, expected, atol=2e-4)


@pytest.mark.parametrize("shape", [(1, 1, 450, 1, 1), (2, 1, 400, 4, 2), (1, 7, 333, 1, 1)])
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_few_queries(spelling, shape):
    arrays = operands(*shape)
    expected = spelling(np, *(x.astype(np.float64) for x in arrays))
    np.testing.assert_allclose(jax.jit(partial(spelling, jnp))(*arrays), expected, atol=2e-5)


def test_removed_tiles_are_not_read():
    q, k, v = operands(1, 512, 512, 1, 1)
    expected = builtin(np, q, k, v)
    v[:, -1] = np.nan
    actual = jax.jit(partial(builtin, jnp))(q, k, v)
    np.testing.assert_allclose(actual[:, :384], expected[:, :384], atol=1e-5)


@pytest.mark.parametrize("seen", [100, 512])
def test_a_mask_that_is_an_argument_removes_tiles_or_none(seen):
    q, k, v = operands(1, 512, 512, 2, 2)
    expected = plain(np, q, k[:, :seen], v[:, :seen])
    v[:, 2 * seen :] = np.nan
    bias = np.where(np.arange(512) < seen, 0, -np.inf).astype(np.float32) * np.ones((512, 1), "f4")
    actual = jax.jit(jax.nn.dot_product_attention)(q, k, v, bias)
    np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_weights_that_are_returned_are_whole():
    q, k, v = operands(1, 300, 300, 2, 2)

    def both(xp, q, k, v):
        weights = softmax(xp, scores_of(xp, q, k))
        return weights, mix(xp, weights, v)

    results = jax.jit(partial(both, jnp))(q, k, v)
    for actual, expected in zip(results, both(np, q, k, v), strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_layers_in_a_scan_and_under_remat():
    q, k, v = operands(1, 256, 256, 2, 2)

    def loss(q):
        layer = jax.checkpoint(lambda x, _: (builtin(jnp, x, k, v), None))
        return jax.lax.scan(layer, q, length=3)[0].sum()

    with jax.disable_jit():
        expected = jax.grad(loss)(q)
    np.testing.assert_allclose(compile_in_tiles(jax.grad(loss), q)(q), expected, atol=1e-4)


@pytest.mark.parametrize("spelling", [plain, builtin, by_hand, capped_window, padded_by_a_bias])
@pytest.mark.parametrize("differentiates", [False, True])
def test_memory_is_linear_in_the_length(spelling, differentiates):
    def loss(*arrays):
        return (spelling(jnp, *arrays) ** 2).sum()

    array = jax.ShapeDtypeStruct((1, 16384, 6, 64), np.float32)
    function = jax.grad(loss, (0, 1, 2)) if differentiates else loss
    memory = compile_in_tiles(function, array, array, array).memory_analysis()
    assert memory.temp_size_in_bytes < 24 * 4 * array.size
