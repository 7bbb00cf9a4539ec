"""Every private name of JAX that the package uses.

JAX decides what a platform can do by its name, in lists that a plugin has no public way to join.
A list that a release has moved costs one feature, with a warning, and never the whole plugin.
"""

import dataclasses
import functools
import types
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import jax
import numpy as np
from jax._src import compilation_cache, xla_bridge
from jax._src import lib as jaxlib
from jax._src.interpreters import mlir

from nybble import ffi_registry


def jaxlib_version() -> tuple[int, ...]:
    return tuple(jaxlib.version)


def is_registered(platform: str) -> bool:
    return platform in xla_bridge._backend_factories


def register_plugin(
    platform: str, library: str, priority: int, options: dict[str, Any] | None = None
) -> None:
    xla_bridge.register_plugin(platform, library_path=library, priority=priority, options=options)


def backends_are_initialized() -> bool:
    return bool(xla_bridge._backends)


def _silence_experimental_warning(platform: str) -> None:
    """JAX would print it in every program on the machine, whether that uses us or not."""
    xla_bridge._backend_factories[platform].experimental = False


def _allow_donation(platform: str) -> None:
    mlir._platforms_with_donation.append(platform)


def _allow_persistent_cache(platform: str) -> None:
    is_cache_used = compilation_cache.is_cache_used

    @functools.wraps(is_cache_used)
    def also_for_us(backend: Any) -> bool:
        ours: Any = types.SimpleNamespace(platform="cpu")
        return is_cache_used(ours if backend.platform == platform else backend)

    setattr(compilation_cache, is_cache_used.__name__, also_for_us)


class _RulesWithCpuFallback(dict[Any, Any]):
    """The CPU's rules, whenever registered, for the primitives that have no general one."""

    # Their general rules are loops where the CPU's call LAPACK.
    _BETTER_ON_CPU = frozenset({"eigh", "lu", "ormqr", "svd", "tridiagonal_solve"})

    def __contains__(self, primitive: Any) -> bool:
        return super().__contains__(primitive) or (
            primitive in mlir._platform_specific_lowerings["cpu"]
            and (primitive not in mlir._lowerings or primitive.name in self._BETTER_ON_CPU)
        )

    def __missing__(self, primitive: Any) -> Any:
        if primitive not in self:
            raise KeyError(primitive)
        return mlir._platform_specific_lowerings["cpu"][primitive]

    def get(self, primitive: Any, default: Any = None) -> Any:
        return self[primitive] if primitive in self else default  # noqa: SIM401


def _borrow_cpu_lowerings(platform: str) -> None:
    rules = mlir._platform_specific_lowerings
    rules[platform] = _RulesWithCpuFallback(rules[platform])


def _borrow_cpu_handlers(platform: str) -> None:
    """FFI targets and types for the CPU, jaxlib's LAPACK among them, serve us too."""
    client = jaxlib.xla_client

    def register_target(name: str, handler: Any, api_version: int = 0, *_: Any, **__: Any) -> None:
        # jaxlib's own xla_* targets reach into XLA's runtime, past the public interface.
        if api_version == 1 and not name.startswith("xla_"):
            ffi_registry.register_handler(name, handler)

    def share(theirs: Callable[..., None], waiting: Any, ours: Callable[..., None]) -> None:
        """JAX keeps what is registered before a platform starts in lists, by its XLA name."""
        served = (platform, "cpu", "Host")

        @functools.wraps(theirs)
        def both(name: str, thing: Any, platform: str = "cpu", *args: Any, **kwargs: Any) -> None:
            theirs(name, thing, platform, *args, **kwargs)
            if platform in served:
                ours(name, thing, *args, **kwargs)

        for key in served:
            for entry in waiting.get(key, ()):
                ours(*entry)
        setattr(client, theirs.__name__, both)

    for name, handler in client.custom_call_targets("cpu").items():
        register_target(name, handler, int(isinstance(handler, Mapping)))
    share(client.register_custom_call_target, client._custom_callback, register_target)
    if hasattr(client, "register_custom_type"):
        share(client.register_custom_type, client._custom_type_id, ffi_registry.register_type)


