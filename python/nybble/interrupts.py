"""Lets the plugin run Python's signal handlers during a long call."""

import ctypes
import threading
from collections.abc import Callable
from ctypes import c_ulong, c_void_p

from nybble import ffi_registry

_PYTHON_FUNCTIONS = (
    "Py_IsInitialized",
    "PyGILState_Ensure",
    "PyGILState_Release",
    "PyErr_CheckSignals",
    "PyErr_Fetch",
    "PyErr_Restore",
    "PyErr_SetNone",
    "Py_AddPendingCall",
)


class _PythonSignals(ctypes.Structure):
    """As in src/pjrt/python_signals.h."""

    _fields_ = (
        ("main_thread", c_ulong),
        ("keyboard_interrupt", ctypes.py_object),
        ("functions", c_void_p * len(_PYTHON_FUNCTIONS)),
        ("interrupt_calls", c_void_p),
    )


def connect() -> Callable[[], None]:
    """Returns a function that ends the long programs which are unfinished."""
    signals = _PythonSignals(threading.main_thread().ident, KeyboardInterrupt)
    for i, name in enumerate(_PYTHON_FUNCTIONS):
        signals.functions[i] = ctypes.cast(getattr(ctypes.pythonapi, name), c_void_p)
    ffi_registry.register_address("signals", "python", ctypes.addressof(signals))
    return ctypes.PYFUNCTYPE(None)(signals.interrupt_calls)
