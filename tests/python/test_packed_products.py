"""Quantised weights, written in the ways that frameworks write them, stay packed and accurate."""

import operator
import re
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from command import evaluate
from jax import lax

N, K, GROUP = 96, 256, 32
rng = np.random.default_rng(0)


def normal(*shape):
    return rng.standard_normal(shape, np.float32)


def codes(dtype, *shape):
    if "int" in dtype:
        return rng.integers(jnp.iinfo(dtype).min, int(jnp.iinfo(dtype).max) + 1, shape).astype(
            dtype
        )
    return np.clip(2 * normal(*shape), -6, 6).astype(dtype)


def scales(*shape, dtype="float32"):
    return rng.uniform(0.5, 2, shape).astype(dtype)


@pytest.fixture
def check(capfd):
    """Runs `function(wide, ...)` on Nybble, and on NumPy in float64. Gives the explanation."""

    def run(function, *inputs, tolerance=1e-5, packed=True, **settings):
        options = {f"nybble_{k}": v for k, v in {"explain": True, **settings}.items()}
        jitted = jax.jit(
            lambda *arrays: function(lambda a: a.astype(jnp.float32), *arrays),
            compiler_options=options,
        )
        result = np.asarray(jitted(*inputs)).astype(np.float64)
        expected = function(lambda a: a.astype(np.float64), *inputs)
        assert np.linalg.norm(result - expected) <= tolerance * np.linalg.norm(expected)
        explanation = capfd.readouterr().err
        assert ("packed" in explanation and "NOT PACKED" not in explanation) == packed, explanation
        return explanation

    return run


def by_rows(wide, w, s):
    return (wide(w).reshape(*s.shape, -1) * wide(s)[..., None]).reshape(w.shape)


def by_columns(wide, w, s):
    return (wide(w).reshape(len(s), -1, w.shape[1]) * wide(s)[:, None]).reshape(w.shape)


