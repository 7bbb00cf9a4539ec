"""What JAX lowers only for the platforms that it knows."""

import functools
from collections.abc import Callable
from typing import Any

from nybble._jax_private.patching import lower_as, wrap_rule


def allow_donation(platform: str) -> None:
    from jax._src.interpreters import mlir

    mlir._platforms_with_donation.append(platform)


# Their general rules are loops, or in older releases refusals, where the CPU's call LAPACK.
_BETTER_ON_CPU = frozenset({"eig", "eigh", "lu", "ormqr", "schur", "svd", "tridiagonal_solve"})


def borrow_cpu_lowerings(platform: str) -> None:
    """The CPU's rules, whenever registered, serve the primitives that have no general one."""
    from jax._src.interpreters import mlir

    general, by_platform = mlir._lowerings, mlir._platform_specific_lowerings

    class Rules(dict[Any, Any]):
        def __contains__(self, primitive: Any) -> bool:
            return super().__contains__(primitive) or (
                primitive in by_platform["cpu"]
                and (primitive not in general or primitive.name in _BETTER_ON_CPU)
            )

        def __missing__(self, primitive: Any) -> Any:
            if primitive not in self:
                raise KeyError(primitive)
            return by_platform["cpu"][primitive]

        def get(self, primitive: Any, default: Any = None) -> Any:
            return self[primitive] if primitive in self else default  # noqa: SIM401

    by_platform[platform] = Rules(by_platform[platform])


def take_cpu_branches(platform: str) -> None:
    """Where lax.platform_dependent has neither a branch for us nor a default."""
    from jax._src.lax.control_flow import conditionals

    def claim(parameter: str, rule: Callable[..., Any], *args: Any, **params: Any) -> Any:
        branches = params.get(parameter) or ()
        is_served = any(names is None or platform in names for names in branches)
        if branches and not is_served and not params.get("has_default"):
            params[parameter] = tuple((*n, platform) if "cpu" in n else n for n in branches)
        return rule(*args, **params)

    index, cond = conditionals.platform_index_p, conditionals.cond_p
    wrap_rule(cond, platform)(functools.partial(claim, "branches_platforms"))
    wrap_rule(index, platform)(functools.partial(claim, "platforms"))


def borrow_gpu_collectives(platform: str) -> None:
    """They are plain StableHLO, but JAX lowers them only for GPUs."""
    from jax._src.interpreters import mlir
    from jax._src.lax import parallel

    rules = mlir._platform_specific_lowerings["cuda"]
    for primitive in (parallel.pbroadcast_p, parallel.psend_p, parallel.precv_p):
        wrap_rule(primitive, platform, rules)(functools.partial(lower_as, "cuda"))


def call_cpu_exports(platform: str) -> None:
    from jax._src.export import _export

    # JAX loads LAPACK only for a module that was exported for the CPU.
    load_libraries = getattr(_export, "_ensure_backends_initialized", lambda _: None)

    @wrap_rule(_export.call_exported_p, platform)
    def lower(rule: Callable[..., Any], ctx: Any, *args: Any, exported: Any, **params: Any) -> Any:
        if platform in exported.platforms:
            load_libraries(("cpu",))
        elif "cpu" in exported.platforms and len(ctx.module_context.platforms) == 1:
            rule = functools.partial(lower_as, "cpu", rule)
        return rule(ctx, *args, exported=exported, **params)
