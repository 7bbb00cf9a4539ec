"""What would reach the plugin with wrong values, or needless work, built in."""

import functools
from typing import Any

import jax
import numpy as np

from nybble._jax_private.calls import Call
from nybble._jax_private.patching import Feature
from nybble._jax_private.rules import operands_of, wrap_rule

# What a bool computes otherwise than a signed bit, or cannot compute. Others are built on these.
_SIGNED_ARITHMETIC = frozenset(
    {"convert_element_type", "dot_general", "conv_general_dilated", "top_k", "clamp"}
    | {"abs", "add", "div", "max", "min", "neg", "rem", "sign", "sub"}
    | {"ge", "gt", "le", "le_to", "lt", "lt_to"}
    | {f"{fold}_{op}" for fold in ("reduce", "reduce_window") for op in ("max", "min", "sum")}
    | {f"scatter-{op}" for op in ("add", "max", "min", "sub")}
)


def _as_composite(module_context: Any, op: Any) -> Any:
    """Inserts a composite of the same name, which other compilers take for the op itself.

    It is mapped over scalars, because JAX cannot refine the symbolic shapes of a composite.
    """
    from jax._src.lib.mlir import ir
    from jax._src.lib.mlir.dialects import func, hlo

    tensor = op.result.type
    scalar = ir.RankedTensorType.get([], tensor.element_type)
    signature = [scalar] * len(op.operands), [scalar]
    body: Any = func.FuncOp(op.name, signature, ip=module_context.ip)
    body.attributes["sym_visibility"] = ir.StringAttr.get("private")
    symbol = ir.StringAttr(module_context.symbol_table.insert(body)).value
    names = {"name": ir.StringAttr.get(op.name), "decomposition": ir.FlatSymbolRefAttr.get(symbol)}
    with ir.InsertionPoint(body.add_entry_block()):
        func.ReturnOp(ir.Operation.create(op.name, [scalar], list(body.arguments)).results)
    axes = ir.DenseI64ArrayAttr.get(list(range(tensor.rank)))
    mapped = hlo.MapOp(tensor, list(op.operands), axes, ip=ir.InsertionPoint(op))
    block = mapped.computation.blocks.append(*signature[0])
    with ir.InsertionPoint(block):
        whole = ir.Operation.create("stablehlo.composite", [scalar], list(block.arguments), names)
        hlo.ReturnOp(whole.results)
    return mapped.result


def keep_zeta_whole(feature: Feature) -> None:
    """jaxlib would expand these into a series that is wrong below about -10."""
    from jax._src.lax import special

    def lower(name: str, call: Call, ctx: Any) -> Any:
        (result,) = call.attempt()
        op = result.owner.operation
        while op.name != name:  # A sharding may have been put on the result.
            op = op.operands[0].owner.operation
        whole = _as_composite(ctx.module_context, op)
        results = [whole if result == op.result else result]
        op.result.replace_all_uses_with(whole)
        op.erase()
        return results

    for primitive in (special.polygamma_p, special.zeta_p):
        wrap_rule(feature, primitive)(functools.partial(lower, f"chlo.{primitive.name}"))


def vectorise_special_functions(feature: Feature) -> None:
    from jax._src.interpreters import mlir
    from jax._src.lax import special
    from jax._src.lib.mlir.dialects import chlo

    # Under the name cpu, these would call a library for each element.
    rules = mlir._platform_specific_lowerings[feature.platform]
    for primitive in rules.keys() & {special.lgamma_p, special.digamma_p}:
        feature.put(rules, primitive, mlir._lowerings[primitive])

    def lower(make_op: Any, call: Call, ctx: Any) -> Any:
        op = make_op(*operands_of(call, ctx)).operation
        whole = _as_composite(ctx.module_context, op)
        op.erase()
        return [whole]

    # Normal random numbers and the exact GELU take these, whose expansions compute every branch.
    for primitive, make_op in ((special.erf_inv_p, chlo.ErfInvOp), (special.erfc_p, chlo.ErfcOp)):
        wrap_rule(feature, primitive)(functools.partial(lower, make_op))


def give_int1_its_sign(feature: Feature) -> None:
    """JAX writes int1 as StableHLO's bool, in which -1 counts as 1. So it computes in int8."""
    from jax._src import dtypes
    from jax._src.interpreters import mlir
    from jax._src.lax import lax
    from jax._src.lib.mlir.dialects import hlo

    int1, int8 = np.dtype(dtypes.int1), np.dtype(np.int8)

    def is_bit(aval: Any) -> bool:
        return bool(getattr(aval, "dtype", None) == int1)

    def wide(aval: Any) -> Any:
        return aval.update(dtype=int8) if is_bit(aval) else aval

    def widen(bits: Any, aval: Any) -> Any:
        byte_type = mlir.ir.RankedTensorType.get(bits.type.shape, mlir.dtype_to_ir_type(int8))
        return hlo.negate(hlo.convert(byte_type, bits)) if is_bit(aval) else bits

    def narrow(ctx: Any, numbers: Any, aval: Any) -> Any:
        if not is_bit(aval):
            return numbers
        low_bits = hlo.and_(numbers, mlir.full_like_aval(ctx, 1, wide(aval)))
        bit_type = mlir.ir.RankedTensorType.get(numbers.type.shape, mlir.dtype_to_ir_type(int1))
        return hlo.convert(bit_type, low_bits)

    @feature.wrap(mlir, "lower_per_platform")
    def lower(call: Call, ctx: Any) -> Any:
        if (
            feature.platform not in ctx.module_context.platforms
            or getattr(ctx.primitive, "name", None) not in _SIGNED_ARITHMETIC
            or not any(map(is_bit, [*ctx.avals_in, *ctx.avals_out]))
        ):
            return call.proceed()
        operands = operands_of(call, ctx)
        options = {
            name: int8 if isinstance(value, np.dtype) and value == int1 else value
            for name, value in call.kwargs.items()
        }
        if "update_jaxpr" in options:
            combine = getattr(lax, ctx.primitive.name.removeprefix("scatter-"))
            options["update_jaxpr"], _ = lax._reduction_jaxpr(combine, jax.typeof(np.int8(0)))
        results = call.original(
            ctx.replace(avals_in=[*map(wide, ctx.avals_in)], avals_out=[*map(wide, ctx.avals_out)]),
            *call.args[1 : -len(operands)],
            *map(widen, operands, ctx.avals_in),
            **options,
        )
        return [narrow(ctx, *pair) for pair in zip(results, ctx.avals_out, strict=True)]
