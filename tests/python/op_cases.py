"""A small case or more for each op, with results from NumPy or worked out from the spec."""

from dataclasses import dataclass

import ml_dtypes
import numpy as np
import scipy.linalg
import scipy.special

_NAMES = {"bool": "i1", "bfloat16": "bf16", "complex64": "complex<f32>"}
_NAMES["float4_e2m1fn"] = "f4E2M1FN"
_NAMES["float6_e2m3fn"] = "f6E2M3FN"


def type_of(array):
    name = array.dtype.name
    element = _NAMES.get(name) or name.replace("float", "f").replace("int", "i")
    return "tensor<" + "".join(f"{size}x" for size in array.shape) + element + ">"


def types_of(arrays):
    return ", ".join(map(type_of, arrays))


@dataclass
class Case:
    """The body sees %a0, %a1... and gives %r#0, %r#1..."""

    name: str
    body: str
    inputs: list
    expected: list
    functions: str = ""

    def text(self):
        arguments = ", ".join(f"%a{i}: {type_of(x)}" for i, x in enumerate(self.inputs))
        results = ", ".join(f"%r#{i}" for i in range(len(self.expected)))
        types = types_of(self.expected)
        return (
            f"func.func @main({arguments}) -> ({types}) {{\n{self.body}\n"
            f"return {results} : {types}\n}}\n{self.functions}"
        )


CASES = []


def listed(arrays):
    return [np.asarray(x) for x in (arrays if isinstance(arrays, list) else [arrays])]


def program(name, body, inputs, expected, functions=""):
    CASES.append(Case(name, body, listed(inputs), listed(expected), functions))


def single_op(name, inputs, expected, attributes="", regions="", constants=(), functions=""):
    """One op in generic form. Its operands are the inputs, and then the constants."""
    inputs, expected = listed(inputs), listed(expected)
    lines = [
        f"%c{i} = stablehlo.constant dense<{x.tolist()}> : {type_of(x)}"
        for i, x in enumerate(constants)
    ]
    operands = [f"%a{i}" for i in range(len(inputs))] + [f"%c{i}" for i in range(len(constants))]
    lines.append(
        f'%r:{len(expected)} = "{name if "." in name else "stablehlo." + name}"'
        f"({', '.join(operands)}) {f'({regions})' if regions else ''} {{{attributes}}}"
        f" : ({types_of([*inputs, *constants])}) -> ({types_of(expected)})"
    )
    return Case(name, "\n".join(lines), inputs, expected, functions)


def op(*arguments, **options):
    CASES.append(single_op(*arguments, **options))


def region(body, element="f32", result=None):
    """Over two scalars, %x and %y. The body defines %z."""
    t = f"tensor<{element}>"
    return f"{{^bb0(%x: {t}, %y: {t}):\n{body}\nstablehlo.return %z : tensor<{result or element}>}}"


def applies(name, element="f32"):
    return region(f"%z = stablehlo.{name} %x, %y : tensor<{element}>", element)


def compares(direction):
    signature = "(tensor<f32>, tensor<f32>) -> tensor<i1>"
    return region(f"%z = stablehlo.compare {direction}, %x, %y : {signature}", result="i1")


def ints(**lists):
    return ", ".join(
        f"{name} = array<i64{': ' if values else ''}{', '.join(map(str, values))}>"
        for name, values in lists.items()
    )


f32, i32, i64 = np.float32, np.int32, np.int64
X = f32([[0.5, -1.5, 2.5], [4.0, -0.25, 3.0]])
P = np.abs(X)
Y = f32([[2.0, 3.0, -1.0], [0.5, 4.0, 3.0]])
N = i32([[5, -7, 12], [0, 1, -128]])
M = i32([[1, 2, 3], [4, 5, 31]])
Z = (X + 1j * Y).astype(np.complex64)
GRID = np.arange(24, dtype=f32).reshape(2, 3, 4)
ZERO = f32(0)

