"""Registers plugins, and starts ours."""

import atexit
import os
import re
from typing import Any

import jax
import jaxlib.version

from nybble._jax_private.calls import Call
from nybble._jax_private.patching import Feature

_ABSL_ERROR = 2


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


def end_quietly(feature: Feature) -> None:
    """For each plugin's client that outlives a job's service, as most do, jaxlib warns at exit of a
    failed connection. Its errors still show, and so does all that the user has asked to see."""
    from jax._src import distributed
    from jax._src.lib import utils

    job, set_level = distributed.global_state, utils.absl_set_min_log_level

    @atexit.register  # Runs before JAX's own handler, which ends the service.
    def hide_warnings() -> None:
        levels = os.getenv("TF_CPP_MIN_LOG_LEVEL"), getattr(jax.config, "jax_logging_level", None)
        if job.client is not None and levels == ("1", "NOTSET"):  # JAX's defaults.
            set_level(_ABSL_ERROR)


def _cpu_is_unlisted() -> bool:
    listed = listed_platforms()
    return bool(listed) and "cpu" not in listed


def keep_builtin_cpu(feature: Feature) -> None:
    """JAX and many programs ask for jax.devices("cpu"), whatever JAX_PLATFORMS says."""
    from jax._src import xla_bridge

    start = xla_bridge._init_backend

    @feature.wrap(xla_bridge._backend_factories[feature.platform], "factory")
    def start_both(call: Call) -> Any:
        ours = call.proceed()
        if _cpu_is_unlisted():
            xla_bridge._backends["cpu"] = start("cpu")
        return ours


def leave_out_gloo(feature: Feature) -> None:
    """For the CPU backend that we keep, Gloo would listen on the address of the machine's name,
    and end the program if that does not resolve."""
    from jax._src import config
    from jax._src.lib import xla_client

    choice = config.cpu_collectives_implementation
    default = getattr(config, "DEFAULT_CPU_COLLECTIVES_IMPL", None)

    @feature.wrap(xla_client._xla, "make_gloo_tcp_collectives")
    def unless_asked_for(call: Call) -> Any:
        is_chosen = choice.value != default or choice.name.upper() in os.environ
        return None if _cpu_is_unlisted() and not is_chosen else call.proceed()
