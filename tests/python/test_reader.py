"""Programs as people and tools write them, and what is said of bad ones."""

import io
import random
import re

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
from command import command, evaluate
from jax._src.interpreters import mlir
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import stablehlo
from op_cases import CASES, single_op

SUM = """func.func @main() -> tensor<2xf32> {
  %0 = stablehlo.constant dense<[1.5, 2.0]> : tensor<2xf32>
  %1 = stablehlo.add %0, %0 : tensor<2xf32>
  return %1 : tensor<2xf32>
}
"""

NAMED_VALUES = """module @sum attributes {stablehlo.num_replicas = 1} {
  sdy.mesh @mesh = <["data"=1], device_ids=[0]>
  func.func @main() -> (tensor<2xf32> {sdy.sharding = #sdy.sharding<@mesh, [{"data", ?}p1]>}) {
    %x-1 = "stablehlo.constant"() {
      value = dense<[[1.0, 2.0], [0x40800000, 0.0]]> : tensor<2x2xf32>
    } : () -> tensor<2x2xf32>
    %zero = "stablehlo.constant"() { value = dense<0.0> : tensor<f32> } : () -> tensor<f32>
    %sums = "stablehlo.reduce"(%x-1, %zero) ({
      ^reductionFn(%lhs: tensor<f32>, %rhs: tensor<f32>) :
          %0 = "stablehlo.add"(%lhs, %rhs) : (tensor<f32>, tensor<f32>) -> tensor<f32>
          "stablehlo.return"(%0) : (tensor<f32>) -> ()
    }) { dimensions = array<i64: 1> } : (tensor<2x2xf32>, tensor<f32>) -> tensor<2xf32>
    "stablehlo.return"(%sums) : (tensor<2xf32>) -> ()
  }
}
"""

RESOURCE = SUM.replace("dense<[1.5, 2.0]>", "dense_resource<weights>") + (
    '{-#\n dialect_resources: { builtin: { weights: "0x040000000000C03F00000040" } }\n#-}\n'
)


def plain_bytecode(text):
    file = io.BytesIO()
    ir.Module.parse(text, mlir.make_ir_context()).operation.write_bytecode(file)
    return file.getvalue()


def run(program):
    return command("run", "-", stdin=program)


SAME_PROGRAM = {
    "plain": SUM,
    "crlf": SUM.replace("\n", " // a comment\r\n"),
    "cr": SUM.replace("\n", " // a comment\r"),
    "byte-order mark": "\ufeff" + SUM,
    "one line": SUM.replace("\n", "\t"),
    "mhlo": SUM.replace("stablehlo.", "mhlo."),
    "hexadecimal": SUM.replace("[1.5, 2.0]", '"0x0000C03F00000040"'),
    "aliases": "!pair = tensor<2xf32>\n#v = dense<[1.5, 2.0]> : !pair\n"
    + SUM.replace("dense<[1.5, 2.0]> : tensor<2xf32>", "#v").replace("tensor<2xf32>", "!pair"),
    "unknown attributes": SUM.replace(
        "%0, %0", '%0, %0 {a = #my.x<[1 -> ">"]>, b = affine_map<(i) -> (i)>}'
    ),
    "named values": NAMED_VALUES,
    "resource": RESOURCE,
    "resource in bytecode": plain_bytecode(RESOURCE),
}


@pytest.mark.parametrize("spelling", SAME_PROGRAM)
def test_spellings(spelling):
    result = run(SAME_PROGRAM[spelling])
    assert (result.stderr, result.stdout) == ("", "f32[2] [3.0, 4.0]\n")


def calls(levels, times):
    """Functions that each call the next."""
    names = ["main"] + [f"f{i}" for i in range(levels)]
    bodies = [f"call @{name}() : () -> ()\n" * times for name in names[1:]] + [""]
    return "".join(
        f"func.func @{n}() {{ {b} return }}\n" for n, b in zip(names, bodies, strict=True)
    )


ARTIFACT = stablehlo.serialize_portable_artifact_str(SUM, "1.10.0")
NEWER = ARTIFACT.replace(b"v1.10.0", b"v1.99.0")