# Elementwise ops.
for name, function, *operands in [
    ("abs", np.abs, X),
    ("add", np.add, X, Y),
    ("and", np.bitwise_and, N, M),
    ("atan2", np.arctan2, X, Y),
    ("cbrt", np.cbrt, X),
    ("ceil", np.ceil, X),
    ("clamp", lambda low, x, high: np.clip(x, low, high), ZERO, X, P / 2),
    ("complex", lambda *_: Z, X, Y),
    ("convert", lambda x: x.astype(i32), X),
    ("cosine", np.cos, X),
    ("count_leading_zeros", lambda _: i32([[29, 0, 28], [32, 31, 0]]), N),
    ("divide", np.divide, X, Y),
    ("exponential", np.exp, X),
    ("exponential_minus_one", np.expm1, X),
    ("floor", np.floor, X),
    ("imag", np.imag, Z),
    ("is_finite", np.isfinite, f32([1, np.inf, np.nan])),
    ("log", np.log, P),
    ("log_plus_one", np.log1p, P),
    ("logistic", scipy.special.expit, X),
    ("maximum", np.maximum, X, Y),
    ("minimum", np.minimum, X, Y),
    ("multiply", np.multiply, X, Y),
    ("negate", np.negative, X),
    ("not", np.invert, N),
    ("optimization_barrier", lambda *both: list(both), X, N),
    ("or", np.bitwise_or, N, M),
    ("popcnt", lambda _: i32([[2, 30, 2], [0, 1, 25]]), N),
    ("power", np.power, P, Y),
    ("real", np.real, Z),
    ("remainder", np.fmod, N, M),
    ("round_nearest_afz", lambda x: np.copysign(np.floor(P + 0.5), x), X),
    ("round_nearest_even", np.rint, X),
    ("rsqrt", lambda x: 1 / np.sqrt(x), P),
    ("select", np.where, X > 0, X, Y),
    ("select", np.where, np.False_, X, Y),
    ("shift_left", np.left_shift, N, M),
    ("shift_right_arithmetic", np.right_shift, N, M),
    ("shift_right_logical", lambda a, b: (a.view(np.uint32) >> b).astype(i32), N, M),
    ("sign", np.sign, X),
    ("sine", np.sin, X),
    ("sqrt", np.sqrt, P),
    ("subtract", np.subtract, X, Y),
    ("tan", np.tan, X),
    ("tanh", np.tanh, X),
    ("xor", np.bitwise_xor, N, M),
    ("chlo.acosh", np.arccosh, P + 1),
    ("chlo.broadcast_add", np.add, X[:, :1], Y[0]),
    ("chlo.broadcast_next_after", np.nextafter, X, ZERO),
    ("chlo.broadcast_select", np.where, X[0] > 0, X, ZERO),
    ("chlo.erf", scipy.special.erf, X),
]:
    op(name, operands, function(*operands))

for direction, expected in dict(
    EQ=X == Y, NE=X != Y, LT=X < Y, LE=X <= Y, GT=X > Y, GE=X >= Y
).items():
    op(
        "compare",
        [X, Y],
        expected,
        f"comparison_direction = #stablehlo<comparison_direction {direction}>",
    )
for ascending in [
    f32([-np.nan, -np.inf, -1, -0.0, 0.0, 2, np.inf, np.nan]),
    f32([-6, -0.5, -0.0, 0.0, 3]).astype(ml_dtypes.float4_e2m1fn),
    f32([-7.5, -0.125, -0.0, 0.0, 3]).astype(ml_dtypes.float6_e2m3fn),
]:
    op(
        "compare",
        list(np.meshgrid(ascending, ascending, indexing="ij")),
        np.triu(np.ones((len(ascending),) * 2, bool), 1),
        "comparison_direction = #stablehlo<comparison_direction LT>,"
        "compare_type = #stablehlo<comparison_type TOTALORDER>",
    )
op("bitcast_convert", X, X.view(i32))
op("bitcast_convert", N, N.view(np.int8).reshape(2, 3, 4))
op("bitcast_convert", N.view(np.int8).reshape(2, 3, 4), N)
op("bitcast_convert", np.uint8([0x21, 0xF7]), np.array([[1, 2], [7, -1]], ml_dtypes.int4))
op("bitcast_convert", np.uint8(0x83), np.array([1, 1, 0, 0, 0, 0, 0, 1], bool))
op(
    "reduce_precision",
    f32([1.3, 7e4]),
    f32([1.25, np.inf]),
    "exponent_bits = 5 : i32, mantissa_bits = 2 : i32",
)
op("chlo.broadcast_multiply", [X, Y[:, 0]], X * Y[:, :1], ints(broadcast_dimensions=[0]))
op(
    "chlo.broadcast_compare",
    [X, ZERO],
    X > 0,
    "comparison_direction = #chlo<comparison_direction GT>",
)
op("chlo.constant_like", X, np.full_like(X, 2.5), "value = 2.5 : f32")

