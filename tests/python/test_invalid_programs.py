"""Programs that mean nothing, or ask for what Nybble cannot give, are refused by their cause."""

import re

import jax
import numpy as np
import pytest
from command import command, evaluate
from jax.experimental.layout import Format, Layout


def op(name, operands, results, attributes="", region=""):
    """A program of one op. Types are what stands within tensor<>, and every operand is zeros."""

    def spell(text):
        return "!stablehlo.token" if text == "token" else f"tensor<{text}>"

    def zeros(text):
        if text == "token":
            return "stablehlo.create_token : !stablehlo.token"
        stored = re.sub(r"!quant.uniform<(\w+).*", r"\1", text)
        literal = f"dense<{'0.0' if re.search(r'f[0-9]+$', stored) else '0'}> : tensor<{stored}>"
        return f'"stablehlo.constant"() {{value = {literal}}} : () -> {spell(text)}'

    lines = [f"%x{i} = {zeros(text)}" for i, text in enumerate(operands)]
    lines.append(
        f'"{name if "." in name else "stablehlo." + name}"'
        f"({', '.join(f'%x{i}' for i in range(len(operands)))}) {region} {{{attributes}}}"
        f" : ({', '.join(map(spell, operands))}) -> ({', '.join(map(spell, results))})"
    )
    return in_main("\n".join(lines))


def in_main(body):
    return f"""module attributes {{mhlo.num_partitions = 2 : i32}} {{
      func.func @main() {{ {body}
        return
      }}
    }}"""


def keeps_first(first, second=None):
    first, second = f"tensor<{first}>", f"tensor<{second or first}>"
    return f"({{ ^bb0(%a: {first}, %b: {second}): stablehlo.return %a : {first} }})"


def quantized(parameters, expressed="f32"):
    return f"!quant.uniform<i8:{expressed}{parameters}>"


def groups(rows="[[0, 1]]", shape="1x2", channel=1):
    return (
        f"replica_groups = dense<{rows}> : tensor<{shape}xi64>, "
        f"channel_handle = #stablehlo.channel_handle<handle = {channel}, type = 1>"
    )


def dot(extra="", operands=("2x4xf32", "4x2xf32"), numbers=""):
    attributes = (
        "dot_dimension_numbers = #stablehlo.dot<lhs_contracting_dimensions = [1], "
        f"rhs_contracting_dimensions = [0]{numbers}>{', ' if extra else ''}{extra}"
    )
    return op("dot_general", operands, ["2x2xf32"], attributes)


def algorithm(element="f32", passes=1):
    return (
        f"algorithm = #stablehlo.dot_algorithm<lhs_precision_type = {element}, "
        "rhs_precision_type = f32, accumulation_type = f32, lhs_component_count = 1, "
        f"rhs_component_count = 1, num_primitive_operations = {passes}, "
        "allow_imprecise_accumulation = false>"
    )


def call(attributes, operands=("2x2xf32",), results=("2x2xf32",)):
    return op("custom_call", operands, results, f'call_target_name = "mine", {attributes}')


def sum_of_windows(attributes):
    return op("reduce_window", ["4x4xf32", "f32"], ["4x4xf32"], attributes, keeps_first("f32"))


PLAIN = quantized(", 0.5")
ROWS, COLUMNS = quantized(":0, {1.0, 2.0}"), quantized(":1, {1.0, 2.0}")
GLOBAL = ", use_global_device_ids"
SCALED = "block_scaling_config = #stablehlo.block_scaling_config<lhs = <scale_idx = 2{}>>"
SCALED_OPERANDS = ["2x4xf32", "4x2xf32", "2x2xf32"]
SWAP = "permutation = array<i64: 1, 0>"
ONE_LAYOUT = "[dense<[0, 1]> : tensor<2xindex>]"

