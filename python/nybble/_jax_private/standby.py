"""Waits for a program that has not chosen the platform to name it.

JAX starts every plugin that is registered, and ends the program if one fails. So ours is not even
loaded until then. These patches only listen: each passes its call on unchanged.
"""

import functools
import logging
import threading
from collections.abc import Callable
from typing import Any

from nybble._jax_private import ffi
from nybble._jax_private.calls import Call
from nybble._jax_private.patching import Feature
from nybble._jax_private.registration import is_registered, listed_platforms

_logger = logging.getLogger("nybble")
_starting = threading.RLock()

Load = Callable[[], None]


def _load_once(platform: str, load: Load) -> None:
    with _starting:
        if not is_registered(platform):
            load()


def _start_when_named(load: Load, feature: Feature) -> None:
    """JAX passes a platform's name here to find its backend or topology, and to lower for it."""
    from jax._src import xla_bridge

    ours, start, lock = feature.platform, xla_bridge._init_backend, xla_bridge._backend_lock

    def join_the_other_backends() -> None:
        with lock:
            backends, errors = xla_bridge._backends, xla_bridge._backend_errors
            if backends and not listed_platforms() and ours not in backends and ours not in errors:
                backends[ours] = start(ours)

    @feature.wrap(xla_bridge, "canonicalize_platform")
    def listen(call: Call, platform: Any) -> Any:
        if platform == ours:
            try:
                _load_once(ours, load)
                join_the_other_backends()
            except Exception as error:
                # JAX raises it for whoever needs the backend. Lowering does not.
                xla_bridge._backend_errors[ours] = str(error)
        return call.proceed()


def _load_when_listed(load: Load, feature: Feature) -> None:
    """A program can set jax_platforms later, and have JAX start its backends again."""
    from jax._src import xla_bridge

    @feature.wrap(xla_bridge, "_discover_and_register_pjrt_plugins")
    def listen(call: Call) -> Any:
        if feature.platform in listed_platforms():
            call.prepare(_load_once, feature.platform, load)
        return call.proceed()


def _accept_lowering_rules(feature: Feature) -> None:
    from jax._src import xla_bridge

    @feature.wrap(xla_bridge, "is_known_platform")
    def know(call: Call, platform: Any) -> Any:
        return call.proceed() or platform == feature.platform


def _note_loss(name: str, fault: Exception) -> None:
    """A warning would trouble programs that never use us."""
    _logger.info("Nybble cannot have %s in this JAX: %r", name, fault)


_waiting: set[str] = set()


def stand_by(platform: str, load: Load) -> None:
    """Has `load` register the platform when the program first uses it."""
    if platform in _waiting:
        return
    _waiting.add(platform)
    listeners: dict[str, Callable[[Feature], None]] = {
        "a start when it is named": functools.partial(_start_when_named, load),
        "a later jax_platforms": functools.partial(_load_when_listed, load),
        "lowering rules before it starts": _accept_lowering_rules,
        "FFI targets from before it starts": ffi.remember_cpu_handlers,
    }
    for name, listen in listeners.items():
        Feature(platform, functools.partial(_note_loss, name)).enable(listen)
