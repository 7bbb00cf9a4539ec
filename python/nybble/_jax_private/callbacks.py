"""Calls from a program back into Python."""

import functools
from collections.abc import Callable
from typing import Any

import jax

from nybble import buffer_callbacks
from nybble._jax_private.patching import Overlay, lower_as, wrap, wrap_rule


def _never_reuse_lowering(primitive: Any) -> None:
    """Each use of a callback needs channels of its own."""
    from jax._src.interpreters import mlir

    getattr(mlir, "_uncacheable_primitives", set()).add(primitive)


def _homes_of_emit_python_callback() -> list[Any]:
    """The function has moved between these modules."""
    from jax._src import callback
    from jax._src.interpreters import mlir

    modules = (callback, mlir, jax.interpreters.mlir)
    return [module for module in modules if "emit_python_callback" in vars(module)] or [callback]


def allow_callbacks(platform: str) -> None:
    """For a TPU, JAX lowers callbacks to StableHLO's own send and recv."""
    from jax._src import checkify

    def send_to_host(emit: Callable[..., Any], ctx: Any, *args: Any, **kwargs: Any) -> Any:
        if tuple(ctx.module_context.platforms) == (platform,):
            emit = functools.partial(lower_as, "tpu", emit)
            kwargs.pop("partitioned", None)  # A program over whole arrays has one shard.
        return emit(ctx, *args, **kwargs)

    for home in _homes_of_emit_python_callback():
        wrap(home, "emit_python_callback")(send_to_host)
    _never_reuse_lowering(checkify.check_p)


def compute_within_callbacks(platform: str) -> None:
    """JAX puts a callback's arguments on the "cpu" device. As the default backend, we are that."""
    from jax._src import callback, debugging

    def local_devices(backend: str) -> Any:
        return jax.local_devices(backend=None if jax.default_backend() == platform else backend)

    for module, name in ((callback, "xb"), (debugging, "xla_bridge")):
        setattr(module, name, Overlay(getattr(module, name), local_devices=local_devices))


def allow_buffer_callbacks(platform: str) -> None:
    """jaxlib's handler needs XLA's runtime, so they become ordinary callbacks."""
    from jax._src import buffer_callback

    context = buffer_callbacks.ExecutionContext(buffer_callback.ExecutionStage.EXECUTE)
    home = _homes_of_emit_python_callback()[0]

    @wrap_rule(buffer_callback.buffer_callback_p, platform)
    def lower(_rule: Any, ctx: Any, *operands: Any, callback: Any, **params: Any) -> Any:
        result_types = ctx.avals_out

        def run(*arrays: Any) -> Any:
            aliases = params["input_output_aliases"]
            inputs, outputs = buffer_callbacks.make_buffers(arrays, result_types, aliases)
            args, kwargs = params["in_tree"].unflatten(inputs)
            if (
                callback(context, params["out_tree"].unflatten(outputs), *args, **kwargs)
                is not None
            ):
                raise ValueError("buffer_callback callback must not return any values.")
            return outputs

        return home.emit_python_callback(
            ctx, run, None, operands, ctx.avals_in, result_types, has_side_effect=True
        )[0]

    _never_reuse_lowering(buffer_callback.buffer_callback_p)
