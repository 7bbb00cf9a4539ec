"""Per-device work in forms that JAX's shard_map does not write, or writes only since 0.12."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from command import command, evaluate
from jax import lax
from jax._src import partition_spec
from jax._src.lax import parallel
from jax.sharding import PartitionSpec as P
from test_ops import forms_of
from test_recent_ops import HOST_IS_RECENT

X = np.arange(32, dtype=np.float32).reshape(4, 8)
WHOLE, ROW = "tensor<4x8xf32>", "tensor<1x8xf32>"
BY_ROWS = "{devices=[4,1]<=[4]}"
BY_HALVES = "{devices=[2,1,2]<=[4] last_tile_dim_replicate}"
DEVICES = np.arange(4, dtype=np.float32)[:, None]


def marked(result, operand, target, tensors, before, after):
    return f"""
      %{result}_ = stablehlo.custom_call @Sharding(%{operand}) {{mhlo.sharding = "{before}"}}
        : ({tensors[0]}) -> {tensors[0]}
      %{result} = stablehlo.custom_call @{target}(%{result}_) {{mhlo.sharding = "{after}"}}
        : ({tensors[0]}) -> {tensors[1]}
    """


def split(result, operand, tensors=(WHOLE, ROW), sharding=BY_ROWS):
    return marked(result, operand, "SPMDFullToShardShape", tensors, sharding, "{manual}")


def join(result, operand, tensors=(ROW, WHOLE), sharding=BY_ROWS):
    return marked(result, operand, "SPMDShardToFullShape", tensors, "{manual}", sharding)


def rotate(result, operand):
    return f"""%{result} = "stablehlo.collective_permute"(%{operand}) {{
      source_target_pairs = dense<[[0, 1], [1, 2], [2, 3], [3, 0]]> : tensor<4x2xi64>,
      channel_handle = #stablehlo.channel_handle<handle = 1, type = 1>}} : ({ROW}) -> {ROW}
    """


def own_number(result, tensor=ROW):
    return f"""%id = stablehlo.partition_id : tensor<ui32>
      %number = stablehlo.convert %id : (tensor<ui32>) -> tensor<f32>
      %{result} = stablehlo.broadcast_in_dim %number, dims = [] : (tensor<f32>) -> {tensor}
    """


def twice(result, operand, tensor, body):
    """A loop whose body makes %next from %state."""
    return f"""%zero = stablehlo.constant dense<0> : tensor<i32>
      %one = stablehlo.constant dense<1> : tensor<i32>
      %count, %{result} = stablehlo.while(%i = %zero, %state = %{operand}) : tensor<i32>, {tensor}
      cond {{
        %more = stablehlo.compare LE, %i, %one : (tensor<i32>, tensor<i32>) -> tensor<i1>
        stablehlo.return %more : tensor<i1>
      }} do {{
        {body}
        %j = stablehlo.add %i, %one : tensor<i32>
        stablehlo.return %j, %next : tensor<i32>, {tensor}
      }}
    """


def function(name, body, argument=ROW, result=ROW):
    """The body makes %y from %x."""
    return f"func.func @{name}(%x: {argument}) -> {result} {{ {body}\n return %y : {result} }}\n"


HALF, QUARTER = "tensor<2x8xf32>", "tensor<2x4xf32>"
WITHIN_HALVES = "{devices=[1,2,2]<=[2,2]T(1,0) last_tile_dims={manual}}"

REGIONS = {
    "in line": (split("a", "x") + rotate("b", "a") + join("y", "b"), "", np.roll(X, 1, 0)),
    "in a callee": (
        split("a", "x") + f"%b = call @any(%a) : ({ROW}) -> {ROW}" + join("y", "b"),
        function("any", rotate("y", "x")),
        np.roll(X, 1, 0),
    ),
    "begun and ended in callees": (
        f"""%a = call @begin(%x) : ({WHOLE}) -> {ROW}
        %b = stablehlo.negate %a : {ROW}
        %y = call @end(%b) : ({ROW}) -> {WHOLE}""",
        function("begin", split("y", "x"), argument=WHOLE)
        + function("end", rotate("a", "x") + join("y", "a"), result=WHOLE),
        -np.roll(X, 1, 0),
    ),
    "without operands": (own_number("a") + join("y", "a"), "", DEVICES.repeat(8, 1)),
    "without work": (split("a", "x") + join("y", "a"), "", X),
    "one after another": (
        split("a", "x")
        + rotate("b", "a")
        + join("c", "b")
        + f"%d = stablehlo.reverse %c, dims = [0] : {WHOLE}"
        + split("e", "d")
        + f"%f = stablehlo.multiply %e, %b : {ROW}"
        + join("y", "f"),
        "",
        np.roll(X, 1, 0)[::-1] * np.roll(X, 1, 0),
    ),
    "around a loop": (
        split("a", "x") + twice("b", "a", ROW, rotate("next", "state")) + join("y", "b"),
        "",
        np.roll(X, 2, 0),
    ),
    "within a loop": (
        twice("y", "x", WHOLE, split("a", "state") + rotate("b", "a") + join("next", "b")),
        "",
        np.roll(X, 2, 0),
    ),
    "around a loop that starts alike everywhere": (
        f"%a = stablehlo.constant dense<1.0> : {ROW}"
        + twice("b", "a", ROW, own_number("n") + f"%next = stablehlo.add %state, %n : {ROW}")
        + join("y", "b"),
        "",
        1 + 2 * DEVICES.repeat(8, 1),
    ),
    "within another": (
        split("a", "x", (WHOLE, HALF), BY_HALVES)
        + split("b", "a", (HALF, QUARTER), WITHIN_HALVES)
        + own_number("n", QUARTER)
        + f"%c = stablehlo.add %b, %n : {QUARTER}"
        + join("d", "c", (QUARTER, HALF), WITHIN_HALVES)
        + f"%e = stablehlo.reverse %d, dims = [0, 1] : {HALF}"
        + join("y", "e", (HALF, WHOLE), BY_HALVES),
        "",
        (X + np.kron([[0, 1], [2, 3]], np.ones((2, 4))))[[1, 0, 3, 2], ::-1],
    ),
}


def module(functions):
    return f"module attributes {{mhlo.num_partitions = 4 : i32}} {{\n{functions}}}"


@pytest.mark.parametrize("name", REGIONS)
def test_gspmd_region(name, tmp_path):
    body, callees, expected = REGIONS[name]
    program = module(function("main", body, WHOLE, WHOLE) + callees)
    np.testing.assert_array_equal(evaluate(tmp_path, program, [X], [X.dtype])[0], expected)


def test_a_manual_argument_is_refused(tmp_path):
    main = function("main", f"%y = stablehlo.negate %x : {WHOLE}", WHOLE, WHOLE)
    program = module(main.replace(f"{WHOLE})", f'{WHOLE} {{mhlo.sharding = "{{manual}}"}})'))
    np.save(tmp_path / "x.npy", X)
    result = command("run", "-", tmp_path / "x.npy", stdin=program)
    assert "cannot have a manual sharding" in result.stderr


def test_a_manual_sub_axis(tmp_path):
    """Of the four devices along x, pairs share a half."""
    body = f"""%y = sdy.manual_computation(%x) in_shardings=[<@mesh, [{{"x"}}, {{}}]>]
        out_shardings=[<@mesh, [{{"x":(1)2}}, {{}}]>] manual_axes={{"x":(1)2}} (%half: {HALF}) {{
      %flipped = stablehlo.reverse %half, dims = [0] : {HALF}
      sdy.return %flipped : {HALF}
    }} : ({WHOLE}) -> {WHOLE}"""
    program = module('sdy.mesh @mesh = <["x"=4]>\n' + function("main", body, WHOLE, WHOLE))
    np.testing.assert_array_equal(evaluate(tmp_path, program, [X], [X.dtype])[0], X[[1, 0, 3, 2]])


def test_a_quantized_all_reduce_adds_what_the_integers_stand_for(tmp_path):
    element = "!quant.uniform<i8:f32, 0.5:-20>"
    row, scalar = f"tensor<1x8x{element}>", f"tensor<{element}>"
    body = f"""%b = stablehlo.uniform_quantize %a : ({ROW}) -> {row}
      %c = "stablehlo.all_reduce"(%b) ({{
        ^bb0(%p: {scalar}, %q: {scalar}):
          %sum = stablehlo.add %p, %q : {scalar}
          stablehlo.return %sum : {scalar}
      }}) {{replica_groups = dense<[[0, 1], [2, 3]]> : tensor<2x2xi64>, use_global_device_ids,
        channel_handle = #stablehlo.channel_handle<handle = 1, type = 1>}} : ({row}) -> {row}
      %d = stablehlo.uniform_dequantize %c : ({row}) -> {ROW}"""
    program = module(function("main", split("a", "x") + body + join("y", "d"), WHOLE, WHOLE))
    expected = X + X[[1, 0, 3, 2]]
    np.testing.assert_array_equal(evaluate(tmp_path, program, [X], [X.dtype])[0], expected)


@pytest.mark.parametrize(
    ("groups", "roots"),
    [
        ([[0, 1, 2, 3]], None),
        ([[2, 0], [1, 3]], None),
        ([[1, 0]], None),
        ([[2, 0], [1, 3]], [1, 0]),
        ([[1, 0, 2]], [2, 1]),
    ],
)
@pytest.mark.parametrize(("op", "reference"), [("add", np.sum), ("maximum", np.max)])
def test_collective_reduce_gives_its_totals_to_the_roots(groups, roots, op, reference, tmp_path):
    scalar, table = "tensor<f32>", f"tensor<{len(groups)}x{len(groups[0])}xi64>"
    operand, type_, flag = (", %roots", ", tensor<2xi32>", ", has_dynamic_root")
    if roots is None:
        operand, type_, flag, roots = "", "", "", [0, 0]
    body = f"""%b = stablehlo.multiply %a, %a : {ROW}
      %roots = stablehlo.constant dense<{roots}> : tensor<2xi32>
      %c:2 = "stablehlo.collective_reduce"(%a, %b{operand}) ({{
        ^bb0(%p: {scalar}, %q: {scalar}):
          %total = stablehlo.{op} %p, %q : {scalar}
          stablehlo.return %total : {scalar}
      }}) {{replica_groups = dense<{groups}> : {table}{flag},
        channel_handle = #stablehlo.channel_handle<handle = 1, type = 1>}}
        : ({ROW}, {ROW}{type_}) -> ({ROW}, {ROW})
      %d = stablehlo.add %c#0, %c#1 : {ROW}"""
    program = module(function("main", split("a", "x") + body + join("y", "d"), WHOLE, WHOLE))
    expected = np.zeros_like(X)
    for group in groups:
        for root, values in zip(roots, [X, X * X], strict=True):
            expected[group[root]] += reference(values[group], axis=0)
    forms = forms_of(program, turn=4) if HOST_IS_RECENT else [("as written", program)]
    for form, each in forms:
        np.testing.assert_array_equal(evaluate(tmp_path, each, [X], [X.dtype])[0], expected, form)


def explicit_mesh():
    return jax.make_mesh((4,), ("a",), (jax.sharding.AxisType.Explicit,), devices=jax.devices()[:4])


@pytest.mark.skipif(not hasattr(parallel, "ppermute_start"), reason="this JAX lacks them")
@pytest.mark.parametrize(
    ("start", "spec", "expected"),
    [
        (lambda x: parallel.psum_start(x, "a"), P(), X.sum(0, keepdims=True)),
        (lambda x: parallel.all_gather_start(x, "a", tiled=True), P(None, "a"), np.tile(X, 4)),
        (
            lambda x: parallel.psum_scatter_start(x, "a", scatter_dimension=1, tiled=True),
            P(None, "a"),
            X.sum(0, keepdims=True),
        ),
        (lambda x: parallel.all_to_all_start(x, "a", 1, 0, tiled=True), P(None, "a"), X),
        (
            lambda x: parallel.ppermute_start(x, "a", [(0, 1), (1, 2), (2, 3), (3, 0)]),
            P("a"),
            np.roll(X, 1, 0),
        ),
    ],
    ids=["psum", "all_gather", "psum_scatter", "all_to_all", "ppermute"],
)
def test_asynchronous_collectives(start, spec, expected):
    with jax.set_mesh(explicit_mesh()):
        run = jax.jit(jax.shard_map(lambda x: start(x).done(), out_specs=spec))
        np.testing.assert_array_equal(run(jax.device_put(X, P("a"))), expected)


@pytest.mark.skipif(not hasattr(partition_spec, "UnreducedKind"), reason="this JAX has only sums")
@pytest.mark.parametrize("kind", ["max", "min"])
def test_unreduced_extrema(kind):
    values = -1 - X if kind == "max" else 1 + X
    spec = P(unreduced={"a"}, unreduced_kind=partition_spec.UnreducedKind[kind])
    expected = getattr(values, kind)(0)
    with jax.set_mesh(explicit_mesh()):
        x = jax.device_put(values, P("a"))
        reduce = getattr(lax, f"reduce_{kind}")
        whole = jax.jit(lambda x: reduce(x, (0,), out_sharding=spec))(x)
        rows = jax.jit(jax.shard_map(lambda x: jnp.squeeze(x), out_specs=spec, check_vma=False))(x)
        for parts in (whole, rows):
            np.testing.assert_array_equal(jax.reshard(parts, P()), expected)