BAD_PROGRAMS = [
    (SUM.replace("%0, %0", "%0, %9"), "line 3, column 26: %9 is not defined"),
    (SUM.replace("%0, %0", "%0, %9").replace("\n", "\r\n"), "line 3, column 26"),
    (SUM + "// -----\n" + SUM.replace("%1 =", "%0 ="), "line 9, column 3: %0 is defined twice"),
    (SUM.replace("2.0]", "2.0, 3.0]"), "line 2, column 33: the list has 3 items"),
    (SUM.replace("xf32", "xi8").replace("1.5", "256"), "256 is not a value of i8"),
    (
        SUM.replace("%0 : tensor<2x", "%0 : tensor<3x").replace("%1 : tensor<2x", "%1 : tensor<3x"),
        "stablehlo.add at line 3, column 8: result 0 is declared as tensor<3xf32>, but is f32[2]",
    ),
    (SUM.replace(".add", ".xor"), "does not apply to f32"),
    (SUM.replace(".add", ".frobnicate"), "stablehlo.frobnicate is not an op of StableHLO 1.27.4"),
    (SUM.replace("%0, %0", "%0"), "expected 2 operands, got 1"),
    (SUM.replace("add %0, %0", "reverse %0, dims = [1]"), "stablehlo.reverse at line 3"),
    (SUM.replace("  return %1 : tensor<2xf32>", ""), "does not end with a return"),
    (SUM.replace("f32", "f80"), "the type tensor<2xf80> is not supported"),
    (SUM.replace("dense<[1.5, 2.0]>", "dense_resource<__elided__>"), "left out of the file"),
    (SUM.replace("[1.5, 2.0]", "1.0").replace("2x", "4294967296x" * 2), "elements"),
    (
        """func.func @main() {
          %0 = stablehlo.iota dim = 0 : tensor<2x!quant.uniform<i8:f32, 1.0>>
          %1 = stablehlo.reshape %0 : tensor<2x!quant.uniform<i8:f32, 2.0>>
        }""",
        "differ in their scales or zero points",
    ),
    (SUM[:-3], "expected an op, but found the end"),
    (SUM.encode("utf-16"), "UTF-16"),
    ("HloModule sum\n", "only StableHLO is read"),
    ("", "no function to run"),
    (calls(1, 1).replace("@f0() {", "@f0() { call @main() : () -> ()"), "is recursive"),
    (calls(300, 1), "nest more than 250 deep"),
    (calls(60, 2), "more than 10000000 ops"),
    ('"a.b"() ({' * 500, "regions nest more than 100 deep"),
    ("#a = " + "[" * 500, "nest more than 100 deep"),
    (ARTIFACT[:-20], "the MLIR bytecode is damaged"),
    (
        NEWER.replace(b"add_v1", b"add_v9"),
        "vhlo.add_v9 is unknown in this form: StableHLO_v1.99.0 wrote it, "
        "and Nybble knows StableHLO up to 1.27.4",
    ),
    (NEWER.replace(b"ML\xefR\x0d", b"ML\xefR\x0f"), "bytecode of version 7"),
]


@pytest.mark.parametrize(("program", "message"), BAD_PROGRAMS, ids=[m for _, m in BAD_PROGRAMS])
def test_errors_name_their_cause(program, message):
    result = run(program)
    assert result.returncode == 1
    assert message in result.stderr


def test_a_newer_artifact_runs_if_it_uses_what_we_know():
    assert NEWER != ARTIFACT
    assert run(NEWER).stdout == "f32[2] [3.0, 4.0]\n"


def test_errors_in_bytecode_name_the_source_line():
    text = SUM.replace(
        "stablehlo.add %0, %0 : tensor<2xf32>",
        "stablehlo.custom_call @absent() : () -> tensor<2xf32> "
        'loc("jit(f)/g"(callsite("m.py":7:4 to :9 at "n.py":1:1)))',
    )
    message = run(plain_bytecode(text)).stderr
    assert "custom call absent" in message and "at m.py:7:4 (jit(f)/g)" in message


def test_damaged_files_are_refused_or_read():
    rng = random.Random(0)
    texts = [case.text() for case in CASES if case.name in ("while", "scatter", "uniform_quantize")]
    files = [stablehlo.serialize_portable_artifact_str(text, "1.10.0") for text in texts]
    refused = 0
    for _ in range(150):
        file = bytearray(rng.choice(files + [text.encode() for text in texts]))
        file[rng.randrange(len(file))] = rng.randrange(128)
        result = command("dump", "--optimized", "-", stdin=bytes(file))
        assert result.returncode == 0 or result.stderr.startswith("nybble: -: ")
        refused += result.returncode
    assert refused > 75


NARROW_FLOATS = [
    getattr(ml_dtypes, name) for name in dir(ml_dtypes) if re.match("float[468]_e(?!5m3)", name)
]


