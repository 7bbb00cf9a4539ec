"""A step of decoding reads a key-value cache in place, and only as far as it is filled.

The rest of each cache holds NaNs, which would reach the result if they were read.
"""

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
from scipy import special

POSITIONS, KEY_HEADS, SIZE = 2000, 2, 32
TYPES = [np.float32, np.float16, ml_dtypes.bfloat16, np.int8, ml_dtypes.float8_e4m3fn]


def stored(dtype, filled, seed, leading=()):
    """Numbers as [positions, heads, size], and their scales if they have 8 bits."""
    rng = np.random.default_rng(seed)
    shape = (*leading, POSITIONS, KEY_HEADS, SIZE)
    is_narrow = np.dtype(dtype).itemsize == 1
    numbers = np.clip(rng.standard_normal(shape) * (30 if is_narrow else 1), -127, 127).astype(
        dtype
    )
    scales = rng.uniform(0.02, 0.04, (*shape[:-1], 1)).astype(np.float32) if is_narrow else None
    (scales if is_narrow else numbers)[..., filled + 128 :, :, :] = np.nan
    return numbers, scales


def decoded(xp, cache):
    numbers = cache[0].astype(np.float64 if xp is np else np.float32)
    return numbers if cache[1] is None else numbers * cache[1]


def grouped(q, keys, values, seen):
    scores = jnp.einsum("thgd,shd->htgs", q.reshape(len(q), KEY_HEADS, -1, SIZE), keys)
    weights = jax.nn.softmax(jnp.where(seen[:, None], scores * SIZE**-0.5, -jnp.inf))
    return jnp.einsum("htgs,shd->thgd", weights, values).reshape(q.shape)


def repeated(q, keys, values, seen):
    keys, values = (jnp.repeat(x, q.shape[1] // KEY_HEADS, 1) for x in (keys, values))
    scores = jnp.einsum("thd,shd->hts", q, keys) / SIZE**0.5 + jnp.where(seen, 0, -1e9)
    return jnp.einsum("hts,shd->thd", jax.nn.softmax(scores), values)


def builtin(q, keys, values, seen):
    return jax.nn.dot_product_attention(q, keys, values, mask=seen[None])


def step(spelling, q, keys, values, filled):
    seen = jnp.arange(POSITIONS) <= filled - len(q) + jnp.arange(len(q))[:, None]
    return spelling(q, decoded(jnp, keys), decoded(jnp, values), seen)


def expected(q, keys, values, filled):
    keys, values = (
        np.repeat(decoded(np, x)[:filled], q.shape[1] // KEY_HEADS, 1) for x in (keys, values)
    )
    scores = np.einsum("thd,shd->hts", q, keys) / SIZE**0.5
    seen = np.arange(filled) <= filled - len(q) + np.arange(len(q))[:, None]
    return np.einsum("hts,shd->thd", special.softmax(np.where(seen, scores, -np.inf), -1), values)


def queries(*shape):
    return np.random.default_rng(0).standard_normal((*shape, SIZE), np.float32)


def run_in_place(function, *arguments):
    compiled = jax.jit(function).lower(*arguments).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < POSITIONS * KEY_HEADS * SIZE * 3
    return compiled(*arguments)


@pytest.mark.parametrize(("tokens", "heads"), [(1, 2), (1, 6), (4, 2), (3, 4)])
@pytest.mark.parametrize("spelling", [grouped, repeated, builtin])
@pytest.mark.parametrize("dtype", TYPES)
def test_a_step_reads_what_is_filled(dtype, spelling, tokens, heads):
    for filled in (5, 700, POSITIONS):
        arguments = (
            queries(tokens, heads),
            stored(dtype, filled, 1),
            stored(dtype, filled, 2),
            filled,
        )
        actual = run_in_place(lambda *x: step(spelling, *x), *arguments)
        np.testing.assert_allclose(actual, expected(*arguments), atol=5e-6)


@pytest.mark.parametrize("dtype", [np.float16, np.int8])
def test_sequences_of_different_lengths(dtype):
    filled = np.array([1, 300, 129], np.int32)
    arguments = queries(3, 1, 4), stored(dtype, 300, 1, [3]), stored(dtype, 300, 2, [3]), filled
    actual = run_in_place(jax.vmap(lambda *x: step(grouped, *x)), *arguments)
    for i, row in enumerate(actual):
        own = jax.tree.map(lambda x, i=i: x[i], arguments)
        np.testing.assert_allclose(row, expected(*own), atol=5e-6)


@pytest.mark.parametrize("dtype", [np.float16, np.int8])
def test_the_caches_of_layers_in_a_scan(dtype):
    q, keys, values = queries(1, 4), stored(dtype, 200, 1, [3]), stored(dtype, 200, 2, [3])

    def layers(q, keys, values, filled):
        return jax.lax.scan(lambda q, x: (step(grouped, q, *x, filled), None), q, (keys, values))[0]

    actual = run_in_place(layers, q, keys, values, 200)
    for i in range(3):
        q = expected(q, *jax.tree.map(lambda x, i=i: x[i], (keys, values)), 200)
    np.testing.assert_allclose(actual, q, atol=5e-6)


def test_a_step_that_sees_nothing_weighs_all_positions_alike():
    q, cache = queries(1, 2), stored(np.float16, POSITIONS, 1)

    def unseeing(q, cache, filled):
        keys = decoded(jnp, cache)
        scores = jnp.where(
            jnp.arange(POSITIONS) < filled, jnp.einsum("thd,shd->hts", q, keys), -1e9
        )
        return jnp.einsum("hts,shd->thd", jax.nn.softmax(scores), keys)

    mean = decoded(np, cache).mean(0, keepdims=True)
    np.testing.assert_allclose(run_in_place(unseeing, q, cache, 0), mean, atol=1e-6)
