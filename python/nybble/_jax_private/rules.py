"""Patches of lowering rules."""

import dataclasses
from collections.abc import Callable
from typing import Any

from nybble._jax_private.calls import Call, Function
from nybble._jax_private.patching import Feature, Overlay


def wrap_rule(
    feature: Feature, primitive: Any, lender: str | None = None
) -> Callable[[Function], None]:
    """Decorates a patch of the general rule, or another platform's, to make it our own rule."""
    from jax._src.interpreters import mlir

    by_platform = mlir._platform_specific_lowerings
    entry: Any = (by_platform[lender] if lender else mlir._lowerings)[primitive]

    def register(patch: Function) -> None:
        if callable(entry):  # Later releases keep options beside the rule.
            ours = feature.patched(entry, patch)
        else:
            ours = dataclasses.replace(entry, rule=feature.patched(entry.rule, patch))
        feature.put(by_platform[feature.platform], primitive, ours)

    return register


def operands_of(call: Call, ctx: Any) -> tuple[Any, ...]:
    return call.args[len(call.args) - len(ctx.avals_in) :]


def lower_as(platform: str, call: Call, ctx: Any, **changes: Any) -> Any:
    """Has a rule do what it would for another platform."""
    module_context = Overlay(ctx.module_context, platforms=(platform,))
    # A rule among those of several platforms finds its own in a second place.
    own = {"platforms": (platform,)} if getattr(ctx, "platforms", None) else {}
    theirs = dataclasses.replace(ctx, module_context=module_context, **own)
    results = call.proceed(ctx=theirs, **changes)
    ctx.tokens_out = theirs.tokens_out
    return results