# Constants.
for value in [
    N,
    X.astype(ml_dtypes.bfloat16),
    np.array([-8, 7, 3], ml_dtypes.int4),
    np.array([True, False, False]),
    np.arange(131) % 3 == 0,
    np.ones(3, bool),
    np.ones(20, bool),
    np.zeros(20, bool),
    np.arange(200, dtype=f32),
    np.zeros((0, 3), f32),
]:
    literal = str(value.tolist()).lower() if value.size else ""
    op("constant", [], value, f"value = dense<{literal}> : {type_of(value)}")
op(
    "constant",
    [],
    np.full(2, 1 - 2j, np.complex64),
    "value = dense<(1.0, -2.0)> : tensor<2xcomplex<f32>>",
)
op("iota", [], f32([[0, 0, 0], [1, 1, 1]]), "iota_dimension = 0")
op("dynamic_iota", [], i32([[0, 1, 2]] * 2), "iota_dimension = 1", constants=[i64([2, 3])])

# Rearrangements.
SPREAD = np.broadcast_to(X.T[:, None], (3, 4, 2))
PADDED = f32([[0, 0, 0, 0], [0, -1.5, 0, 2.5], [0, -0.25, 0, 3]])
op("broadcast", X, np.stack([X, X]), ints(broadcast_sizes=[2]))
op("broadcast_in_dim", X, SPREAD, ints(broadcast_dimensions=[2, 0]))
op(
    "dynamic_broadcast_in_dim",
    X,
    SPREAD,
    ints(broadcast_dimensions=[2, 0]),
    constants=[i64([3, 4, 2])],
)
op("concatenate", [X, Y[:, :1]], np.hstack([X, Y[:, :1]]), "dimension = 1")
op("reshape", X, X.reshape(3, 2))
op("dynamic_reshape", X, X.reshape(3, 2), constants=[i64([3, 2])])
op("transpose", GRID, GRID.transpose(2, 0, 1), ints(permutation=[2, 0, 1]))
op("reverse", X, X[:, ::-1], ints(dimensions=[1]))
op("slice", X, X[1:, ::2], ints(start_indices=[1, 0], limit_indices=[2, 3], strides=[1, 2]))
op("real_dynamic_slice", X, X[1:, ::2], constants=[i64([1, 0]), i64([2, 3]), i64([1, 2])])
op(
    "pad",
    [X, ZERO],
    PADDED,
    ints(edge_padding_low=[1, -1], edge_padding_high=[0, 0], interior_padding=[0, 1]),
)
op("dynamic_pad", [X, ZERO], PADDED, constants=[i64([1, -1]), i64([0, 0]), i64([0, 1])])
op("dynamic_slice", [X, i32(-3), i32(9)], X[:1, 1:], ints(slice_sizes=[1, 2]))
op("dynamic_update_slice", [X, Y[:1, :2], i32(1), i32(2)], f32([X[0], [4, 2, 3]]))
op("get_dimension_size", X, i32(3), "dimension = 1")
op("set_dimension_size", X, X, "dimension = 1", constants=[i32(3)])
program(
    "dynamic_shapes",
    """%n = stablehlo.get_dimension_size %a0, dim = 1 : (tensor<2x3xf32>) -> tensor<i32>
    %twice = stablehlo.add %n, %n : tensor<i32>
    %shape = stablehlo.reshape %twice : (tensor<i32>) -> tensor<1xi32>
    %flat = stablehlo.dynamic_reshape %a0, %shape
        : (tensor<2x3xf32>, tensor<1xi32>) -> tensor<?xf32>
    %r = stablehlo.add %flat, %flat : (tensor<?xf32>, tensor<?xf32>) -> tensor<6xf32>""",
    X,
    2 * X.ravel(),
)

