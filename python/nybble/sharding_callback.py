"""The function that the plugin calls while it partitions a program.

src/pjrt/sharding_callback.h describes the requests and their answers.
"""

import ctypes
import traceback
import uuid
import weakref
from collections.abc import Callable

# From shardings in XLA's syntax to the rest of the answer.
Handler = Callable[[list[str]], bytes]

_Answer = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_size_t)
_Callback = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_size_t, _Answer, ctypes.c_void_p)

_handlers: weakref.WeakValueDictionary[str, Handler] = weakref.WeakValueDictionary()


def register(handler: Handler) -> str:
    """A key that no other process has, which serves while the caller keeps the handler alive."""
    key = uuid.uuid4().hex
    _handlers[key] = handler
    return key


def _serve(request: str) -> bytes:
    verb, key, *shardings = request.splitlines()
    if verb == "knows":
        return b"yes" if key in _handlers else b"no"
    return _handlers[key](shardings)


@_Callback
def _callback(request: int, size: int, answer: Callable[[int, bytes, int], None], to: int) -> None:
    try:
        text = b"ok\n" + _serve(ctypes.string_at(request, size).decode())
    except BaseException:
        text = f"a sharding callback failed:\n{traceback.format_exc()}".encode(errors="replace")
    answer(to, text, len(text))


def address() -> int:
    return ctypes.cast(_callback, ctypes.c_void_p).value or 0
