"""What JAX leaves to XLA's partitioner."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from nybble._jax_private.patching import wrap_rule


def ignore_custom_partitioning(platform: str) -> None:
    """A sharded program runs on whole arrays, so the function needs no partitioning."""
    from jax._src import core, custom_partitioning
    from jax._src.interpreters import mlir

    lower_fun, as_function = mlir.lower_fun, core.jaxpr_as_fun

    @wrap_rule(custom_partitioning.custom_partitioning_p, platform)
    def lower(_rule: Any, ctx: Any, *operands: Any, call: Any, **_: Any) -> Any:
        return lower_fun(as_function(call), multiple_results=True)(ctx, *operands)


def inspect_shardings(platform: str) -> None:
    """Within a program an array is whole, so it has no sharding but that of its type."""
    from jax._src import debugging

    @wrap_rule(debugging.inspect_sharding_p, platform)
    def lower(rule: Callable[..., Any], ctx: Any, operand: Any, *, callback: Any) -> Any:
        context = ctx.module_context.axis_context
        mesh = getattr(context, "mesh", None)
        if mesh is None:
            devices = np.array(context.device_assignment)
            if devices.size == 1:
                return rule(ctx, operand, callback=callback)
            axes = getattr(getattr(context, "abstract_mesh", None), "shape", None) or {
                "devices": -1
            }
            mesh = jax.sharding.Mesh(devices.reshape(*axes.values()), tuple(axes))
        spec = getattr(getattr(ctx.avals_in[0], "sharding", None), "spec", ())
        callback(jax.sharding.NamedSharding(mesh, jax.sharding.PartitionSpec(*spec)))
        return []
