"""The one way in which JAX is changed: through a `Feature`, which can be lost by itself."""

import contextlib
import functools
import os
import threading
import warnings
from collections.abc import Callable, MutableMapping
from typing import Any

from nybble._jax_private.calls import Call, Function, Parameters

_FOLDER = os.path.dirname(__file__)
_ABSENT = object()


def warn(message: str) -> None:
    try:
        warnings.warn(message, stacklevel=2)
    except UserWarning as warning:  # Raised in the midst of JAX's work, it would cost that too.
        warnings.showwarning(warning, UserWarning, __file__, 0)


class Overlay:
    """Passes for another object, but for some of its attributes."""

    def __init__(self, original: Any, /, **attributes: Any) -> None:
        vars(self).update(attributes, _original=original)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._original, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._original, name, value)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._original)


class Feature:
    """Changes to JAX that stand or fall together.

    At its first fault, while it is enabled or in a call, a feature takes all its changes back and
    reports that once. JAX then behaves as it would have without it.
    """

    def __init__(self, platform: str, report: Callable[[Exception], None]) -> None:
        self.platform = platform
        self._report = report
        self._undo = contextlib.ExitStack()
        self._lost = threading.Lock()  # Is taken once, and never released.

    def enable(self, make_changes: Callable[["Feature"], None]) -> None:
        try:
            make_changes(self)
        except Exception as fault:
            self._lose(fault)

    def _lose(self, fault: Exception) -> None:
        if self._lost.acquire(blocking=False):
            self._undo.close()
            self._report(fault)

    def replace(self, owner: Any, name: str, value: Any) -> None:
        """Sets an attribute that exists."""
        before = getattr(owner, name)
        setattr(owner, name, value)

        @self._undo.callback
        def restore() -> None:
            if getattr(owner, name, None) is value:
                setattr(owner, name, before)

    def put(self, table: MutableMapping[Any, Any], key: Any, value: Any) -> None:
        before = table[key] if key in table.keys() else _ABSENT  # noqa: SIM118 (Not borrowed ones.)
        table[key] = value

        @self._undo.callback
        def restore() -> None:
            if table.get(key) is value:
                del table[key]
                if before is not _ABSENT:
                    table[key] = before

    def add(self, members: list[Any] | set[Any], member: Any) -> None:
        if member not in members:
            (members.append if isinstance(members, list) else members.add)(member)
            self._undo.callback(members.remove, member)

    def wrap(self, owner: Any, name: str) -> Callable[[Function], None]:
        """Decorates a patch, to put it in front of a function or a method."""
        return lambda patch: self.replace(owner, name, self.patched(getattr(owner, name), patch))

    def patched(self, original: Function, patch: Function) -> Function:
        """`original` behind a patch, which is written as `calls` describes."""
        parameters = Parameters(original, patch)

        @functools.wraps(original)
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            try:
                return self._serve(Call(original, parameters, args, kwargs), patch)
            except BaseException as error:
                _hide_our_frames(error)
                raise

        for name in dir(original):
            if not name.startswith("_"):  # Such as a cache's cache_clear.
                setattr(wrapper, name, getattr(original, name))
        return wrapper

    def _serve(self, call: Call, patch: Function) -> Any:
        if self._lost.locked():
            return call.proceed()
        try:
            return patch(call, **call.wanted_arguments())
        except Exception as error:
            if error is call.real_error:
                raise
            fault = error

        if not call.is_done:
            try:
                call.proceed()
            except Exception as error:
                # A caller's mistake trips the patch too, but costs nothing.
                if call.is_well_formed() and repr(error) != repr(fault):
                    self._lose(fault)
                raise
        self._lose(fault)
        return call.result


def _hide_our_frames(error: BaseException) -> None:
    """An error of JAX's or the user's has the traceback that it would have without the patch."""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename.startswith(_FOLDER):
        frames = frames.tb_next
    error.__traceback__ = frames
