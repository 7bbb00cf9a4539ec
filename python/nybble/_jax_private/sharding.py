"""What JAX leaves to XLA's partitioner, and ours asks for through `sharding_callback`."""

from typing import Any

import jax
import numpy as np

from nybble import sharding_callback
from nybble._jax_private.calls import Call
from nybble._jax_private.patching import Feature
from nybble._jax_private.rules import operands_of, wrap_rule


def _devices_of(ctx: Any) -> list[Any]:
    """Those of a `jit`. Empty within `shard_map`."""
    return list(getattr(ctx.module_context.axis_context, "device_assignment", None) or ())


def _call_back(
    ctx: Any, target: str, handler: sharding_callback.Handler, operands: Any, types: Any
) -> Any:
    from jax._src.lib.mlir import ir
    from jax._src.lib.mlir.dialects import hlo

    ctx.module_context.add_keepalive(handler)
    return hlo.CustomCallOp(
        types,
        operands,
        call_target_name=ir.StringAttr.get(target),
        backend_config=ir.StringAttr.get(sharding_callback.register(handler)),
        has_side_effect=ir.BoolAttr.get(not types),
    )


def _copy_rule(theirs: Any, ours: Any) -> None:
    from jax._src.lib.mlir import ir
    from jax._src.lib.mlir.dialects import sdy

    rule = sdy.OpShardingRuleAttr(theirs)
    ours["nybble.factor_sizes"] = ir.DenseI64ArrayAttr.get(list(rule.factor_sizes))
    ours["nybble.factors"] = ir.ArrayAttr.get(
        [
            ir.ArrayAttr.get(
                [
                    ir.DenseI64ArrayAttr.get(list(sdy.DimMappingAttr(axis).factor_indices))
                    for axis in sdy.TensorMappingAttr(array).dim_mappings
                ]
            )
            for array in (*rule.operand_mappings, *rule.result_mappings)
        ]
    )


def _partitioner(ctx: Any, key: bytes) -> sharding_callback.Handler:
    """Has JAX answer as it would answer XLA."""
    from jax._src.custom_partitioning import _custom_partitioning_partition
    from jax._src.lib import xla_client as xc

    inputs = [xc.Shape.array_shape(np.dtype(x.dtype), x.shape) for x in ctx.avals_in]
    outputs = [xc.Shape.array_shape(np.dtype(x.dtype), x.shape) for x in ctx.avals_out]

    def partition(texts: list[str]) -> bytes:
        offered = [xc.HloSharding.from_string(text) for text in texts]
        shape, sharding = outputs[0], offered[-1]
        if len(outputs) > 1:
            shape = xc.Shape.tuple_shape(outputs)
            sharding = xc.HloSharding.tuple_sharding(shape, offered[len(inputs) :])
        module, operands, result = _custom_partitioning_partition(
            inputs, offered[: len(inputs)], shape, sharding, key
        )
        chosen = [*operands, *(result.tuple_elements() if len(outputs) > 1 else [result])]
        return "".join(f"{each}\n" for each in chosen).encode() + bytes(module)

    return partition


def partition_custom_functions(feature: Feature) -> None:
    """Within one process arrays are whole, so the function itself runs there."""
    from jax._src import core, custom_partitioning
    from jax._src.interpreters import mlir

    lower_fun, as_function = mlir.lower_fun, core.jaxpr_as_fun

    @wrap_rule(feature, custom_partitioning.custom_partitioning_p)
    def lower(lowering: Call, ctx: Any, *, call: Any) -> Any:
        operands = operands_of(lowering, ctx)
        rule = lower_fun(as_function(call), multiple_results=True)
        if len({device.process_index for device in _devices_of(ctx)}) < 2:
            return lowering.run(rule, ctx, *operands)

        wholes = lowering.prepare(rule, ctx, *operands)
        theirs = lowering.prepare(lowering.attempt)[0].owner
        handler = _partitioner(ctx, theirs.attributes["backend_config"].value.encode())
        types = [result.type for result in theirs.results]
        ours = _call_back(ctx, "nybble.custom_partitioning", handler, [*operands, *wholes], types)
        if "sdy.sharding_rule" in theirs.attributes:
            _copy_rule(theirs.attributes["sdy.sharding_rule"], ours.attributes)
        theirs.erase()
        return list(ours.results)


def _sharding_from_text(text: str, mesh: Any, devices: list[Any]) -> Any:
    from jax._src.lib import xla_client as xc
    from jax._src.sharding_impls import GSPMDSharding, parse_flatten_op_sharding

    sharding = xc.HloSharding.from_string(text)
    if mesh.empty:
        return GSPMDSharding(devices, sharding)
    spec = parse_flatten_op_sharding(sharding, mesh)[0]
    # Earlier releases give a parsed form.
    return jax.sharding.NamedSharding(mesh, getattr(spec, "get_partition_spec", lambda: spec)())


def inspect_shardings(feature: Feature) -> None:
    from jax._src import debugging
    from jax._src.mesh import thread_resources

    @wrap_rule(feature, debugging.inspect_sharding_p)
    def lower(call: Call, ctx: Any, value: Any, *, callback: Any) -> Any:
        context, devices = ctx.module_context.axis_context, _devices_of(ctx)
        if mesh := getattr(context, "mesh", None):
            # Within `shard_map`, an array has no sharding but that of its type.
            spec = getattr(getattr(ctx.avals_in[0], "sharding", None), "spec", ())
            sharding = jax.sharding.NamedSharding(mesh, jax.sharding.PartitionSpec(*spec))
            call.run(lambda: callback(sharding))
            return []
        if len(devices) <= 1:
            return call.proceed()
        mesh = thread_resources.env.physical_mesh
        if axes := getattr(getattr(context, "abstract_mesh", None), "shape", None):
            mesh = jax.sharding.Mesh(np.reshape(devices, (*axes.values(),)), tuple(axes))

        def inspect(texts: list[str]) -> bytes:
            callback(_sharding_from_text(texts[0], mesh, devices))
            return b""

        _call_back(ctx, "nybble.inspect_sharding", inspect, [value], [])
        return []
