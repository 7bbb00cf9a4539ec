"""What StableHLO gained after 1.20.0, which the public corpus therefore lacks."""

import bisect
from fractions import Fraction

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
from command import command, evaluate, evaluate_op
from jax import lax
from jaxlib.mlir.dialects import stablehlo
from op_cases import Case, single_op
from test_ops import forms_of

HOST_IS_RECENT = tuple(map(int, stablehlo.get_current_version().split("."))) >= (1, 27)
recent = pytest.mark.skipif(not HOST_IS_RECENT, reason="this JAX predates StableHLO 1.27")
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

f32 = np.float32
RANDOM = np.random.default_rng(0)


def whole_numbers(*shape, low=-4, high=5, dtype=f32):
    return RANDOM.integers(low, high, shape).astype(dtype)


def extended_dot(inputs, expected, scaling="", sparsity=""):
    attributes = [
        "dot_dimension_numbers = #stablehlo.dot<lhs_contracting_dimensions = [1], "
        "rhs_contracting_dimensions = [0]>"
    ]
    for name, config in [("block_scaling_config", scaling), ("sparsity_config", sparsity)]:
        attributes += [f"{name} = #stablehlo.{name}<{config}>"] if config else []
    return single_op("dot_general", inputs, expected, ", ".join(attributes))


A, B = whole_numbers(3, 16), whole_numbers(16, 2)
A_SCALE, A_ZERO, B_SCALE = whole_numbers(3, 4), whole_numbers(3, 4), whole_numbers(2, 2)
INTERLEAVED = [0, 0, 1, 1, 0, 0, 1, 1, 2, 2, 3, 3, 2, 2, 3, 3]
KEPT, SLOTS = whole_numbers(3, 4), whole_numbers(3, 4, low=0, high=4, dtype=np.int32)


def densified(kept, stride):
    """One of every four elements, which lie `stride` apart."""
    dense = np.zeros((3, 16), f32)
    for (row, column), slot in np.ndenumerate(SLOTS):
        region, lane = divmod(column, stride)
        dense[row, (region * 4 + slot) * stride + lane] = kept[row, column]
    return dense


# NaNs of both signs and zeros of both signs tie.
ORDERED, RANKS = f32([-np.inf, -1, -0.0, 0, 1, np.inf, np.nan, -np.nan]), [0, 1, 2, 2, 3, 4, 5, 5]


def weak_comparison(direction, compare):
    return single_op(
        "compare",
        [ORDERED.repeat(8), np.tile(ORDERED, 8)],
        compare.outer(RANKS, RANKS).ravel(),
        f"comparison_direction = #stablehlo<comparison_direction {direction}>, "
        "compare_type = #stablehlo<comparison_type WEAKORDER>",
    )