@pytest.mark.parametrize("dtype", NARROW_FLOATS, ids=lambda dtype: dtype.__name__)
def test_type_codes(dtype, tmp_path):
    name = dtype.__name__.upper().replace("FLOAT", "f").replace("_", "")
    text = SUM.replace("f32", name).replace("1.5", "0.5")
    for program in [
        text,
        plain_bytecode(text),
        stablehlo.serialize_portable_artifact_str(text, "1.10.0"),
    ]:
        assert evaluate(tmp_path, program, [], [dtype])[0].tolist() == [1, 4]


def test_shardings_read_the_same_from_text_and_bytecode():
    text = """sdy.mesh @mesh = <["a"=2, "b"=4]>
    func.func @main(%x: tensor<8x8xf32> {
      sdy.sharding = #sdy.sharding<@mesh, [{"b":(2)2, ?}p1, {}], replicated={"a"}>
    }) -> tensor<8x8xf32> {
      %0 = sdy.sharding_constraint %x <mesh<["c"=8]>, [{}, {}], unreduced={"c"}> : tensor<8x8xf32>
      %1 = sdy.manual_computation(%x) in_shardings=[<@mesh, [{"a"}, {}]>]
          out_shardings=[<@mesh, [{"a"}, {}]>] manual_axes={"a"} (%part: tensor<4x8xf32>) {
        sdy.return %part : tensor<4x8xf32>
      } : (tensor<8x8xf32>) -> tensor<8x8xf32>
      return %1 : tensor<8x8xf32>
    }"""
    generic = ir.Module.parse(text, mlir.make_ir_context()).operation.get_asm(
        print_generic_op_form=True
    )
    expected = command("dump", "-", stdin=plain_bytecode(text)).stdout.split("\n", 1)[1]
    assert "unreduced_axes" in expected and "priority = 1" in expected
    assert command("dump", "-", stdin=text).stdout == expected
    assert command("dump", "-", stdin=generic).stdout == expected


def test_exports_with_symbolic_shapes_take_the_shapes_of_their_inputs(tmp_path):
    def function(x):
        rows = jnp.arange(x.shape[0])[:, None]
        return jnp.concatenate([x[:1], x * rows]).reshape(-1).cumsum() / x.shape[0]

    spec = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n, 2*m"), np.float32)
    program = jax.export.export(jax.jit(function), platforms=["cpu"])(spec).mlir_module_serialized
    x = np.arange(8, dtype=np.float32).reshape(4, 2)
    expected = np.concatenate([x[:1], x * np.arange(4)[:, None]]).cumsum() / 4
    np.testing.assert_array_equal(evaluate(tmp_path, program, [x], [np.float32])[0], expected)
    with pytest.raises(AssertionError, match="Division had remainder 1"):
        evaluate(tmp_path, program, [np.ones((2, 3), np.float32)], [np.float32])


@pytest.mark.parametrize("algorithm", list(jax.lax.RandomAlgorithm), ids=str)
def test_random_bits_are_xlas(algorithm, tmp_path):
    shapes = [(), (7,), (3, 4), (3, 5, 1)]
    requests = [(shape, t) for shape in shapes for t in [np.uint8, np.uint32, np.uint64]]

    @jax.jit
    def generate(key):
        return [
            x for r in requests for x in jax.lax.rng_bit_generator(key, *r, algorithm=algorithm)
        ]

    # The counter is about to carry.
    key = np.uint32([1, 2, 0xFFFFFFFE, 0xFFFFFFFF])
    with jax.enable_x64(True), jax.default_device(jax.devices("cpu")[0]):
        expected, text = generate(key), generate.lower(key).as_text()
    results = evaluate(tmp_path, text, [key], [x.dtype for x in expected])
    assert [x.tolist() for x in results] == [x.tolist() for x in expected]


@pytest.mark.parametrize(("name", "mean", "deviation"), [("UNIFORM", 2, 3**-0.5), ("NORMAL", 1, 3)])
def test_rng_has_its_distribution(name, mean, deviation, tmp_path):
    count = 100_000
    case = single_op(
        "rng",
        [np.float32(1), np.float32(3)],
        np.zeros(count, np.float32),
        f"rng_distribution = #stablehlo<rng_distribution {name}>",
        constants=[np.int64([count])],
    )
    (samples,) = evaluate(tmp_path, case.text(), case.inputs, [np.float32])
    error = 4 * deviation / count**0.5
    np.testing.assert_allclose([samples.mean(), samples.std()], [mean, deviation], atol=error)


def test_argmax_finds_the_first_nan(tmp_path):
    x = np.arange(300, dtype=np.float32)
    x[[35, 64, 257]] = np.nan
    for function in [jnp.argmax, jnp.argmin]:
        text = jax.jit(function).lower(x).as_text()
        assert evaluate(tmp_path, text, [x], [np.int32])[0] == 35
