"""Weights that a program unpacks by hand, in the layouts of other tools, are read in place."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

N, K, GROUP = 200, 768, 64
AWQ_ORDER = np.array([0, 4, 1, 5, 2, 6, 3, 7])
LEVELS = np.sort(np.random.default_rng(0).standard_normal(16, np.float32))


def bits(dtype, *shape):
    info = np.iinfo(dtype)
    return np.random.default_rng(shape).integers(info.min, info.max, shape, dtype, endpoint=True)


def scales(*shape):
    return np.random.default_rng(shape).uniform(0.5, 2, shape).astype(np.float16)


def real(xp, x):
    return x.astype(np.float64 if xp is np else np.float32)


def fields(xp, words, axis, width=4, order=None):
    """Unpacks along an axis of a matrix."""
    places = np.arange(8 * words.dtype.itemsize // width) if order is None else order
    shifts = xp.asarray((width * places).astype(words.dtype)).reshape(-1, *[1] * (1 - axis))
    shape = list(words.shape)
    shape[axis] *= len(places)
    return (xp.expand_dims(words, axis + 1) >> shifts & (2**width - 1)).reshape(shape)


def by_groups(xp, codes, zeros, s):
    grouped = codes.reshape(len(s), -1, N) - zeros[:, None]
    return (real(xp, grouped) * real(xp, s)[:, None]).reshape(K, N)


def gptq(xp, w, z, s, width=4):
    return by_groups(xp, fields(xp, w, 0, width), fields(xp, z, 1, width) + 1, s)


def gptq_bytes(xp, w, z, s):
    return gptq(xp, w, z, s, 8)


def gptq_stacked(xp, w, z, s):
    codes = xp.stack([w >> 4 * i & 15 for i in range(8)], 1).reshape(K, N)
    return (real(xp, codes) - real(xp, xp.repeat(fields(xp, z, 1), GROUP, 0))) * xp.repeat(
        real(xp, s), GROUP, 0
    )


def gptq_act_order(xp, w, z, s, groups):
    return real(xp, s[groups]) * real(xp, fields(xp, w, 0) - (fields(xp, z, 1) + 1)[groups])


def awq(xp, w, z, s):
    return by_groups(xp, fields(xp, w, 1, order=AWQ_ORDER), fields(xp, z, 1, order=AWQ_ORDER), s)


def awq_reordered(xp, w, z, s):
    codes, zeros = (fields(xp, x, 1).reshape(len(x), -1, 8)[..., AWQ_ORDER] for x in (w, z))
    return by_groups(xp, codes.reshape(K, N), zeros.reshape(-1, N), s)


def by_rows(xp, numbers, s):
    return (numbers.reshape(*s.shape, -1) * real(xp, s)[..., None]).reshape(N, K).T


def highest_first(xp, w, s):
    return by_rows(xp, real(xp, xp.asarray(LEVELS)[xp.stack([w >> 4, w & 15], -1)]), s)


def highest_first_across(xp, w, s):
    return by_groups(xp, real(xp, xp.stack([w >> 4, w & 15], -1)), np.float32([[8]]), s)


def halves_of_blocks(xp, w, s):
    w = w.reshape(N, -1, 16)
    return by_rows(xp, real(xp, xp.concatenate([w & 15, w >> 4], -1)) - 8, s)


def bytes_along_the_depth(xp, w, s):
    return by_groups(xp, fields(xp, w, 0).astype(np.int32), np.int32([[8]]), s)


def mapped_table(xp, w, s):
    """As qwix has NF4."""
    if xp is np:
        numbers = LEVELS[w.astype(int)]
    else:
        numbers = jax.vmap(lambda code: jnp.array(LEVELS)[code])(w.ravel()).reshape(w.shape)
    return (real(xp, numbers).reshape(len(s), -1, N) * real(xp, s)[:, None]).reshape(K, N)


def two_levels(xp, w, high, s, outer):
    codes = (fields(xp, w, 1) | fields(xp, high, 1, 2) << 4).astype(np.int8) - 32
    both = real(xp, s).reshape(*outer.shape, -1) * real(xp, outer)[..., None]
    return by_rows(xp, real(xp, codes), both.reshape(s.shape))


S = scales(K // GROUP, N)
ZEROS = bits(np.int32, K // GROUP, N // 8)
SHUFFLED = np.random.default_rng(0).permutation(K).astype(np.int32) // GROUP
LAYOUTS = {
    gptq: (bits(np.int32, K // 8, N), ZEROS, S),
    gptq_bytes: (bits(np.int32, K // 4, N), bits(np.int32, K // GROUP, N // 4), S),
    gptq_stacked: (bits(np.uint32, K // 8, N), ZEROS, S),
    gptq_act_order: (bits(np.int32, K // 8, N), ZEROS, S, SHUFFLED),
    awq: (bits(np.int32, K, N // 8), ZEROS, S),
    awq_reordered: (bits(np.int32, K, N // 8), ZEROS, S),
    highest_first: (bits(np.uint8, N, K // 2), S.T),
    highest_first_across: (bits(np.uint8, K, N // 2), S),
    halves_of_blocks: (bits(np.uint8, N, K // 2), S.T),
    bytes_along_the_depth: (bits(np.uint8, K // 2, N), S),
    mapped_table: ((bits(np.uint8, K, N) % 16).astype(jnp.uint4), S),
    two_levels: (
        bits(np.uint8, N, K // 2), bits(np.uint8, N, K // 4), bits(np.int8, N, K // 16),
        scales(N, K // 256),
    ),
}  # fmt: skip


@pytest.mark.parametrize("rounds", [False, True])
@pytest.mark.parametrize("rows", [1, 7, 70])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_product_reads_the_layout_in_place(capfd, layout, rows, rounds):
    x = np.random.default_rng(1).standard_normal((rows, K), np.float32)
    options = {"nybble_explain": True, "nybble_eight_bit_activations": rounds}
    product = jax.jit(lambda x, *w: x @ layout(jnp, *w), compiler_options=options)
    compiled = product.lower(x, *LAYOUTS[layout]).compile()
    explanation = capfd.readouterr().err
    assert "packed" in explanation and "NOT PACKED" not in explanation, explanation
    assert compiled.memory_analysis().temp_size_in_bytes < N * K + 3 * x.nbytes, explanation
    expected = x @ layout(np, *LAYOUTS[layout])
    error = np.linalg.norm(compiled(x, *LAYOUTS[layout]) - expected) / np.linalg.norm(expected)
    assert error < (1e-2 if rounds else 2e-6)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_weights_on_the_left_and_the_weights_themselves(layout):
    x = np.random.default_rng(1).standard_normal((N, 3), np.float32)
    product, weights = jax.jit(lambda x, *w: (layout(jnp, *w) @ x, layout(jnp, *w)))(
        x, *LAYOUTS[layout]
    )
    expected = layout(np, *LAYOUTS[layout])
    np.testing.assert_allclose(weights, expected, rtol=2e-7)
    assert np.linalg.norm(product - expected @ x) < 2e-6 * np.linalg.norm(expected @ x)


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("change", ["repeated", "reversed", "sliced"])
def test_views_of_the_weights(layout, axis, change):
    def product(xp, x, *arrays):
        weights = layout(xp, *arrays).swapaxes(0, axis)
        if change == "repeated":
            weights = xp.repeat(weights, 2, 0)
        else:
            weights = weights[::-1] if change == "reversed" else weights[8:137]
        weights = weights.swapaxes(0, axis)
        return x[:, : len(weights)] @ weights

    x = np.random.default_rng(1).standard_normal((2, 2 * K), np.float32)
    expected = product(np, x, *LAYOUTS[layout])
    actual = jax.jit(lambda *arrays: product(jnp, *arrays))(x, *LAYOUTS[layout])
    assert np.linalg.norm(actual - expected) < 2e-6 * np.linalg.norm(expected)