REFUSALS = {
    # Quantized types
    "zero point 200 is outside": op("negate", ["2x" + quantized(", 1.0:200")], ["2xf32"]),
    "within the range of f16": op("negate", ["2x" + quantized(", 1.0e6", "f16")], ["2xf16"]),
    "one scale for each index": op("optimization_barrier", ["3x" + ROWS], ["3x" + ROWS]),
    "mix the expressed types": op("uniform_quantize", ["2xf64"], ["2x" + PLAIN]),
    "quantized per axis": op("reverse", ["2x" + ROWS], ["2x" + ROWS], "dimensions = array<i64: 0>"),
    "does not become that of": op("transpose", ["2x2x" + ROWS], ["2x2x" + ROWS], SWAP),
    "the quantized dimension of": op("reshape", ["2x3x" + ROWS], ["3x2x" + COLUMNS]),
    "differ in their scales": op(
        "transpose", ["2x2x" + ROWS], ["2x2x" + quantized(":1, {2.0, 1.0}")], SWAP
    ),
    "only one of": op("reshape", ["2x" + PLAIN], ["2xi8"]),
    "cannot combine tensor<2x!quant": op(
        "reduce", ["2x" + PLAIN, PLAIN], ["i8"], "dimensions = array<i64: 0>", keeps_first("i8")
    ),
    # Attributes that contradict each other or the types
    "cannot have ulps = 2": op(
        "tanh",
        ["f32"],
        ["f32"],
        "result_accuracy = #stablehlo.result_accuracy<ulps = 2, "
        "mode = #stablehlo.result_accuracy_mode<DEFAULT>>",
    ),
    "UNSIGNED contradicts": op(
        "compare",
        ["i32", "i32"],
        ["i1"],
        "comparison_direction = #stablehlo<comparison_direction LT>, "
        "compare_type = #stablehlo<comparison_type UNSIGNED>",
    ),
    "namespace.op": op("composite", [], [], 'name = "plain", decomposition = @nothing'),
    '"FAST" is not a precision': dot('precision_config = ["FAST"]'),
    "contradicts the algorithm": dot(
        algorithm() + ", precision_config = [#stablehlo<precision HIGH>]"
    ),
    "num_primitive_operations must be positive": dot(algorithm(passes=0)),
    "i8, which is not a float type": dot(algorithm("i8")),
    "has no field lhs_batch_dimensions": dot(numbers=", lhs_batch_dimensions = [0]"),
    "rhs_contracting_dimensions is given twice": dot(numbers=", rhs_contracting_dimensions = [1]"),
    "operand 2 is not named": dot(operands=SCALED_OPERANDS),
    "scale_idx = 2 is not an extra operand": dot(SCALED.format("")),
    "does not cover": dot(SCALED.format(", block_sizes = [1, 1]"), SCALED_OPERANDS),
    "do not tile": dot(SCALED.format(", strides = [0, 3], steps = [0, 2]"), SCALED_OPERANDS),
    "window_dimensions is missing": sum_of_windows(""),
    "a low and a high amount": sum_of_windows(
        "window_dimensions = array<i64: 1, 1>, padding = dense<0> : tensor<1x4xi64>"
    ),
    "a window has no strides": in_main(
        """%x = stablehlo.constant dense<1.0> : tensor<1x1x4xf32>
        %y = stablehlo.convolution(%x, %x) dim_numbers = [b, f, 0]x[o, i, 0]->[b, f, 0],
          window = {strides = [2]} : (tensor<1x1x4xf32>, tensor<1x1x4xf32>) -> tensor<1x1x1xf32>"""
    ),
    "mix the types i32 and i64": op(
        "dynamic_slice", ["2x2xf32", "i32", "i64"], ["1x1xf32"], "slice_sizes = array<i64: 1, 1>"
    ),
    "declared as tensor<5xf32>, but is f32[0]": op(
        "rng",
        ["f32", "f32", "1xi64"],
        ["5xf32"],
        "rng_distribution = #stablehlo<rng_distribution UNIFORM>",
    ),
    "bounds<2>>, but is f32[3]": op("negate", ["3xf32"], ["?xf32, #stablehlo.bounds<2>"]),
    "is not an element of i32[2]": op("chlo.constant_like", ["2xi32"], ["2xi32"], "value = 0.5"),
    "is not the scan's size": op(
        "chlo.scan",
        ["2xf32", "f32"],
        ["f32"],
        "dimension = 0, scan_dim_size = 5",
        keeps_first("f32"),
    ),
    # Collectives and transfers
    "device 1 is in none of the groups": op(
        "all_reduce", ["f32"], ["f32"], groups("0", "1x1") + GLOBAL, keeps_first("f32")
    ),
    "needs a positive channel_id": op(
        "all_reduce", ["f32"], ["f32"], groups(channel=0) + GLOBAL, keeps_first("f32")
    ),
    "a region over tensor<i32> cannot combine": op(
        "all_reduce", ["f32"], ["i32"], groups() + GLOBAL, keeps_first("i32")
    ),
    "two scalars of the one type": op(
        "all_reduce", ["f32"], ["f32"], groups() + GLOBAL, keeps_first("f32", "f64")
    ),
    "split_count is 4": op(
        "all_to_all",
        ["4xf32"],
        ["4xf32"],
        groups() + ", split_dimension = 0, concat_dimension = 0, split_count = 4",
    ),
    "the roots are i32[2]": op(
        "collective_broadcast", ["f32", "2xi32"], ["f32"], groups() + ", has_dynamic_root"
    ),
    "device 0 is a source twice": op(
        "collective_permute",
        ["f32"],
        ["f32"],
        groups("[[0, 0], [0, 1]]", "2x2").replace("replica_groups", "source_target_pairs"),
    ),
    "contradicts is_host_transfer": op(
        "send",
        ["f32", "token"],
        ["token"],
        "channel_handle = #stablehlo.channel_handle<handle = 1, type = 3>, is_host_transfer = true",
    ),
    "only the last result may be a token": op("infeed", ["token"], ["token", "token"]),
    # Custom calls
    "1 operand_layouts and 0 result_layouts": call(f"operand_layouts = {ONE_LAYOUT}"),
    "must be a dictionary": call('api_version = 4 : i32, backend_config = "n = 1"'),
    "must be a string": call("api_version = 2 : i32, backend_config = {n = 1}"),
    "in tiles": call(f"result_tilings = [{ONE_LAYOUT}]"),
    "names no operand 1": call("indices_of_shape_operands = dense<1> : tensor<1xi64>"),
    "but its shape is [0,0]": call(
        "indices_of_shape_operands = dense<0> : tensor<1xi64>", ["2xi64"], ["?x2xf32"]
    ),
}


