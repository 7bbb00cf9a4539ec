"""One call of a function of JAX, as a patch sees it.

A patch is a function that takes a `Call`, and then only those of JAX's arguments that it needs:
the leading ones in JAX's order, and the others as keywords. Whatever else JAX passes, and however
it passes it, reaches the original untouched.

An exception is the patch's own fault unless it comes through `proceed`, `prepare`, `run` or
`refuse`. After a fault, the original is called unchanged, unless its work is already done.
"""

import inspect
from collections.abc import Callable
from inspect import Parameter
from typing import Any, NoReturn

Function = Callable[..., Any]

_POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
_NOTHING: Any = Parameter.empty


def _signature_of(function: Function) -> inspect.Signature:
    try:
        return inspect.signature(function)
    except ValueError:  # Native functions may have none.
        return inspect.signature(lambda *args, **kwargs: None)


class Parameters:
    """Where a function of JAX takes each argument that a patch asks for."""

    def __init__(self, original: Function, patch: Function) -> None:
        self.signature = _signature_of(original)
        theirs = self.signature.parameters
        self.positional = [name for name, p in theirs.items() if p.kind in _POSITIONAL]
        wanted = list(inspect.signature(patch).parameters.values())[1:]
        names = {parameter.name for parameter in wanted}

        # By name, or else by position: JAX may have renamed it, or hidden it behind *args.
        self.places: dict[str, tuple[str, int | None]] = {}
        for position, parameter in enumerate(wanted):
            name = parameter.name
            if name in theirs or parameter.kind not in _POSITIONAL:
                self.places[name] = name, self._position_of(name)
            elif position >= len(self.positional):
                self.places[name] = name, position
            elif self.positional[position] not in names:
                self.places[name] = self.positional[position], position
            else:
                self.places[name] = name, None

    def _position_of(self, name: str) -> int | None:
        return self.positional.index(name) if name in self.positional else None

    def default(self, name: str) -> Any:
        parameter = self.signature.parameters.get(name)
        return _NOTHING if parameter is None else parameter.default


class Call:
    def __init__(
        self,
        original: Function,
        parameters: Parameters,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
    ) -> None:
        self.original, self.args, self.kwargs = original, args, kwargs
        self._parameters = parameters
        self.real_error: BaseException | None = None
        self.result = _NOTHING

    @property
    def is_done(self) -> bool:
        """Whether the work has happened, so that it must not happen again."""
        return self.result is not _NOTHING

    def is_well_formed(self) -> bool:
        try:
            self._parameters.signature.bind(*self.args, **self.kwargs)
        except TypeError:
            return False
        return True

    def wanted_arguments(self) -> dict[str, Any]:
        found = {}
        for name, (keyword, position) in self._parameters.places.items():
            if keyword in self.kwargs:
                found[name] = self.kwargs[keyword]
            elif position is not None and position < len(self.args):
                found[name] = self.args[position]
            elif (default := self._parameters.default(keyword)) is not _NOTHING:
                found[name] = default
        return found

    def expect_no_other_arguments(self) -> None:
        """For a patch that does the work itself, and so would ignore them."""
        parameters = self._parameters
        taken = {key for place in parameters.places.values() for key in place}
        names: dict[Any, str] = dict(enumerate(parameters.positional))
        for key, value in [*enumerate(self.args), *self.kwargs.items()]:
            name = names.get(key, str(key))
            if key not in taken and value is not parameters.default(name):
                raise TypeError(f"unexpected argument {name}")

    def attempt(self, /, **changes: Any) -> Any:
        """As `proceed`, for an original without effects. If it fails, it runs again unchanged."""
        args, kwargs = list(self.args), dict(self.kwargs)
        for name, value in changes.items():
            keyword, position = self._parameters.places[name]
            if keyword not in kwargs and position is not None and position < len(args):
                args[position] = value
            else:
                kwargs[keyword] = value
        return self.original(*args, **kwargs)

    def proceed(self, /, **changes: Any) -> Any:
        """Calls the original, with new values for some of the patch's arguments."""
        self.result = self._with_real_errors(lambda: self.attempt(**changes))
        return self.result

    def prepare(self, function: Function, /, *args: Any, **kwargs: Any) -> Any:
        """Takes a step whose errors are real. Only arguments that do not fit are our fault."""
        _signature_of(function).bind(*args, **kwargs)
        return self._with_real_errors(lambda: function(*args, **kwargs))

    def run(self, function: Function, /, *args: Any, **kwargs: Any) -> Any:
        """As `prepare`, for a step that does the original's work."""
        self.result = self.prepare(function, *args, **kwargs)
        return self.result

    def refuse(self, error: Exception) -> NoReturn:
        self.real_error = error
        raise error

    def _with_real_errors(self, work: Callable[[], Any]) -> Any:
        try:
            return work()
        except Exception as error:
            self.real_error = error
            raise