@pytest.mark.parametrize(
    "dtype", ["int2", "uint2", "int4", "uint4", "int8", "float4_e2m1fn", "float8_e4m3fn"]
)
@pytest.mark.parametrize("rows", [1, 5, 70])
def test_formats_along_either_axis_with_outliers(check, dtype, rows):
    x = normal(rows, K) * np.where(rng.random(K) < 0.02, 1000, 1).astype(np.float32)
    w, s = codes(dtype, N, K), scales(N, K // GROUP)
    check(lambda wide, x, w, s: wide(x) @ by_rows(wide, w, s).T, x, w, s)
    check(lambda wide, x, w, s: wide(x) @ by_columns(wide, w, s), x, w.T, s.T)


W, U, S = codes("int4", N, K), codes("uint4", N, K), scales(N, K // GROUP)
Z = codes("uint4", N, K // GROUP)


def spread(a):
    return a.repeat(GROUP, axis=-1)


FORMS = {
    "repeat": (lambda f, w, s: f(w) * spread(f(s)), W, S),
    "scale first": (lambda f, w, s: spread(f(s)) * f(w), W, S),
    "bf16 scales": (by_rows, W, S.astype(jnp.bfloat16)),
    "E8M0 scales": (by_rows, W, S.astype(jnp.float8_e8m0fnu)),
    "through int32": (lambda f, w, s: by_rows(f, w.astype("int32"), s), W, S),
    "no scale": (lambda f, w: f(w), W),
    "per tensor": (lambda f, w, s: f(w) * f(s), W, scales()),
    "per channel": (lambda f, w, s: f(w) * f(s), W, scales(N, 1)),
    "per input": (lambda f, w, s: f(w) * f(s), W, scales(1, K)),
    "divided": (lambda f, w, s: f(w) / spread(f(s)), W, S),
    "zero points": (lambda f, w, z, s: (f(w) - spread(f(z))) * spread(f(s)), U, Z, S),
    "zero of 8": (lambda f, w, s: (f(w) - 8) * spread(f(s)), U, S),
    "integer zero": (
        lambda f, w, z, s: f(w.astype("int8") - spread(z.astype("int8"))) * spread(f(s)), U, Z, S
    ),
    "channel zero": (lambda f, w, z, s: (f(w) - f(z)) * f(s), U, Z[:, :1], scales(N, 1)),
    "bias": (lambda f, w, s, b: f(w) * spread(f(s)) + spread(f(b)), U, S, -8 * S),
    "minimum": (lambda f, w, s, b: f(w) * f(s) - spread(f(b)), U, scales(N, 1), 8 * S),
    "two scales": (lambda f, w, s, t: by_rows(f, w, s) * f(t), W, S, scales()),
    "scales of scales": (
        lambda f, w, s, t: by_rows(f, w, s) * f(t).repeat(128, axis=1), W, S, scales(N, 2)
    ),
    "blocks": (lambda f, w, s: f(w) * spread(f(s)).repeat(32, axis=0), W, scales(3, K // GROUP)),
    "groups across": (lambda f, w, s: by_columns(f, w, s), W, scales(3, K)),
    "rows sliced": (lambda f, w, s: by_rows(f, w, s)[17:80], W, S),
    "groups of 16": (by_rows, W, scales(N, K // 16)),
    "groups of 128": (by_rows, W, scales(N, K // 128)),
}  # fmt: skip


@pytest.mark.parametrize("form", FORMS)
def test_forms_of_dequantisation(check, form):
    decode, *arrays = FORMS[form]
    check(lambda f, x, *a: f(x) @ decode(f, *a).T, normal(2, K), *arrays)
    check(lambda f, x, *a: decode(f, *a) @ f(x), normal(K), *arrays)


@pytest.mark.parametrize(("dtype", "zero"), [("uint4", 7.5), ("uint8", 127.5)])
def test_zero_points_cancel_over_long_positive_rows(check, dtype, zero):
    x, w, s = abs(normal(1, 16384)) + 1, codes(dtype, 64, 16384), scales(64, 1)
    check(lambda f, x, w, s: f(x) @ ((f(w) - zero) * f(s)).T, x, w, s)
    check(lambda f, x, w, s: f(x) @ ((f(w) - zero) * f(s)), x, w.T, s.T)


def test_sizes_that_are_no_multiple_of_the_group(check):
    def product(wide, x, w, s):
        return wide(x) @ (wide(w) * spread(wide(s))[:, :201]).T

    check(product, normal(1, 201), codes("int4", 33, 201), scales(33, 7))


def sums_of_groups(wide, x, w):
    xp = jnp if isinstance(x, jax.Array) else np
    return xp.einsum("mgk,ngk->mng", wide(x).reshape(2, -1, GROUP), wide(w).reshape(N, -1, GROUP))


def test_scales_after_the_product(check):
    def product(wide, x, w, s):
        return (sums_of_groups(wide, x, w) * wide(s)).sum(-1)

    assert "scale per 1x32" in check(product, normal(2, K), W, S)


def test_weights_decoded_to_bf16_skip_that_rounding(check):
    def product(wide, x, w, s):
        if isinstance(x, np.ndarray):
            return wide(x) @ by_columns(wide, w, s)
        weights = by_columns(lambda a: a.astype(jnp.bfloat16), w, s)
        return jnp.dot(x, weights, preferred_element_type=jnp.float32)

    check(product, normal(3, K).astype(jnp.bfloat16), W.T, S.T.astype(jnp.bfloat16))


def test_an_integer_zero_point_that_wraps_is_computed_as_written(check):
    w, z = codes("int8", N, K), codes("int8", N, 1)
    check(lambda wide, x, w, z: wide(x) @ wide(w - z).T, normal(1, K), w, z, packed=False)


@pytest.mark.parametrize("offset", [operator.add, operator.sub])
def test_an_unsigned_offset_of_32_bits_wraps(check, offset):
    def product(wide, x, w, z):
        return wide(x) @ wide(offset(w.astype("uint32"), z)).T

    check(
        product, normal(1, K), U, codes("int4", N, 1).astype("int32").view("uint32"), packed=False
    )


def test_sums_of_groups_that_are_truncated_stay_so(check):
    def product(wide, x, w, s):
        return (wide(sums_of_groups(wide, x, w).astype("int32")) * wide(s)).sum(-1)

    check(product, np.round(4 * normal(2, K)) / 16, W, S)


def test_weights_stored_as_bytes(check):
    def product(wide, x, data, s):
        if isinstance(x, np.ndarray):
            return wide(x) @ by_rows(wide, W, s).T
        return x @ by_rows(wide, lax.bitcast_convert_type(data, jnp.int4).reshape(N, K), s).T

    nibbles = W.astype(np.int8).view(np.uint8) & 0xF
    check(product, normal(1, K), nibbles[:, 0::2] | nibbles[:, 1::2] << 4, S)


def stacked(*parts):
    return (jnp if isinstance(parts[0], jax.Array) else np).stack(parts, -1)


UNPACKINGS = {
    "unsigned": ("uint8", lambda f, b: f(stacked(b & 15, b >> 4)) - 8, "ui4"),
    "signed": ("int8", lambda f, b: stacked(b << 4 >> 4, b >> 4), "i4"),
    "masked first": ("uint8", lambda f, b: stacked(f(b & 15) - 8, f((b & 240) >> 4) - 8), "ui4"),
    "widened": (
        "int8", lambda f, b: stacked(*(b.astype("int32") >> s & 3 for s in (0, 2, 4, 6))), "ui2"
    ),
    "words": ("int32", lambda f, b: b[..., None] >> np.arange(0, 32, 4, dtype="int32") & 15, "ui4"),
    "highest first": ("uint8", lambda f, b: stacked(b >> 4, b & 15), "ui4"),
    "signs differ": ("int8", lambda f, b: stacked(b & 15, b >> 4), None),
    "words reversed": ("uint16", lambda f, b: b[..., None] >> np.uint16([12, 8, 4, 0]) & 15, "ui4"),
}  # fmt: skip


@pytest.mark.parametrize("name", UNPACKINGS)
def test_unpacking_by_shifts(capfd, name):
    dtype, unpack, packed_type = UNPACKINGS[name]

    def product(wide, x, data):
        return wide(x) @ wide(unpack(wide, data)).reshape(N, -1)[:, :K].T

    x, data = np.round(9 * normal(1, K)), codes(dtype, N, K // 2)
    jitted = jax.jit(partial(product, jnp.float32), compiler_options={"nybble_explain": True})
    np.testing.assert_array_equal(jitted(x, data), product(np.float32, x, data))
    found = re.search(r"right packed (u?i[24])", capfd.readouterr().err)
    assert (found and found[1]) == packed_type


@pytest.mark.parametrize("rows", [1, 20])
def test_lookup_tables(check, rows):
    def take(table, w):
        return (jnp if isinstance(w, jax.Array) else np).take(table, w.astype("uint8"))

    x, table = normal(rows, K), normal(16)
    for product, *arrays in [
        (lambda f, x, w, s, t: f(x) @ by_rows(f, t[w.astype("int32")], s).T, W, S, table),
        (lambda f, x, w, s, t: f(x) @ by_columns(f, take(t, w), s), U.T, S.T, table),
        (lambda f, x, w: f(x) @ abs(f(w)).T, W),
        (lambda f, x, w, t: f(x) @ take(t, w).T, codes("uint2", *W.shape), table[:4]),
    ]:
        assert "through a table" in check(product, x, *arrays)


STACK, STACK_SCALES = codes("int4", 4, K, K), scales(4, K, K // GROUP) / 70


def test_layers_of_a_scan(check):
    def network(wide, x, w, s):
        def layer(x, weights):
            return x @ by_rows(wide, *weights).T, None

        if isinstance(x, jax.Array):
            return lax.scan(layer, x, (w, s))[0]
        for weights in zip(w, s, strict=True):
            x = layer(x, weights)[0]
        return x

    check(network, normal(1, K), STACK, STACK_SCALES)


@pytest.mark.parametrize("also_added", [False, True])
def test_weights_dequantised_before_nested_loops(also_added):
    def network(wide, x, w, s):
        def layer(x, weights):
            return x @ weights.T + (weights[0] if also_added else 0), None

        stack = by_rows(wide, w, s)
        if isinstance(x, jax.Array):
            return lax.fori_loop(0, 2, lambda _, x: lax.scan(layer, x, stack)[0], x)
        for weights in [*stack, *stack]:
            x = layer(x, weights)[0]
        return x

    inputs = normal(1, K), STACK, STACK_SCALES
    compiled = jax.jit(partial(network, jnp.float32)).lower(*inputs).compile()
    expected = network(np.float64, *inputs)
    assert np.linalg.norm(compiled(*inputs) - expected) < 1e-5 * np.linalg.norm(expected)
    assert (compiled.memory_analysis().temp_size_in_bytes < STACK.size // 8) != also_added


@pytest.mark.parametrize("chosen", [2, [3, 0], [[1, 3], [2, 2], [0, 1]]])
@pytest.mark.parametrize("decodes_first", [False, True])
def test_experts_chosen_by_index(check, chosen, decodes_first):
    def experts(wide, x, w, s, i):
        weights = by_rows(wide, w, s)[i] if decodes_first else by_rows(wide, w[i], s[i])
        return (weights @ wide(x)[..., None])[..., 0]

    x = normal(3, 1, K) if np.ndim(chosen) == 2 else normal(K)
    check(experts, x, STACK, STACK_SCALES, np.array(chosen, np.int32))


def test_both_sides_quantised(check):
    x, sx = codes("float4_e2m1fn", 9, K), scales(9, K // GROUP, dtype="float8_e8m0fnu")
    w, sw = codes("float4_e2m1fn", N, K), S.astype(jnp.float8_e8m0fnu)
    check(lambda f, x, sx, w, sw: by_rows(f, x, sx) @ by_rows(f, w, sw).T, x, sx, w, sw)


@pytest.mark.skipif(not hasattr(lax, "scaled_dot"), reason="this JAX has no scaled_dot")
def test_scaled_dot(check):
    def product(wide, x, w, s):
        if isinstance(x, np.ndarray):
            return wide(x) @ by_rows(wide, w, s).swapaxes(1, 2)
        numbers = (((2,), (2,)), ((0,), (0,)))
        return lax.scaled_dot(
            x, w, rhs_scale=s, dimension_numbers=numbers, preferred_element_type=jnp.float32
        )

    s = scales(2, N, K // GROUP, dtype="float8_e8m0fnu")
    check(product, normal(2, 3, K), codes("float4_e2m1fn", 2, N, K), s)


def test_highest_precision_decodes_each_weight(check):
    with jax.default_matmul_precision("highest"):
        text = check(
            lambda f, x, w, s: f(x) @ by_rows(f, w, s).T, normal(1, K), W, S,
            eight_bit_activations=True,
        )  # fmt: skip
    assert "method dots" in text or "method tiles" in text


@pytest.mark.parametrize("rows", [1, 40])
def test_eight_bit_activations_are_a_setting(check, rows):
    text = check(
        lambda f, x, w, s: f(x) @ by_rows(f, w, s).T, normal(rows, K), W, S,
        tolerance=1e-2, eight_bit_activations=True,
    )  # fmt: skip
    assert "8-bit" in text


def test_the_explanation_names_what_is_in_the_way(check):
    text = check(
        lambda f, x, w: f(x) @ abs(f(w)).T, normal(1, K), codes("int8", N, K), packed=False
    )
    assert "passes through abs" in text
    text = check(
        lambda f, x, w, s: f(x) @ by_rows(f, w >> 20, s).T,
        normal(1, K), codes("int32", N, K), S, packed=False,
    )  # fmt: skip
    assert "passes through shift" in text


@pytest.mark.parametrize("eight_bit", [False, True])
@pytest.mark.parametrize("special", [np.nan, np.inf, 3e37, 1e-42])
def test_special_activations_propagate(special, eight_bit):
    x = np.zeros((1, K), np.float32)
    x[0, 40] = special
    s = S / 16
    jitted = jax.jit(
        lambda x, w, s: (x @ by_rows(jnp.float32, w, s).T, x @ by_columns(jnp.float32, w.T, s.T)),
        compiler_options={"nybble_eight_bit_activations": eight_bit},
    )
    with np.errstate(invalid="ignore"):
        expected = x[0, 40] * by_rows(np.float32, W, s)[:, 40]
    for result in jitted(x, W, s):
        np.testing.assert_array_equal(result[0], expected)


def test_a_nan_scale_spoils_only_its_own_output():
    s = S.copy()
    s[5, 0] = np.nan
    result = jax.jit(lambda x, w, s: x @ by_rows(jnp.float32, w, s).T)(normal(K), W, s)
    np.testing.assert_array_equal(np.isnan(result), np.arange(N) == 5)


def test_scaled_dot_as_zml_writes_it(tmp_path):
    """Its weights are bytes, its unused scale is all ones, and its decomposition cannot run."""
    x, w = normal(2, K), codes("float4_e2m1fn", N, K)
    s = scales(N, K // 16, dtype="float8_e4m3fn")
    data_type, scale_bytes = f"tensor<{N}x{K // 2}xui8>", f"tensor<{N}x{K // 16}xui8>"
    pairs, out = f"tensor<{N}x{K // 2}x2xf4E2M1FN>", f"tensor<2x{N}xf32>"
    types = [f"2x{K}xf32", f"{N}x{K}xf4E2M1FN", "1x1xbf16", f"{N}x{K // 16}xf8E4M3FN"]
    a, b, one, scale = (f"tensor<{name}>" for name in types)
    program = f"""
      func.func @main(%x: {a}, %data: {data_type}, %bytes: {scale_bytes}) -> {out} {{
        %pairs = stablehlo.bitcast_convert %data : ({data_type}) -> {pairs}
        %w = stablehlo.reshape %pairs : ({pairs}) -> {b}
        %s = stablehlo.bitcast_convert %bytes : ({scale_bytes}) -> {scale}
        %one = stablehlo.constant dense<1.0> : {one}
        %y = stablehlo.composite "xla.scaled_dot" %x, %w, %one, %s {{
          composite_attributes = {{dimension_numbers = [[[1], [1]], [[], []]]}},
          decomposition = @unmatched
        }} : ({a}, {b}, {one}, {scale}) -> {out}
        return %y : {out}
      }}
      func.func private @unmatched(%a: {a}, %b: {b}, %c: {one}, %d: {scale}) -> {out} {{
        %y = stablehlo.custom_call @"zml$scaled_dot_unmatched"() : () -> {out}
        return %y : {out}
      }}"""
    nibbles = w.view(np.uint8) & 0xF
    inputs = x, nibbles[:, 0::2] | nibbles[:, 1::2] << 4, s.view(np.uint8)
    (result,) = evaluate(tmp_path, program, inputs, [np.float32])
    expected = x @ by_rows(np.float64, w, s).T
    assert np.linalg.norm(result - expected) < 1e-5 * np.linalg.norm(expected)