# Gathers and scatters. test_indexing.py has random dimension numbers.
ROWS = """dimension_numbers = #stablehlo.gather<offset_dims = [1], collapsed_slice_dims = [0],
    start_index_map = [0], index_vector_dim = 1>"""
INTO = """scatter_dimension_numbers = #stablehlo.scatter<inserted_window_dims = [0],
    scatter_dims_to_operand_dims = [0], index_vector_dim = 1>"""
op("gather", [X, i32([1, -1, 7])], X[[1, 0, 1]], f"{ROWS}, {ints(slice_sizes=[1, 3])}")
op("dynamic_gather", [X, i32([1, 0])], X[[1, 0], :2], ROWS, constants=[i64([1, 2])])
op(
    "torch_index_select",
    [GRID, i32([[2], [0]])],
    np.stack([GRID[0, 2:], GRID[1, :1]]),
    "dim = 1, batch_dims = 1",
)
op("scatter", [X[0], i32([2, 3, 2]), Y[0]], f32([0.5, -1.5, 3.5]), INTO, applies("add"))

# Reductions.
WINDOW = (
    ints(window_dimensions=[2], window_strides=[2])
    + ", padding = dense<[[1, 0]]> : tensor<1x2xi64>"
)
LINE = f32([-3, 5, 5, 1, 2])
op("reduce", [GRID, ZERO], GRID.sum((0, 2)), ints(dimensions=[2, 0]), applies("add"))
op(
    "reduce",
    [np.int8([100, 100]), np.int8(0)],
    i32(200),
    ints(dimensions=[0]),
    applies("add", "i32"),
)
op("reduce_window", [LINE, ZERO], f32([-3, 10, 3]), WINDOW, applies("add"))
op(
    "select_and_scatter",
    [LINE, Y[0], ZERO],
    f32([2, 3, 0, 0, -1]),
    WINDOW,
    f"{compares('GE')}, {applies('add')}",
)
op("map", [X, Y], X - Y, ints(dimensions=[0, 1]), applies("subtract"))
op("sort", X, -np.sort(-X), "", compares("GT"))
op("chlo.top_k", X, [f32([[2.5, 0.5], [4, 3]]), i32([[2, 0], [0, 2]])], "k = 2")
# The spec allows regrouping, but not reordering: this keeps the last element that is not zero.
LAST = region("""%0 = stablehlo.convert %y : (tensor<f32>) -> tensor<i1>
    %z = stablehlo.select %0, %y, %x : tensor<i1>, tensor<f32>""")
op("reduce", [f32([*range(1, 70), 0]), ZERO], f32(69), ints(dimensions=[0]), LAST)
op(
    "reduce_window",
    [f32([1, 2, 0]), ZERO],
    f32([2, 2, 0]),
    ints(window_dimensions=[3]) + ", padding = dense<[[0, 2]]> : tensor<1x2xi64>",
    LAST,
)

# Regions that are not elementwise: they branch, or read values from outside.
BRANCHING_MAX = region("""
    %less = stablehlo.compare LT, %x, %y : (tensor<f32>, tensor<f32>) -> tensor<i1>
    %z = "stablehlo.if"(%less) ({stablehlo.return %y : tensor<f32>},
        {stablehlo.return %x : tensor<f32>}) : (tensor<i1>) -> tensor<f32>""")
CLIPPED_MAX = region("""%0 = stablehlo.maximum %x, %y : tensor<f32>
    %z = stablehlo.maximum %0, %a1 : tensor<f32>""")
