"""Calls from a program back into Python."""

from typing import Any

import jax

from nybble import buffer_callbacks
from nybble._jax_private.calls import Call
from nybble._jax_private.patching import Feature, Overlay
from nybble._jax_private.rules import lower_as, operands_of, wrap_rule


def _never_reuse_lowering(feature: Feature, primitive: Any) -> None:
    """Each use of a callback needs channels of its own."""
    from jax._src.interpreters import mlir

    feature.add(getattr(mlir, "_uncacheable_primitives", set()), primitive)


def _homes_of_emit_python_callback() -> list[Any]:
    """The function has moved between these modules."""
    from jax._src import callback
    from jax._src.interpreters import mlir

    modules = (callback, mlir, jax.interpreters.mlir)
    return [module for module in modules if "emit_python_callback" in vars(module)] or [callback]


def allow_callbacks(feature: Feature) -> None:
    """For a TPU, JAX lowers callbacks to StableHLO's own send and recv."""
    from jax._src import checkify

    def send_to_host(call: Call, ctx: Any, *, partitioned: bool = False) -> Any:
        if tuple(ctx.module_context.platforms) != (feature.platform,):
            return call.proceed()
        # A program over whole arrays has one shard.
        return lower_as("tpu", call, ctx, **({"partitioned": False} if partitioned else {}))

    for home in _homes_of_emit_python_callback():
        feature.wrap(home, "emit_python_callback")(send_to_host)
    _never_reuse_lowering(feature, checkify.check_p)


def compute_within_callbacks(feature: Feature) -> None:
    """JAX puts a callback's arguments on the "cpu" device. As the default backend, we are that."""
    from jax._src import callback, debugging

    def find_ours(call: Call, *, backend: Any) -> Any:
        if backend == "cpu" and jax.default_backend() == feature.platform:
            return call.attempt(backend=None)
        return call.proceed()

    for module, name in ((callback, "xb"), (debugging, "xla_bridge")):
        bridge = getattr(module, name)
        local_devices = feature.patched(bridge.local_devices, find_ours)
        feature.replace(module, name, Overlay(bridge, local_devices=local_devices))


def allow_buffer_callbacks(feature: Feature) -> None:
    """jaxlib's handler needs XLA's runtime, so they become ordinary callbacks."""
    from jax._src import buffer_callback

    context = buffer_callbacks.ExecutionContext(buffer_callback.ExecutionStage.EXECUTE)
    home = _homes_of_emit_python_callback()[0]

    @wrap_rule(feature, buffer_callback.buffer_callback_p)
    def lower(
        call: Call,
        ctx: Any,
        *,
        callback: Any,
        in_tree: Any,
        out_tree: Any,
        input_output_aliases: Any,
    ) -> Any:
        # Nothing of JAX's is left to look up once the program runs.
        types = [jax.ShapeDtypeStruct(aval.shape, aval.dtype) for aval in ctx.avals_out]
        aliases = [(source, target) for source, target in input_output_aliases]
        arrange_inputs, arrange_outputs = in_tree.unflatten, out_tree.unflatten

        def run(*arrays: Any) -> Any:
            inputs, outputs = buffer_callbacks.make_buffers(arrays, types, aliases)
            args, kwargs = arrange_inputs(inputs)
            if callback(context, arrange_outputs(outputs), *args, **kwargs) is not None:
                raise ValueError("buffer_callback callback must not return any values.")
            return outputs

        emit, operands = home.emit_python_callback, operands_of(call, ctx)
        avals = ctx.avals_in, ctx.avals_out
        return call.run(emit, ctx, run, None, operands, *avals, has_side_effect=True)[0]

    _never_reuse_lowering(feature, buffer_callback.buffer_callback_p)
