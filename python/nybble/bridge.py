"""Lets JAX use a plugin that was built for another version of PJRT."""

import os
import shutil
import tempfile
from typing import Any

from nybble import _jax_private, hosts
from nybble.paths import bridge_path


def register_bridged_plugin(
    name: str,
    library: str | os.PathLike[str],
    *,
    priority: int = -1,
    options: dict[str, Any] | None = None,
    trace: str | os.PathLike[str] | None = None,
) -> None:
    """Registers a PJRT plugin with JAX, behind the bridge. Call it before JAX first computes.

    Args:
        name: What `jax.devices(name)` and `JAX_PLATFORMS` call the plugin.
        library: The plugin's shared library.
        priority: Above 0, the plugin becomes JAX's default backend.
        options: The plugin's own options for creating a client.
        trace: A file that receives a line for each call.
    """
    if not os.path.isfile(library):
        raise FileNotFoundError(f"there is no plugin at {os.fspath(library)}")
    if _jax_private.backends_are_initialized():
        raise RuntimeError(f"JAX has already chosen its backends: register {name!r} earlier")
    if _jax_private.is_registered(name):
        raise ValueError(f"JAX already has a platform called {name!r}")

    # A loaded bridge serves one plugin, so each plugin gets a copy of the library.
    with (
        tempfile.TemporaryDirectory() as folder,
        hosts.environment(
            NYBBLE_BRIDGE_TARGET=os.path.abspath(library),
            NYBBLE_BRIDGE_TRACE=os.fspath(trace or os.environ.get("NYBBLE_BRIDGE_TRACE", "")),
            NYBBLE_PJRT_API=os.environ.get("NYBBLE_PJRT_API")
            or hosts.pjrt_version(_jax_private.jaxlib_version()),
        ),
    ):
        _jax_private.register_plugin(name, shutil.copy(bridge_path(), folder), priority, options)