CASES = {
    "weakly less": weak_comparison("LT", np.less),
    "weakly equal": weak_comparison("EQ", np.equal),
    "fma": single_op("fma", [A, A + 1, A - 2], A * (A + 1) + A - 2),
    "exp2": single_op("exp2", A, 2**A),
    "log2": single_op("log2", 2**A, A),
    "scales": extended_dot(
        [A, B, A_SCALE, A_ZERO, B_SCALE],
        ((A - A_ZERO.repeat(4, 1)) * A_SCALE.repeat(4, 1)) @ (B * B_SCALE.repeat(8, 0)),
        "lhs = <scale_idx = 2, zero_idx = 3>, rhs = <scale_idx = 4>",
    ),
    "strided scales": extended_dot(
        [A, B, A_SCALE],
        (A * A_SCALE[:, INTERLEAVED]) @ B,
        "lhs = <scale_idx = 2, strides = [0, 4], steps = [0, 2]>",
    ),
    "padded scales": extended_dot(
        [A, B, A_SCALE],
        (A * A_SCALE[:, np.arange(16) // 6]) @ B,
        "lhs = <scale_idx = 2, block_sizes = [1, 6]>",
    ),
    "sparse": extended_dot(
        [KEPT, B, SLOTS],
        densified(KEPT, 1) @ B,
        sparsity="lhs = <num_non_zero = 1, block_size = 4, dimension = 1, stride = 1, idx = 2>",
    ),
    "scaled and sparse": extended_dot(
        [KEPT, B, A_SCALE[:, :2], SLOTS],
        densified(KEPT * A_SCALE[:, :2].repeat(2, 1), 2) @ B,
        "lhs = <scale_idx = 2>",
        "lhs = <num_non_zero = 1, block_size = 4, dimension = 1, stride = 2, idx = 3>",
    ),
    "f8E5M3FNU": Case(
        "",
        """%c = stablehlo.constant dense<[0.0, 9.0, 114688.0]> : tensor<3xf8E5M3FNU>
        %x = stablehlo.convert %a0 : (tensor<3xf32>) -> tensor<3xf8E5M3FNU>
        %y = stablehlo.add %x, %c : tensor<3xf8E5M3FNU>
        %r:1 = stablehlo.convert %y : (tensor<3xf8E5M3FNU>) -> tensor<3xf32>""",
        [f32([2**-17, 8, 1])],
        [f32([2**-17, 16, 114688])],
    ),
    # (1 + 17i)(17 + 2i) = -17 + 291i, and bf16 has 290 and 292.
    "complex<bf16>": Case(
        "",
        """%c = stablehlo.constant dense<[(17.0, 2.0), (0.0, 1.0)]> : tensor<2xcomplex<bf16>>
        %x = stablehlo.convert %a0 : (tensor<2xf32>) -> tensor<2xbf16>
        %y = stablehlo.reverse %x, dims = [0] : tensor<2xbf16>
        %z = stablehlo.complex %x, %y : tensor<2xcomplex<bf16>>
        %p = stablehlo.multiply %z, %c : tensor<2xcomplex<bf16>>
        %q = stablehlo.reverse %p, dims = [0] : tensor<2xcomplex<bf16>>
        %r:1 = stablehlo.convert %q : (tensor<2xcomplex<bf16>>) -> tensor<2xcomplex<f32>>""",
        [f32([1, 17])],
        [np.complex64([-1 + 17j, -17 + 292j])],
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_op_in_every_form(name, tmp_path):
    case = CASES[name]
    forms = forms_of(case.text(), turn=4) if HOST_IS_RECENT else [("as written", case.text())]
    for form, program in forms:
        (result,) = evaluate(tmp_path, program, case.inputs, [case.expected[0].dtype])
        np.testing.assert_array_equal(result, case.expected[0], form)


@recent
def test_a_scaled_and_sparse_dot_has_one_dump():
    forms = forms_of(CASES["scaled and sparse"].text(), turn=4)
    dumps = {command("dump", "-", stdin=program).stdout for _, program in forms}
    assert len({dump[dump.index('"builtin.module"') :] for dump in dumps}) == 1


@recent
def test_dot_general_ext():
    product = lax.dot_general_ext(
        jnp.asarray(KEPT, jnp.float8_e4m3fn),
        jnp.asarray(B, jnp.float8_e4m3fn),
        (([1], [0]), ([], [])),
        preferred_element_type=jnp.float32,
        rhs_block_scaling=lax.BlockScaling(jnp.asarray(2**B_SCALE, jnp.float8_e8m0fnu)),
        lhs_sparsity=lax.StructuredSparsity(SLOTS, 1, 4, dimension=1),
    )
    np.testing.assert_array_equal(product, densified(KEPT, 1) @ (B * 2 ** B_SCALE.repeat(8, 0)))


@recent
def test_half_complex_numbers_live_within_a_program():
    x = jnp.float16([1, 2, 3])
    energy = jax.jit(lambda x: (lax.complex(x, x + 1) @ lax.complex(x, -x - 1)).real)
    total = jax.jit(lambda x: lax.complex(x, 2 * x).sum().imag)
    assert (energy(x), total(x)) == (43, 12)
    with pytest.raises(jax.errors.JaxRuntimeError, match="PJRT has no type"):
        lax.complex(x, x)


def run_on_codes(folder, op, element, codes, **settings):
    """An op on the floats that have these bits, as f64 values. Also gives the operands so."""
    count, width = len(codes[0]), 8 * codes[0].itemsize
    bits, floats, wide = (f"tensor<{count}x{t}>" for t in (f"ui{width}", element, "f64"))
    names = [f"%x{i}" for i in range(len(codes))]
    lines = [f"{x} = stablehlo.bitcast_convert {x}_bits : ({bits}) -> {floats}" for x in names] + [
        f"%y = stablehlo.{op} {', '.join(names)} : {floats}"
    ]
    lines += [f"{x}_wide = stablehlo.convert {x} : ({floats}) -> {wide}" for x in ["%y", *names]]
    results = ", ".join([wide] * (1 + len(names)))
    program = f"""func.func @main({", ".join(f"{x}_bits: {bits}" for x in names)}) -> ({results}) {{
      {" ".join(lines)}
      return {", ".join(f"{x}_wide" for x in ["%y", *names])} : {results}
    }}"""
    return evaluate(folder, program, codes, [np.float64] * (1 + len(codes)), **settings)


@pytest.mark.parametrize("tier", ["interpreter", "native"])
@pytest.mark.parametrize(
    ("element", "name"),
    [
        ("bf16", "bfloat16"),
        ("f16", "float16"),
        ("f8E4M3FN", "float8_e4m3fn"),
        ("f8E5M2", "float8_e5m2"),
        ("f8E5M3FNU", "float8_e5m3fnu"),
    ],
)
def test_a_narrow_fma_rounds_once(element, name, tier, tmp_path):
    """Among random codes, many products are ties that only a far smaller addend breaks."""
    if name != "float16" and not hasattr(ml_dtypes, name):
        pytest.skip("this ml_dtypes lacks the type")
    dtype = np.dtype(getattr(ml_dtypes, name, np.float16))
    unsigned = np.dtype(f"u{dtype.itemsize}")
    sizes = np.unique(
        np.abs(np.arange(256**dtype.itemsize).astype(unsigned).view(dtype).astype("d"))
    )
    sizes = sizes[np.isfinite(sizes)].tolist()
    codes = np.random.default_rng(1).integers(256**dtype.itemsize, size=(3, 3000)).astype(unsigned)
    if dtype.itemsize == 2:
        codes[0] = np.asarray(1.5, dtype).view(unsigned)
        codes[0, ::2] = np.random.default_rng(2).integers(1 << 16, size=1500)
    results, *operands = run_on_codes(tmp_path, "fma", element, list(codes), tier=tier)
    checked = 0
    for result, a, b, c in zip(results, *operands, strict=True):
        if not np.isfinite([a, b, c]).all():
            np.testing.assert_equal(result, np.asarray(a * b + c).astype(dtype).astype("d"))
            continue
        exact = Fraction(a) * Fraction(b) + Fraction(c)
        above = bisect.bisect_left(sizes, abs(exact))
        if 0 < above < len(sizes):
            # The position of a size is its code, so the even one wins a tie.
            nearest = min(
                above - 1, above, key=lambda i: (abs(Fraction(sizes[i]) - abs(exact)), i % 2)
            )
            assert result == np.copysign(sizes[nearest], float(exact)), (a, b, c)
            checked += 1
    assert checked > 1500


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_fma_keeps_the_low_bits_of_its_product(dtype, tmp_path):
    eps = np.finfo(dtype).eps
    a, b, c = np.array([[1 + eps], [1 - eps], [-1]], dtype)
    assert evaluate_op(tmp_path, "stablehlo.fma", a, b, c) == -(eps**2)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64, np.complex64, np.complex128])
def test_powers_of_two_are_exact(dtype, tmp_path):
    limits = np.finfo(dtype)
    exponents = np.arange(limits.minexp - limits.nmant, limits.maxexp)
    powers = np.ldexp(1.0, exponents).astype(dtype)
    exponents = exponents.astype(dtype)
    np.testing.assert_array_equal(evaluate_op(tmp_path, "stablehlo.exp2", exponents), powers)
    np.testing.assert_array_equal(evaluate_op(tmp_path, "stablehlo.log2", powers), exponents)


@recent
def test_float8_e5m3fnu_agrees_with_ml_dtypes():
    dtype = ml_dtypes.float8_e5m3fnu
    every = np.arange(256, dtype=np.uint8).view(dtype)
    values = every.astype(f32)
    np.testing.assert_array_equal(jnp.asarray(every).astype(f32), values)

    ties = (values[:-2] + values[1:-1]) / 2
    points = np.concatenate([values, ties, f32([118784, 1e30, np.inf, 1e-30])])
    points = np.concatenate([points, np.nextafter(points, f32(0)), np.nextafter(points, np.inf)])
    points = np.concatenate([points, -points])
    rounded = np.asarray(jnp.asarray(points).astype(dtype))
    assert rounded.tobytes() == points.astype(dtype).tobytes()

    finite = jnp.asarray(every[:-1])
    assert np.asarray(jnp.sort(finite[::-1])).tobytes() == every[:-1].tobytes()
    assert np.asarray(finite - finite[::-1]).tobytes() == (every[:-1] - every[-2::-1]).tobytes()
    picked = jnp.dot(jnp.eye(255), finite[:, None].repeat(32, 1).astype(f32))
    np.testing.assert_array_equal(picked[:, 0], values[:-1])
