"""Registers plugins, and starts ours."""

import re
from collections.abc import Callable
from typing import Any

import jax
import jaxlib.version

from nybble._jax_private.patching import wrap


def jaxlib_version() -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", jaxlib.version.__version__)[:3]))


def is_registered(platform: str) -> bool:
    from jax._src import xla_bridge

    return platform in getattr(xla_bridge, "_backend_factories", ())


def register_plugin(
    platform: str, library: str, priority: int, options: dict[str, Any] | None = None
) -> None:
    from jax._src import xla_bridge

    xla_bridge.register_plugin(platform, library_path=library, priority=priority, options=options)


def backends_are_initialized() -> bool:
    from jax._src import xla_bridge

    return bool(getattr(xla_bridge, "_backends", None))


def silence_experimental_warning(platform: str) -> None:
    """JAX would print it in every program on the machine, whether that uses us or not."""
    from jax._src import xla_bridge

    xla_bridge._backend_factories[platform].experimental = False


def keep_builtin_cpu(platform: str) -> None:
    """JAX and many programs ask for jax.devices("cpu"), whatever JAX_PLATFORMS says."""
    from jax._src import xla_bridge

    start, _ = xla_bridge._init_backend, xla_bridge._backends

    @wrap(xla_bridge._backend_factories[platform], "factory")
    def start_both(start_ours: Callable[[], Any]) -> Any:
        ours = start_ours()
        chosen = getattr(jax.config, "jax_platforms", None)
        if chosen and "cpu" not in chosen.split(","):
            xla_bridge._backends["cpu"] = start("cpu")
        return ours
