"""What JAX leaves to XLA's partitioner."""

from typing import Any

import jax
import numpy as np

from nybble._jax_private.calls import Call
from nybble._jax_private.patching import Feature
from nybble._jax_private.rules import operands_of, wrap_rule


def ignore_custom_partitioning(feature: Feature) -> None:
    """A sharded program runs on whole arrays, so the function needs no partitioning."""
    from jax._src import core, custom_partitioning
    from jax._src.interpreters import mlir

    lower_fun, as_function = mlir.lower_fun, core.jaxpr_as_fun

    @wrap_rule(feature, custom_partitioning.custom_partitioning_p)
    def lower(lowering: Call, ctx: Any, *, call: Any) -> Any:
        rule = lower_fun(as_function(call), multiple_results=True)
        return lowering.run(rule, ctx, *operands_of(lowering, ctx))


def inspect_shardings(feature: Feature) -> None:
    """Within a program an array is whole, so it has no sharding but that of its type."""
    from jax._src import debugging

    @wrap_rule(feature, debugging.inspect_sharding_p)
    def lower(call: Call, ctx: Any, *, callback: Any) -> Any:
        context = ctx.module_context.axis_context
        mesh = getattr(context, "mesh", None)
        if mesh is None:
            devices = np.array(context.device_assignment)
            if devices.size == 1:
                return call.proceed()
            axes = getattr(getattr(context, "abstract_mesh", None), "shape", None)
            axes = axes or {"devices": -1}
            mesh = jax.sharding.Mesh(devices.reshape(*axes.values()), tuple(axes))
        spec = getattr(getattr(ctx.avals_in[0], "sharding", None), "spec", ())
        sharding = jax.sharding.NamedSharding(mesh, jax.sharding.PartitionSpec(*spec))
        call.run(lambda: callback(sharding))
        return []