class _SendsToHost:
    """Passes for a TPU's context, in which JAX lowers callbacks to send and recv."""

    platforms = ("tpu",)

    def __init__(self, context: Any) -> None:
        self._context = context

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)


def _allow_callbacks(platform: str) -> None:
    from jax._src import callback, checkify

    # The function has moved between these modules.
    homes = [
        m for m in (callback, mlir, jax.interpreters.mlir) if "emit_python_callback" in vars(m)
    ]
    emit = vars(homes[0])["emit_python_callback"]

    @functools.wraps(emit)
    def also_for_us(ctx: Any, *args: Any, **kwargs: Any) -> Any:
        if tuple(ctx.module_context.platforms) == (platform,):
            ctx = dataclasses.replace(ctx, module_context=_SendsToHost(ctx.module_context))
            kwargs.pop("partitioned", None)  # A program over whole arrays has one shard.
        return emit(ctx, *args, **kwargs)

    for home in homes:
        setattr(home, emit.__name__, also_for_us)
    # Each use needs channels of its own.
    if hasattr(mlir, "_uncacheable_primitives"):
        mlir._uncacheable_primitives.add(checkify.check_p)


def _allow_dlpack(platform: str) -> None:
    """jaxlib speaks DLPack only for its own CPU, with which we can share memory."""
    from jax._src import array, dlpack

    def through_cpu(method: Callable[..., Any]) -> None:
        @functools.wraps(method)
        def also_for_us(x: Any, *args: Any, **kwargs: Any) -> Any:
            if len(x.devices()) == 1 and x.device.platform == platform:
                x = jax.device_put(np.asarray(x), jax.local_devices(backend="cpu")[0])
            return method(x, *args, **kwargs)

        setattr(array.ArrayImpl, method.__name__, also_for_us)

    through_cpu(array.ArrayImpl.__dlpack__)
    through_cpu(array.ArrayImpl.__dlpack_device__)
    place = dlpack._place_array

    def on_default_backend(x: Any, device: Any, source: Any, copy: bool | None, *more: Any) -> Any:
        if (
            device is None
            and not any(more)
            and source.platform == "cpu"
            and jax.default_backend() == platform
        ):
            return jax.device_put(np.array(x) if copy else np.asarray(x))
        return place(x, device, source, copy, *more)

    setattr(dlpack, place.__name__, on_default_backend)


def _show_compiled_text(platform: str) -> None:
    """PJRT has no format for our programs, so the plugin puts the text in its refusal."""
    as_text = jax.stages.Compiled.as_text

    @functools.wraps(as_text)
    def also_for_us(compiled: Any) -> str | None:
        executable = compiled.runtime_executable()
        if executable is not None and executable.client.platform == platform:
            try:
                executable.hlo_modules()
            except RuntimeError as refusal:
                return str(refusal).partition("\n")[2]
        return as_text(compiled)

    setattr(jax.stages.Compiled, as_text.__name__, also_for_us)


_FEATURES: dict[str, Callable[[str], None]] = {
    "a quiet start": _silence_experimental_warning,
    "buffer donation": _allow_donation,
    "the persistent cache": _allow_persistent_cache,
    "the CPU's lowering rules": _borrow_cpu_lowerings,
    "FFI calls and LAPACK": _borrow_cpu_handlers,
    "Python callbacks": _allow_callbacks,
    "DLPack": _allow_dlpack,
    "compiled.as_text()": _show_compiled_text,
}
# Under the name "cpu", JAX grants these by itself.
_GRANTED_TO_CPU = (_allow_donation, _allow_persistent_cache, _borrow_cpu_lowerings, _allow_dlpack)


def enable_features(platform: str) -> None:
    """Gives a registered platform what JAX keeps for the platforms that it knows."""
    for feature, enable in _FEATURES.items():
        if platform == "cpu" and enable in _GRANTED_TO_CPU:
            continue
        try:
            enable(platform)
        except (AttributeError, ImportError, LookupError) as error:
            warnings.warn(f"Nybble cannot have {feature} in this JAX: {error!r}", stacklevel=2)