@pytest.mark.parametrize("cause", REFUSALS)
def test_refusal(cause):
    result = command("run", "-", stdin=REFUSALS[cause])
    assert result.returncode == 1
    assert cause in result.stderr


@pytest.mark.parametrize(
    "program",
    [
        op("transpose", ["2x2x" + ROWS], ["2x2x" + COLUMNS], SWAP),
        op("reshape", ["2x3x" + ROWS], ["1x2x3x" + COLUMNS]),
        op("add", ["2x2x" + ROWS, "2x2x" + COLUMNS], ["2x2xf32"]),
        op("reduce", ["2xf32", "f32"], ["f64"], "dimensions = array<i64: 0>", keeps_first("f64")),
        dot(algorithm()),
        dot(SCALED.format(""), SCALED_OPERANDS),
    ],
    ids=["transpose", "reshape", "mixed quantization", "promotion", "algorithm", "scales"],
)
def test_what_has_a_meaning_is_accepted(program):
    result = command("run", "-", stdin=program)
    assert result.returncode == 0, result.stderr


def with_layouts(argument, result, element="f32"):
    tensor = f"tensor<2x3x{element}>"
    return f"""func.func @main(%x: {tensor} {{mhlo.layout_mode = "{argument}"}})
        -> ({tensor} {{mhlo.layout_mode = "{result}"}}) {{ return %x : {tensor} }}"""


