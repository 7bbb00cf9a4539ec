"""Registers plugins, and starts ours."""

import re
from typing import Any

import jax
import jaxlib.version

from nybble._jax_private.calls import Call
from nybble._jax_private.patching import Feature


def jaxlib_version() -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", jaxlib.version.__version__)[:3]))


def listed_platforms() -> list[str]:
    """Those in JAX_PLATFORMS. With none, JAX starts every platform that is registered."""
    listed = getattr(jax.config, "jax_platforms", None)
    return listed.split(",") if listed else []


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


def start_quietly(feature: Feature) -> None:
    """With no warning that we are experimental, and no error unless we are asked for."""
    from jax._src import xla_bridge

    registration = xla_bridge._backend_factories[feature.platform]
    feature.replace(registration, "experimental", False)
    feature.replace(registration, "fail_quietly", feature.platform != "cpu")


def keep_builtin_cpu(feature: Feature) -> None:
    """JAX and many programs ask for jax.devices("cpu"), whatever JAX_PLATFORMS says."""
    from jax._src import xla_bridge

    start = xla_bridge._init_backend

    @feature.wrap(xla_bridge._backend_factories[feature.platform], "factory")
    def start_both(call: Call) -> Any:
        ours, listed = call.proceed(), listed_platforms()
        if listed and "cpu" not in listed:
            xla_bridge._backends["cpu"] = start("cpu")
        return ours