op("reduce", [X, f32(-9)], X.max(0), ints(dimensions=[0]), BRANCHING_MAX)
op("reduce", [X, ZERO], X.max(0).clip(0), ints(dimensions=[0]), CLIPPED_MAX)
op("reduce_window", [LINE, f32(-9)], f32([-3, 5, 2]), WINDOW, BRANCHING_MAX)
op("map", [X, Y], np.maximum(X, Y), ints(dimensions=[0, 1]), BRANCHING_MAX)
op("scatter", [X[0], i32([1, -1, 1]), Y[0]], f32([0.5, 2, 2.5]), INTO, BRANCHING_MAX)
program(
    "sort",
    """%r = "stablehlo.sort"(%a0) ({^bb0(%x: tensor<f32>, %y: tensor<f32>):
      %0 = stablehlo.multiply %x, %a1 : tensor<f32>
      %1 = stablehlo.multiply %y, %a1 : tensor<f32>
      %z = stablehlo.compare LT, %0, %1 : (tensor<f32>, tensor<f32>) -> tensor<i1>
      stablehlo.return %z : tensor<i1>}) : (tensor<2x3xf32>) -> tensor<2x3xf32>""",
    [X, f32(-1)],
    -np.sort(-X),
)
program(
    "sort",
    """%r = "stablehlo.sort"(%a0) ({^bb0(%x: tensor<i32>, %y: tensor<i32>):
      %0 = stablehlo.dynamic_slice %a1, %x, sizes = [1]
          : (tensor<5xf32>, tensor<i32>) -> tensor<1xf32>
      %1 = stablehlo.dynamic_slice %a1, %y, sizes = [1]
          : (tensor<5xf32>, tensor<i32>) -> tensor<1xf32>
      %2 = stablehlo.compare LT, %0, %1 : (tensor<1xf32>, tensor<1xf32>) -> tensor<1xi1>
      %z = stablehlo.reshape %2 : (tensor<1xi1>) -> tensor<i1>
      stablehlo.return %z : tensor<i1>}) {is_stable = true} : (tensor<5xi32>) -> tensor<5xi32>""",
    [i32([2, 1, 0, 4, 3]), LINE],
    i32([0, 3, 4, 2, 1]),
)

# Linear algebra.
SQUARE = f32([[4, 2], [2, 10]])
CONVOLUTION = """dimension_numbers = #stablehlo.conv<[b, f, 0]x[o, i, 0]->[0, b, f]>,
    window_reversal = array<i1: true>, feature_group_count = 1, batch_group_count = 1"""
SIGNALS = [LINE[None, None], Y[:1, None]]
CONVOLVED = np.convolve(LINE, Y[0], "same")[:, None, None]
op("dot", [X, Y.T], X @ Y.T)
op("dot", [X[0], Y[0]], X[0] @ Y[0])
op(
    "dot_general",
    [GRID, X],
    np.einsum("bij,bi->bj", GRID, X),
    """dot_dimension_numbers = #stablehlo.dot<lhs_batching_dimensions = [0],
   rhs_batching_dimensions = [0], lhs_contracting_dimensions = [1],
    rhs_contracting_dimensions = [1]>""",
)
op(
    "dot_general",
    [f32([1 + 2**-10]), f32([3])],
    f32(3),
    """dot_dimension_numbers = #stablehlo.dot<lhs_contracting_dimensions = [0],
   rhs_contracting_dimensions = [0]>,
    algorithm = #stablehlo.dot_algorithm<lhs_precision_type = bf16,
   rhs_precision_type = bf16, accumulation_type = f32, lhs_component_count = 1,
   rhs_component_count = 1, num_primitive_operations = 1, allow_imprecise_accumulation = false>""",
)
for config, *operands in [
    ("bij,bi->jb", GRID, X),
    ("...ij,ki", GRID, X),
    ("ii,jk->k", SQUARE, X),
    ("ijk->kj", GRID),
]:
    name = "einsum" if len(operands) == 2 else "unary_einsum"
    op(name, operands, np.einsum(config, *operands), f'einsum_config = "{config}"')
op("convolution", SIGNALS, CONVOLVED, CONVOLUTION + ", padding = dense<1> : tensor<1x2xi64>")
op("dynamic_conv", SIGNALS, CONVOLVED, CONVOLUTION, constants=[i64([[1, 1]])])
op(
    "fft",
    X,
    np.fft.rfft(X).astype(np.complex64),
    f"fft_type = #stablehlo<fft_type RFFT>, {ints(fft_length=[3])}",
)
op("cholesky", SQUARE, np.linalg.cholesky(SQUARE), "lower = true")
op(
    "triangular_solve",
    [SQUARE, X],
    scipy.linalg.solve_triangular(SQUARE, X, "T", lower=True),
    "left_side = true, lower = true, unit_diagonal = false,"
    "transpose_a = #stablehlo<transpose TRANSPOSE>",
)
RAGGED = """ragged_dot_dimension_numbers = #chlo.ragged_dot<lhs_batching_dimensions = [],
    rhs_batching_dimensions = [], lhs_contracting_dimensions = [1],
    rhs_contracting_dimensions = [{}],
    lhs_ragged_dimensions = [{}], rhs_group_dimensions = [{}]>"""
