"""Hands FFI handlers and types to the plugin, through PJRT's FFI extension."""

import ctypes
import functools
from collections.abc import Mapping
from ctypes import c_char_p, c_int, c_int64, c_size_t, c_void_p
from typing import Any

from nybble.paths import library_path

_FFI_EXTENSION = 5
_Function = ctypes.CFUNCTYPE(c_void_p, c_void_p)


class _Extension(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("type", c_int),
        ("next", c_void_p),
        ("register_type", _Function),
        ("add_user_data", _Function),
        ("register_handler", _Function),
    )


class _RegisterHandler(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("name", c_char_p),
        ("name_size", c_size_t),
        ("handler", c_void_p),
        ("platform", c_char_p),
        ("platform_size", c_size_t),
        ("traits", c_int),
    )


class _RegisterType(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("extensions", c_void_p),
        ("name", c_char_p),
        ("name_size", c_size_t),
        ("id", c_int64),
        ("info", c_void_p),
    )


@functools.cache
def _extension() -> _Extension:
    get_api = ctypes.CDLL(library_path()).GetPjrtApi
    get_api.restype = ctypes.POINTER(c_void_p)
    address = get_api()[1]
    while address:
        extension = _Extension.from_address(address)
        if extension.type == _FFI_EXTENSION:
            return extension
        address = extension.next
    raise LookupError("this version of PJRT has no FFI extension")


def _pointer_in(capsule: Any) -> int:
    name_of = ctypes.PYFUNCTYPE(c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
    pointer_of = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    if type(capsule).__name__ != "PyCapsule":
        raise ValueError(f"expected a PyCapsule, not {type(capsule).__name__}")
    return int(pointer_of(capsule, name_of(capsule)))


def _encoded(name: str | bytes) -> bytes:
    return name if isinstance(name, bytes) else name.encode()


def register_address(name: str | bytes, stage: str, address: int) -> None:
    """`stage` tells the plugin what is at that address."""
    target, platform = _encoded(name), f"nybble/{stage}".encode()
    size = ctypes.sizeof(_RegisterHandler)
    args = _RegisterHandler(size, target, len(target), address, platform, len(platform))
    if _extension().register_handler(ctypes.addressof(args)):
        raise ValueError(f"the plugin refused its {stage} handler")


def register_handler(name: str | bytes, handler: Any) -> None:
    """`handler` is a capsule, or a capsule for each stage, as jax.ffi takes it."""
    stages = handler if isinstance(handler, Mapping) else {"execute": handler}
    for stage, capsule in stages.items():
        if stage in ("instantiate", "prepare", "initialize", "execute"):
            register_address(name, stage, _pointer_in(capsule))


def register_untyped(name: str | bytes, capsule: Any) -> None:
    """For a function from before the typed FFI."""
    register_address(name, "untyped", _pointer_in(capsule))


def register_type(name: str | bytes, registration: Mapping[str, Any]) -> None:
    """`registration` is as jax.ffi.register_ffi_type takes it."""
    if not isinstance(registration, Mapping) or "type_id" not in registration:
        raise ValueError("expected a dictionary with a type_id")
    type_id = c_int64.from_address(_pointer_in(registration["type_id"]))
    info = (c_void_p * 3)()
    if "type_info" in registration:
        # XLA's description of a type has its deleter after a size and a list of extensions.
        deleter = _pointer_in(registration["type_info"]) + 2 * ctypes.sizeof(c_void_p)
        info[0] = c_void_p.from_address(deleter)
    encoded = _encoded(name)
    size = ctypes.sizeof(_RegisterType)
    args = _RegisterType(size, None, encoded, len(encoded), type_id, ctypes.addressof(info))
    if _extension().register_type(ctypes.addressof(args)):
        raise ValueError(f"the FFI type {name!r} is already registered with another id")
    type_id.value = args.id
