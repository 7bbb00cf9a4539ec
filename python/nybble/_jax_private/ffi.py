"""FFI targets and types. Those for the CPU, jaxlib's LAPACK among them, serve us too.

jaxlib gives a registration to its platform's handler, or keeps it in a list until there is one.
Both are watched, so the functions that users call stay as they are, under any of their names.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from nybble import ffi_registry
from nybble._jax_private.calls import Call, Function
from nybble._jax_private.patching import Feature, warn

_CPU = "Host"  # As XLA calls it.


class _Registration(NamedTuple):
    name: str | bytes
    thing: Any
    api_version: int | None = None  # A type has none.


_Take = Callable[[_Registration], None]

# What XLA's CPU backend got while we were not in use. It does not give all of that back.
_missed: list[_Registration] = []


def _register(registration: _Registration) -> None:
    name, thing, api_version = registration
    if api_version is None:
        ffi_registry.register_type(name, thing)
    elif api_version == 0:
        ffi_registry.register_untyped(name, thing)
    else:
        ffi_registry.register_handler(name, thing)


def _offer(registration: _Registration) -> None:
    """One that we cannot take must cost neither the others nor the backend that it was for."""
    try:
        _register(registration)
    except ValueError as error:
        warn(f"Nybble cannot use {registration.name!r}: {error}")


def _watch_cpu_handler(feature: Feature, handlers: Any, installer: str, patch: Function) -> None:
    from jax._src.lib import xla_client

    if _CPU in handlers:
        feature.put(handlers, _CPU, feature.patched(handlers[_CPU], patch))

    @feature.wrap(xla_client, installer)
    def install(call: Call, platform: str, handler: Any) -> Any:
        if platform not in ("cpu", _CPU):
            return call.proceed()
        return call.proceed(handler=feature.patched(handler, patch))


def _watch_cpu(feature: Feature, take: _Take) -> None:
    """`take` gets whatever XLA's CPU backend accepts from now on."""
    from jax._src.lib import xla_client

    def take_target(call: Call, fn_name: Any, fn: Any, platform: str, api_version: int) -> Any:
        call.proceed()
        take(_Registration(fn_name, fn, api_version))
        return call.result

    def take_type(call: Call, type_name: str, type_id: Any) -> Any:
        call.proceed()
        take(_Registration(type_name, type_id))
        return call.result

    handlers = xla_client._custom_callback_handler
    _watch_cpu_handler(feature, handlers, "register_custom_call_handler", take_target)
    if hasattr(xla_client, "register_custom_type"):
        type_handlers = xla_client._custom_type_id_handler
        _watch_cpu_handler(feature, type_handlers, "register_custom_type_handler", take_type)


def _watch_list(feature: Feature, lists: Any, key: str, is_meant_for_us: bool) -> None:
    for entry in lists.get(key, ()):
        _offer(_Registration(*entry[:3]))

    def take(call: Call, self: Any, entry: Any) -> None:
        registration = _Registration(*entry[:3])
        try:
            (_register if is_meant_for_us else _offer)(registration)
        except ValueError as error:
            call.refuse(ValueError(f"Nybble cannot use {registration.name!r}: {error}"))
        call.proceed()

    class Watched(list[Any]):
        append = feature.patched(list.append, take)

    # This is never taken back, since JAX adds to it. Once lost, it is an ordinary list.
    lists[key] = Watched(lists.get(key, ()))


def remember_cpu_handlers(feature: Feature) -> None:
    _watch_cpu(feature, _missed.append)


def borrow_cpu_handlers(feature: Feature) -> None:
    from jax._src.lib import xla_client

    _watch_cpu(feature, _offer)
    for name, handler in xla_client.custom_call_targets("cpu").items():
        # jaxlib's own xla_* targets reach into XLA's runtime, past the public interface.
        # A user's come through Python, whatever their names.
        if not name.startswith("xla_"):
            _offer(_Registration(name, handler, int(isinstance(handler, Mapping))))
    for registration in _missed:
        _offer(registration)

    waiting = [xla_client._custom_callback]
    if hasattr(xla_client, "register_custom_type"):
        waiting.append(xla_client._custom_type_id)
    for lists in waiting:
        _watch_list(feature, lists, _CPU, is_meant_for_us=feature.platform == "cpu")
        if feature.platform != "cpu":
            _watch_list(feature, lists, feature.platform, is_meant_for_us=True)