op(
    "chlo.ragged_dot",
    [X, GRID, i32([1, 1])],
    np.einsum("gi,gij->gj", X, GRID),
    RAGGED.format(1, 0, 0),
)
op(
    "chlo.ragged_dot",
    [X, Y.T, i32([1, 2])],
    np.stack([X[:, :1] @ Y.T[:1], X[:, 1:] @ Y.T[1:]]),
    RAGGED.format(0, 1, ""),
)

# Batch normalisation, with the gradient as the spec writes it.
FEATURES = "epsilon = 0.5 : f32, feature_index = 1"
MEAN, VARIANCE, SCALE, OFFSET = X.mean(0), X.var(0), Y[0], Y[1]
DEVIATION = np.sqrt(VARIANCE + 0.5)
NORMALISED = (X - MEAN) / DEVIATION * SCALE + OFFSET
RESIDUAL = 2 * Y - Y.sum(0) - (X - MEAN) * (Y * (X - MEAN)).sum(0) / (VARIANCE + 0.5)
op("batch_norm_inference", [X, SCALE, OFFSET, MEAN, VARIANCE], NORMALISED, FEATURES)
op("batch_norm_training", [X, SCALE, OFFSET], [NORMALISED, MEAN, VARIANCE], FEATURES)
op(
    "batch_norm_grad",
    [X, SCALE, MEAN, VARIANCE, Y],
    [SCALE / DEVIATION / 2 * RESIDUAL, (Y * (X - MEAN) / DEVIATION).sum(0), Y.sum(0)],
    FEATURES,
)

# The known answers of Random123, for a key and a counter of zero.
for algorithm, state, words in [
    ("THREE_FRY", [0, 0], [0x6B200159, 0x99BA4EFE]),
    ("PHILOX", [0, 0, 0], [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]),
]:
    op(
        "rng_bit_generator",
        np.uint64(state),
        [np.uint64([0, 1, *state[2:]]), np.uint32(words)],
        f"rng_algorithm = #stablehlo<rng_algorithm {algorithm}>",
    )
op(
    "rng",
    [i32(7), i32(8)],
    i32([7, 7]),
    "rng_distribution = #stablehlo<rng_distribution UNIFORM>",
    constants=[i64([2])],
)

# Control flow, calls, tuples and tokens.
T = "tensor<2x3xf32>"
NEGATE = f"""func.func private @negate(%x: {T}) -> {T} {{
    %y = stablehlo.negate %x : {T}
    return %y : {T}
}}"""
BRANCHES = f"({{stablehlo.return %a1 : {T}}}, {{stablehlo.return %a2 : {T}}})"
op("func.call", X, -X, "callee = @negate", functions=NEGATE)
op("composite", X, -X, 'name = "my.negate", decomposition = @negate', functions=NEGATE)
op("custom_call", X, scipy.special.erf(X), 'call_target_name = "mhlo.erf"')
for name, selector, expected in [
    ("if", np.True_, X),
    ("if", np.False_, Y),
    ("case", i32(0), X),
    ("case", i32(-1), Y),
]:
    body = f'%r = "stablehlo.{name}"(%a0) {BRANCHES} : ({type_of(selector)}) -> {T}'
    program(name, body, [selector, X, Y], expected)
