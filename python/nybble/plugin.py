"""The `jax_plugins` entry point."""

import os
import re

import jax

from nybble import _jax_private, hosts, sharding_callback
from nybble.paths import library_path

# Below the built-in CPU's, so that installing Nybble does not change the default backend.
_PRIORITY = -1


def device_options() -> dict[str, int] | None:
    """As many devices as JAX was told to give its own CPU, unless NYBBLE_DEVICES is set."""
    flag = re.search(r"--xla_force_host_platform_device_count=(\d+)", os.getenv("XLA_FLAGS", ""))
    count = getattr(jax.config, "jax_num_cpu_devices", None) or -1
    if count < 0 and flag:
        count = int(flag[1])
    return None if count <= 0 or os.getenv("NYBBLE_DEVICES") else {"cpu_device_count": count}


def _load(platform: str) -> None:
    jaxlib = _jax_private.jaxlib_version()
    demanded = hosts.pjrt_version(jaxlib) if hosts.demands_own_version(jaxlib) else None
    options = {**(device_options() or {}), "sharding_callback": sharding_callback.address()}
    with hosts.environment(NYBBLE_PJRT_API=os.environ.get("NYBBLE_PJRT_API") or demanded):
        _jax_private.register_plugin(
            platform, library_path(), 0 if platform == "cpu" else _PRIORITY, options
        )
    _jax_private.enable_features(platform)


def initialize() -> None:
    """Loads the plugin, or has it wait to be used. JAX calls this when it first needs a backend."""
    platform = os.environ.get("NYBBLE_PLATFORM") or "nybble"
    replaces_cpu = platform == "cpu"
    if _jax_private.is_registered(platform) and not replaces_cpu:
        return
    # JAX is about to load this one by itself, and refuses to load a name twice.
    if f",{platform}:" in "," + os.environ.get("PJRT_NAMES_AND_LIBRARY_PATHS", ""):
        return

    listed = _jax_private.listed_platforms()
    if replaces_cpu and "nybble" in listed:
        renamed = dict.fromkeys("cpu" if name == "nybble" else name for name in listed)
        jax.config.update("jax_platforms", ",".join(renamed))
    if replaces_cpu or platform in listed:
        _load(platform)
    else:
        _jax_private.stand_by(platform, lambda: _load(platform))