@pytest.mark.parametrize(
    ("layout", "element"),
    [("default", "f32"), ("auto", "f32"), ("{1,0}", "f32"), ("{1,0:E(4)S(5)}", "i4")],
)
def test_row_major_layouts_are_accepted(layout, element):
    result = command("dump", "--optimized", "-", stdin=with_layouts(layout, layout, element))
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("layout", ["{0,1}", "{1,0:T(8,128)}", "{1,0:E(8)}", "{1,0,2}", "rows"])
def test_other_layouts_are_refused(layout):
    for program in with_layouts(layout, "auto"), with_layouts("default", layout):
        result = command("dump", "--optimized", "-", stdin=program)
        assert f'has the layout {{1,0}}, not "{layout}"' in result.stderr


def test_layouts_of_a_module_from_hlo():
    program = f"""module attributes {{mhlo.xla_entry_computation_result_layout = {ONE_LAYOUT}}} {{
      {with_layouts("default", "default")}
    }}"""
    assert "asks for [0,1]" in command("dump", "--optimized", "-", stdin=program).stderr


def test_layouts_that_jax_asks_for():
    x = jax.device_put(np.arange(6, dtype=np.float32).reshape(2, 3))

    def negate(order):
        return jax.jit(lambda x: -x, out_shardings=Format(Layout(order), x.sharding))(x)

    np.testing.assert_array_equal(negate((0, 1)), -x)
    with pytest.raises(jax.errors.JaxRuntimeError, match="dense and row-major"):
        negate((1, 0))


def test_shape_operands_give_the_shapes_of_results(tmp_path):
    program = """func.func @main(%x: tensor<?x?xf32>) -> tensor<?x?xf32> {
      %shape = stablehlo.constant dense<[2, 3]> : tensor<2xi64>
      %zeros = stablehlo.custom_call @AllocateBuffer(%shape)
        {indices_of_shape_operands = dense<0> : tensor<1xi64>} : (tensor<2xi64>) -> tensor<?x?xf32>
      %y = stablehlo.custom_call @LayoutConstraint(%shape, %x)
        {indices_of_shape_operands = dense<0> : tensor<1xi64>}
        : (tensor<2xi64>, tensor<?x?xf32>) -> tensor<?x?xf32>
      %sum = stablehlo.add %y, %zeros : tensor<?x?xf32>
      return %sum : tensor<?x?xf32>
    }"""
    x = np.arange(6, dtype=np.float32).reshape(2, 3)
    np.testing.assert_array_equal(evaluate(tmp_path, program, [x], [x.dtype])[0], x)


def test_a_handler_is_not_handed_shape_operands():
    """LAPACK's handler refuses a call with an operand too many."""
    program = """func.func @main(%x: tensor<2x2xf32>) -> tensor<2x2xf32> {
      %matrix = stablehlo.constant dense<2> : tensor<2xi64>
      %vector = stablehlo.constant dense<2> : tensor<1xi64>
      %scalar = stablehlo.constant dense<> : tensor<0xi64>
      %lu:3 = stablehlo.custom_call @lapack_sgetrf_ffi(%vector, %x, %scalar, %matrix) {
        api_version = 4 : i32,
        indices_of_shape_operands = dense<[3, 0, 2]> : tensor<3xi64>,
        operand_layouts = [VECTOR, MATRIX, VECTOR, VECTOR],
        result_layouts = [MATRIX, VECTOR, dense<> : tensor<0xindex>],
        output_operand_aliases = [#stablehlo.output_operand_alias<output_tuple_indices = [0],
          operand_index = 1, operand_tuple_indices = []>]
      } : (tensor<1xi64>, tensor<2x2xf32>, tensor<0xi64>, tensor<2xi64>)
        -> (tensor<2x2xf32>, tensor<?xi32>, tensor<i32>)
      return %lu#0 : tensor<2x2xf32>
    }"""
    program = program.replace("VECTOR", "dense<0> : tensor<1xindex>")
    program = program.replace("MATRIX", "dense<[0, 1]> : tensor<2xindex>")
    matrix = jax.device_put(np.float32([[4, 2], [1, 3]]))
    jax.lax.linalg.lu(matrix)  # JAX loads LAPACK when it first needs it.
    executable = matrix.device.client.compile_and_load(program, [matrix.device])
    np.testing.assert_array_equal(executable.execute([matrix])[0], [[4, 2], [0.25, 2.5]])