program(
    "while",
    f"""%one = stablehlo.constant dense<1> : tensor<i32>
    %r:2 = stablehlo.while(%i = %one, %x = %a0) : tensor<i32>, {T}
    cond {{
      %more = stablehlo.compare LT, %i, %a2 : (tensor<i32>, tensor<i32>) -> tensor<i1>
      stablehlo.return %more : tensor<i1>
    }} do {{
      %j = stablehlo.add %i, %one : tensor<i32>
      %y = stablehlo.add %x, %a1 : {T}
      stablehlo.return %j, %y : tensor<i32>, {T}
    }}""",
    [X, Y, i32(4)],
    [i32(4), X + 3 * Y],
)
program(
    "chlo.scan",
    f"""%r:2 = chlo.scan(%a0) inits(%a1) dimension=1 attributes {{is_reverse = true}} {{
    ^bb0(%x: tensor<2xf32>, %total: tensor<2xf32>):
      %next = stablehlo.add %x, %total : tensor<2xf32>
      stablehlo.return %next, %next : tensor<2xf32>, tensor<2xf32>
    }} : ({T}, tensor<2xf32>) -> ({T}, tensor<2xf32>)""",
    [X, f32([0, 0])],
    [X[:, ::-1].cumsum(1)[:, ::-1], X.sum(1)],
)
INNER = f"tuple<!stablehlo.token, {T}>"
program(
    "tuple",
    f"""%first = stablehlo.create_token : !stablehlo.token
    %token = stablehlo.after_all %first, %first : !stablehlo.token
    %inner = stablehlo.tuple %token, %a0 : {INNER}
    %outer = stablehlo.tuple %inner, %a1 : tuple<{INNER}, {T}>
    %r = stablehlo.get_tuple_element %outer[1] : (tuple<{INNER}, {T}>) -> {T}""",
    [X, Y],
    Y,
)

# Quantized types. -0.25 is a tie, and the first type saturates at 5.
for element, expected in [
    ("i8<-128:13>:f32, 0.5:3", f32([[1, -3, 5], [5, -1, 5]])),
    ("u8:f32:0, {0.5:10, 1.0:0}", f32([[1, -3, 5], [8, 0, 6]])),
]:
    Q = f"tensor<2x3x!quant.uniform<{element}>>"
    program(
        "uniform_quantize",
        f"""%q = stablehlo.uniform_quantize %a0 : ({T}) -> {Q}
        %sum = stablehlo.add %q, %q : {Q}
        %r = stablehlo.uniform_dequantize %sum : ({Q}) -> {T}""",
        X,
        expected,
    )
NARROW, WIDE = "!quant.uniform<i8:f32, 0.25:3>", "!quant.uniform<i32:f32, 0.125:-7>"
program(
    "reduce",
    f"""%q = stablehlo.uniform_quantize %a0 : ({T}) -> tensor<2x3x{NARROW}>
    %zero = stablehlo.constant() {{value = dense<3> : tensor<i8>}} : () -> tensor<{NARROW}>
    %sums = "stablehlo.reduce"(%q, %zero) ({applies("add", WIDE)}) {{{ints(dimensions=[1])}}}
        : (tensor<2x3x{NARROW}>, tensor<{NARROW}>) -> tensor<2x{WIDE}>
    %r = stablehlo.uniform_dequantize %sums : (tensor<2x{WIDE}>) -> tensor<2xf32>""",
    X,
    X.sum(1),
)
COARSE = "!quant.uniform<i8:f32, 0.5:3>"
program(  # The same stored integers, read at two scales.
    "reduce",
    f"""%fine = stablehlo.uniform_quantize %a0 : ({T}) -> tensor<2x3x{NARROW}>
    %coarse = stablehlo.bitcast_convert %fine : (tensor<2x3x{NARROW}>) -> tensor<2x3x{COARSE}>
    %zero = stablehlo.constant() {{value = dense<3> : tensor<i8>}} : () -> tensor<{NARROW}>
    %nought = stablehlo.constant() {{value = dense<3> : tensor<i8>}} : () -> tensor<{COARSE}>
    %sums:2 = "stablehlo.reduce"(%fine, %coarse, %zero, %nought) ({{
      ^bb0(%x: tensor<{WIDE}>, %u: tensor<{WIDE}>, %y: tensor<{WIDE}>, %v: tensor<{WIDE}>):
        %z = stablehlo.add %x, %y : tensor<{WIDE}>
        %w = stablehlo.add %u, %v : tensor<{WIDE}>
        stablehlo.return %z, %w : tensor<{WIDE}>, tensor<{WIDE}>
      }}) {{{ints(dimensions=[1])}}}
        : (tensor<2x3x{NARROW}>, tensor<2x3x{COARSE}>, tensor<{NARROW}>, tensor<{COARSE}>)
        -> (tensor<2x{WIDE}>, tensor<2x{WIDE}>)
    %r = stablehlo.uniform_dequantize %sums#1 : (tensor<2x{WIDE}>) -> tensor<2xf32>""",
    X,
    2 * X.sum(1),
)
