"""Every private name of JAX that the package uses.

JAX decides what a platform can do by its name, in lists that a plugin has no public way to join.
A list that a release has moved costs one feature, with a warning, and never the whole plugin.
"""

import functools
import types
import warnings
from collections.abc import Callable
from typing import Any

from jax._src import compilation_cache, xla_bridge
from jax._src import lib as jaxlib
from jax._src.interpreters import mlir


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


_FEATURES: dict[str, Callable[[str], None]] = {
    "a quiet start": _silence_experimental_warning,
    "buffer donation": _allow_donation,
    "the persistent cache": _allow_persistent_cache,
}


def enable_features(platform: str) -> None:
    """Gives a registered platform what JAX keeps for the platforms that it knows."""
    for feature, enable in _FEATURES.items():
        try:
            enable(platform)
        except (AttributeError, ImportError, KeyError) as error:
            warnings.warn(f"Nybble cannot have {feature} in this JAX: {error!r}", stacklevel=2)
