"""The means of changing JAX."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any


class Overlay:
    """Passes for another object, but for some of its attributes."""

    def __init__(self, original: Any, **attributes: Any) -> None:
        vars(self).update(attributes, _original=original)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._original, name)


def wrap(owner: Any, name: str) -> Callable[[Callable[..., Any]], None]:
    """Puts a function in the place of another, which it gets as its first argument."""
    original = getattr(owner, name)

    def replace(wrapper: Callable[..., Any]) -> None:
        @functools.wraps(original)
        def wrapped(*args: Any, **kwargs: Any) -> Any:
            return wrapper(original, *args, **kwargs)

        setattr(owner, name, wrapped)

    return replace


def wrap_rule(
    primitive: Any, platform: str, source: Any = None
) -> Callable[[Callable[..., Any]], None]:
    """Gives a platform its own lowering rule. That gets the general one, or source's, first."""
    from jax._src.interpreters import mlir

    entry = (mlir._lowerings if source is None else source)[primitive]
    rules: Any = mlir._platform_specific_lowerings[platform]

    def register(wrapper: Callable[..., Any]) -> None:
        if callable(entry):  # Later releases keep options beside the rule.
            rules[primitive] = functools.partial(wrapper, entry)
        else:
            rules[primitive] = dataclasses.replace(
                entry, rule=functools.partial(wrapper, entry.rule)
            )

    return register


def lower_as(
    platform: str, rule: Callable[..., Any], ctx: Any, /, *args: Any, **params: Any
) -> Any:
    """Has a rule do what it would for another platform."""
    theirs = dataclasses.replace(
        ctx, module_context=Overlay(ctx.module_context, platforms=(platform,))
    )
    results = rule(theirs, *args, **params)
    ctx.tokens_out = theirs.tokens_out
    return results
