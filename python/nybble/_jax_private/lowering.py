"""What JAX lowers only for the platforms that it knows."""

from typing import Any

from nybble._jax_private.calls import Call
from nybble._jax_private.patching import Feature
from nybble._jax_private.rules import lower_as, wrap_rule

# Their general rules are loops, or in older releases refusals, where the CPU's call LAPACK.
_BETTER_ON_CPU = frozenset({"eig", "eigh", "lu", "ormqr", "schur", "svd", "tridiagonal_solve"})


def allow_donation(feature: Feature) -> None:
    from jax._src.interpreters import mlir

    feature.add(mlir._platforms_with_donation, feature.platform)


def borrow_cpu_lowerings(feature: Feature) -> None:
    """The CPU's rules, whenever registered, serve the primitives that have no general one."""
    from jax._src.interpreters import mlir

    general, by_platform = mlir._lowerings, mlir._platform_specific_lowerings

    def find_cpu_rule(_: Call, primitive: Any) -> Any:
        is_needed = primitive not in general or primitive.name in _BETTER_ON_CPU
        return by_platform["cpu"].get(primitive) if is_needed else None

    borrowed = feature.patched(lambda primitive: None, find_cpu_rule)

    class Rules(dict[Any, Any]):
        def __contains__(self, primitive: Any) -> bool:
            return super().__contains__(primitive) or borrowed(primitive) is not None

        def __missing__(self, primitive: Any) -> Any:
            if (rule := borrowed(primitive)) is None:
                raise KeyError(primitive)
            return rule

        def get(self, primitive: Any, default: Any = None) -> Any:
            return self[primitive] if primitive in self else default  # noqa: SIM401

    # This is never taken back, since others put their rules in it. Once lost, it borrows nothing.
    by_platform[feature.platform] = Rules(by_platform[feature.platform])


def take_cpu_branches(feature: Feature) -> None:
    """Where lax.platform_dependent has neither a branch for us nor a default."""
    from jax._src.lax.control_flow import conditionals

    def is_served(branches: Any) -> bool:
        return not branches or any(names is None or feature.platform in names for names in branches)

    def claimed(branches: Any) -> Any:
        return tuple((*n, feature.platform) if "cpu" in n else n for n in branches)

    @wrap_rule(feature, conditionals.cond_p)
    def lower_cond(call: Call, *, branches_platforms: Any = None) -> Any:
        if is_served(branches_platforms):
            return call.proceed()
        return call.proceed(branches_platforms=claimed(branches_platforms))

    @wrap_rule(feature, conditionals.platform_index_p)
    def lower_index(call: Call, *, platforms: Any, has_default: bool = False) -> Any:
        if has_default or is_served(platforms):
            return call.proceed()
        return call.proceed(platforms=claimed(platforms))


def borrow_gpu_collectives(feature: Feature) -> None:
    """They are plain StableHLO, but JAX lowers them only for GPUs."""
    from jax._src.lax import parallel

    primitives = [parallel.pbroadcast_p, parallel.psend_p, parallel.precv_p]
    if hasattr(parallel, "pbroadcast_dynamic_p"):  # Later releases take a traced source.
        primitives.append(parallel.pbroadcast_dynamic_p)
    for primitive in primitives:
        wrap_rule(feature, primitive, "cuda")(lambda call, ctx: lower_as("cuda", call, ctx))


def call_cpu_exports(feature: Feature) -> None:
    from jax._src.export import _export

    # JAX loads LAPACK only for a module that was exported for the CPU.
    load_libraries = getattr(_export, "_ensure_backends_initialized", lambda _: None)

    @wrap_rule(feature, _export.call_exported_p)
    def lower(call: Call, ctx: Any, *, exported: Any) -> Any:
        if feature.platform in exported.platforms:
            load_libraries(("cpu",))
        elif "cpu" in exported.platforms and len(ctx.module_context.platforms) == 1:
            return lower_as("cpu", call, ctx)
        return call.proceed()
