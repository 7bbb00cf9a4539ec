"""Every private name of JAX that the package uses.

JAX decides what a platform can do by its name, in lists that a plugin has no public way to join.
Each feature looks up its own names before it changes anything, so a name that a release has moved
costs that feature, with a warning, and never the whole plugin.
"""

import codecs
import dataclasses
import functools
import os
import re
import warnings
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jaxlib.version
import numpy as np

from nybble import buffer_callbacks, ffi_registry


def jaxlib_version() -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", jaxlib.version.__version__)[:3]))


def is_registered(platform: str) -> bool:
    from jax._src import xla_bridge

    return platform in getattr(xla_bridge, "_backend_factories", ())


def register_plugin(
    platform: str, library: str, priority: int, options: dict[str, Any] | None = None
) -> None:
    from jax._src import xla_bridge

    xla_bridge.register_plugin(platform, library_path=library, priority=priority, options=options)


def backends_are_initialized() -> bool:
    from jax._src import xla_bridge

    return bool(getattr(xla_bridge, "_backends", None))


class _Overlay:
    """Passes for another object, but for some of its attributes."""

    def __init__(self, original: Any, **attributes: Any) -> None:
        vars(self).update(attributes, _original=original)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._original, name)


def _wrap(owner: Any, name: str) -> Callable[[Callable[..., Any]], None]:
    """Puts a function in the place of another, which it gets as its first argument."""
    original = getattr(owner, name)

    def replace(wrapper: Callable[..., Any]) -> None:
        @functools.wraps(original)
        def wrapped(*args: Any, **kwargs: Any) -> Any:
            return wrapper(original, *args, **kwargs)

        setattr(owner, name, wrapped)

    return replace


def _wrap_rule(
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


def _lower_as(
    platform: str, rule: Callable[..., Any], ctx: Any, /, *args: Any, **params: Any
) -> Any:
    """Has a rule do what it would for another platform."""
    theirs = dataclasses.replace(
        ctx, module_context=_Overlay(ctx.module_context, platforms=(platform,))
    )
    results = rule(theirs, *args, **params)
    ctx.tokens_out = theirs.tokens_out
    return results


def _silence_experimental_warning(platform: str) -> None:
    """JAX would print it in every program on the machine, whether that uses us or not."""
    from jax._src import xla_bridge

    xla_bridge._backend_factories[platform].experimental = False


def _keep_builtin_cpu(platform: str) -> None:
    """JAX and many programs ask for jax.devices("cpu"), whatever JAX_PLATFORMS says."""
    from jax._src import xla_bridge

    start, _ = xla_bridge._init_backend, xla_bridge._backends

    @_wrap(xla_bridge._backend_factories[platform], "factory")
    def start_both(start_ours: Callable[[], Any]) -> Any:
        ours = start_ours()
        chosen = getattr(jax.config, "jax_platforms", None)
        if chosen and "cpu" not in chosen.split(","):
            xla_bridge._backends["cpu"] = start("cpu")
        return ours


def _allow_donation(platform: str) -> None:
    from jax._src.interpreters import mlir

    mlir._platforms_with_donation.append(platform)


def _allow_persistent_cache(platform: str) -> None:
    from jax._src import compilation_cache

    @_wrap(compilation_cache, "is_cache_used")
    def also_for_us(is_cache_used: Callable[[Any], bool], backend: Any) -> bool:
        is_ours = backend.platform == platform
        return is_cache_used(_Overlay(backend, platform="cpu") if is_ours else backend)


# Their general rules are loops, or in older releases refusals, where the CPU's call LAPACK.
_BETTER_ON_CPU = frozenset({"eig", "eigh", "lu", "ormqr", "schur", "svd", "tridiagonal_solve"})


def _borrow_cpu_lowerings(platform: str) -> None:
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


def _take_cpu_branches(platform: str) -> None:
    """Where lax.platform_dependent has neither a branch for us nor a default."""
    from jax._src.lax.control_flow import conditionals

    def claim(parameter: str, rule: Callable[..., Any], *args: Any, **params: Any) -> Any:
        branches = params.get(parameter) or ()
        is_served = any(names is None or platform in names for names in branches)
        if branches and not is_served and not params.get("has_default"):
            params[parameter] = tuple((*n, platform) if "cpu" in n else n for n in branches)
        return rule(*args, **params)

    index, cond = conditionals.platform_index_p, conditionals.cond_p
    _wrap_rule(cond, platform)(functools.partial(claim, "branches_platforms"))
    _wrap_rule(index, platform)(functools.partial(claim, "platforms"))


def _borrow_gpu_collectives(platform: str) -> None:
    """They are plain StableHLO, but JAX lowers them only for GPUs."""
    from jax._src.interpreters import mlir
    from jax._src.lax import parallel

    rules = mlir._platform_specific_lowerings["cuda"]
    for primitive in (parallel.pbroadcast_p, parallel.psend_p, parallel.precv_p):
        _wrap_rule(primitive, platform, rules)(functools.partial(_lower_as, "cuda"))


def _call_cpu_exports(platform: str) -> None:
    from jax._src.export import _export

    # JAX loads LAPACK only for a module that was exported for the CPU.
    load_libraries = getattr(_export, "_ensure_backends_initialized", lambda _: None)

    @_wrap_rule(_export.call_exported_p, platform)
    def lower(rule: Callable[..., Any], ctx: Any, *args: Any, exported: Any, **params: Any) -> Any:
        if platform in exported.platforms:
            load_libraries(("cpu",))
        elif "cpu" in exported.platforms and len(ctx.module_context.platforms) == 1:
            rule = functools.partial(_lower_as, "cpu", rule)
        return rule(ctx, *args, exported=exported, **params)


def _borrow_cpu_handlers(platform: str) -> None:
    """FFI targets and types for the CPU, jaxlib's LAPACK among them, serve us too."""
    from jax._src.lib import xla_client

    served = (platform, "cpu", "Host")

    def register_target(name: str, handler: Any, api_version: int = 0, *_: Any, **__: Any) -> None:
        # jaxlib's own xla_* targets reach into XLA's runtime, past the public interface.
        if not name.startswith("xla_"):
            (ffi_registry.register_handler if api_version else ffi_registry.register_untyped)(
                name, handler
            )

    def share(function: str, waiting: Any, ours: Callable[..., None]) -> None:
        """JAX keeps what is registered before a platform starts in lists, by its XLA name."""
        for key in served:
            for entry in waiting.get(key, ()):
                ours(*entry)

        @_wrap(xla_client, function)
        def both(
            theirs: Any, name: str, thing: Any, platform: str = "cpu", *args: Any, **kwargs: Any
        ) -> None:
            theirs(name, thing, platform, *args, **kwargs)
            if platform in served:
                ours(name, thing, *args, **kwargs)

    for name, handler in xla_client.custom_call_targets("cpu").items():
        register_target(name, handler, int(isinstance(handler, Mapping)))
    share("register_custom_call_target", xla_client._custom_callback, register_target)
    if hasattr(xla_client, "register_custom_type"):
        share("register_custom_type", xla_client._custom_type_id, ffi_registry.register_type)


def _never_reuse_lowering(primitive: Any) -> None:
    """Each use of a callback needs channels of its own."""
    from jax._src.interpreters import mlir

    getattr(mlir, "_uncacheable_primitives", set()).add(primitive)


def _homes_of_emit_python_callback() -> list[Any]:
    """The function has moved between these modules."""
    from jax._src import callback
    from jax._src.interpreters import mlir

    modules = (callback, mlir, jax.interpreters.mlir)
    return [module for module in modules if "emit_python_callback" in vars(module)] or [callback]


def _allow_callbacks(platform: str) -> None:
    """For a TPU, JAX lowers callbacks to StableHLO's own send and recv."""
    from jax._src import checkify

    def send_to_host(emit: Callable[..., Any], ctx: Any, *args: Any, **kwargs: Any) -> Any:
        if tuple(ctx.module_context.platforms) == (platform,):
            emit = functools.partial(_lower_as, "tpu", emit)
            kwargs.pop("partitioned", None)  # A program over whole arrays has one shard.
        return emit(ctx, *args, **kwargs)

    for home in _homes_of_emit_python_callback():
        _wrap(home, "emit_python_callback")(send_to_host)
    _never_reuse_lowering(checkify.check_p)


def _compute_within_callbacks(platform: str) -> None:
    """JAX puts a callback's arguments on the "cpu" device. As the default backend, we are that."""
    from jax._src import callback, debugging

    def local_devices(backend: str) -> Any:
        return jax.local_devices(backend=None if jax.default_backend() == platform else backend)

    for module, name in ((callback, "xb"), (debugging, "xla_bridge")):
        setattr(module, name, _Overlay(getattr(module, name), local_devices=local_devices))


def _allow_buffer_callbacks(platform: str) -> None:
    """jaxlib's handler needs XLA's runtime, so they become ordinary callbacks."""
    from jax._src import buffer_callback

    context = buffer_callbacks.ExecutionContext(buffer_callback.ExecutionStage.EXECUTE)
    home = _homes_of_emit_python_callback()[0]

    @_wrap_rule(buffer_callback.buffer_callback_p, platform)
    def lower(_rule: Any, ctx: Any, *operands: Any, callback: Any, **params: Any) -> Any:
        result_types = ctx.avals_out

        def run(*arrays: Any) -> Any:
            aliases = params["input_output_aliases"]
            inputs, outputs = buffer_callbacks.make_buffers(arrays, result_types, aliases)
            args, kwargs = params["in_tree"].unflatten(inputs)
            if (
                callback(context, params["out_tree"].unflatten(outputs), *args, **kwargs)
                is not None
            ):
                raise ValueError("buffer_callback callback must not return any values.")
            return outputs

        return home.emit_python_callback(
            ctx, run, None, operands, ctx.avals_in, result_types, has_side_effect=True
        )[0]

    _never_reuse_lowering(buffer_callback.buffer_callback_p)


def _ignore_custom_partitioning(platform: str) -> None:
    """A sharded program runs on whole arrays, so the function needs no partitioning."""
    from jax._src import core, custom_partitioning
    from jax._src.interpreters import mlir

    lower_fun, as_function = mlir.lower_fun, core.jaxpr_as_fun

    @_wrap_rule(custom_partitioning.custom_partitioning_p, platform)
    def lower(_rule: Any, ctx: Any, *operands: Any, call: Any, **_: Any) -> Any:
        return lower_fun(as_function(call), multiple_results=True)(ctx, *operands)


def _inspect_shardings(platform: str) -> None:
    """Within a program an array is whole, so it has no sharding but that of its type."""
    from jax._src import debugging

    @_wrap_rule(debugging.inspect_sharding_p, platform)
    def lower(rule: Callable[..., Any], ctx: Any, operand: Any, *, callback: Any) -> Any:
        context = ctx.module_context.axis_context
        mesh = getattr(context, "mesh", None)
        if mesh is None:
            devices = np.array(context.device_assignment)
            if devices.size == 1:
                return rule(ctx, operand, callback=callback)
            axes = getattr(getattr(context, "abstract_mesh", None), "shape", None) or {
                "devices": -1
            }
            mesh = jax.sharding.Mesh(devices.reshape(*axes.values()), tuple(axes))
        spec = getattr(getattr(ctx.avals_in[0], "sharding", None), "spec", ())
        callback(jax.sharding.NamedSharding(mesh, jax.sharding.PartitionSpec(*spec)))
        return []


def _allow_dlpack(platform: str) -> None:
    """jaxlib speaks DLPack only for its own CPU, with which we can share memory."""
    from jax._src import array, dlpack

    def through_cpu(method: Callable[..., Any], x: Any, *args: Any, **kwargs: Any) -> Any:
        if len(x.devices()) == 1 and x.device.platform == platform:
            with jax.transfer_guard("allow"):
                x = jax.device_put(np.asarray(x), jax.local_devices(backend="cpu")[0])
        return method(x, *args, **kwargs)

    _wrap(array.ArrayImpl, "__dlpack__")(through_cpu)
    _wrap(array.ArrayImpl, "__dlpack_device__")(through_cpu)

    @_wrap(dlpack, "_place_array")
    def place(theirs: Any, x: Any, device: Any, source: Any, copy: bool | None, *more: Any) -> Any:
        target = device.platform if device else jax.default_backend()
        if target == platform and source.platform == "cpu" and not any(more):
            with jax.transfer_guard("allow"):
                return jax.device_put(np.array(x) if copy else np.asarray(x), device)
        return theirs(x, device, source, copy, *more)

    def check(theirs: Any, device: Any, source: Any, copy: bool | None) -> None:
        if not (device and device.platform == platform and source.platform == "cpu"):
            theirs(device, source, copy)

    if hasattr(dlpack, "_check_device"):  # Earlier releases check within _place_array.
        _wrap(dlpack, "_check_device")(check)


def _allow_asarray_without_copy(platform: str) -> None:
    from jax._src.numpy import array_constructors

    @_wrap(array_constructors, "_get_platform")
    def as_cpu(get_platform: Callable[..., str], device: Any) -> str:
        name = get_platform(device)
        return "cpu" if name == platform else name


def _show_compiled_text(platform: str) -> None:
    """PJRT has no format for our programs. The plugin quotes the text, or puts it in a refusal."""

    @_wrap(jax.stages.Compiled, "as_text")
    def also_for_us(as_text: Callable[[Any], str | None], compiled: Any) -> str | None:
        executable = compiled.runtime_executable()
        if executable is None or executable.client.platform != platform:
            return as_text(compiled)
        try:
            signature = executable.hlo_modules()[0].to_string()
        except RuntimeError as refusal:
            return str(refusal).partition("\n")[2]
        quoted = re.search(r'backend_config="(.*)"', signature)
        return codecs.decode(quoted[1], "unicode_escape") if quoted else signature


def _analyse_before_compiling(platform: str) -> None:
    """JAX has no way to ask a plugin for a lowered program's costs, but we compile quickly."""
    from jax._src.interpreters import pxla

    @_wrap(pxla.MeshComputation, "cost_analysis")
    def also_for_us(cost_analysis: Callable[[Any], Any], lowered: Any) -> Any:
        if lowered.compile_args["backend"].platform != platform:
            return cost_analysis(lowered)
        costs = lowered.compile().cost_analysis()
        return costs[0] if isinstance(costs, list) else costs


def _refuse_to_compile_after_fork(platform: str) -> None:
    """Later jaxlibs compile on threads of their own, for which a child would wait for ever."""
    from jax._src import compiler

    first_to_compile: dict[str, int] = {}

    @_wrap(compiler, "compile_or_get_cached")
    def unless_forked(compile_: Callable[..., Any], backend: Any, *args: Any, **kwargs: Any) -> Any:
        process = first_to_compile.setdefault(backend.platform, os.getpid())
        if backend.platform == platform and process != os.getpid():
            raise RuntimeError(
                "JAX cannot compile in a forked process, since its threads stayed in the parent. "
                'Compile before the fork, or use the "spawn" method of multiprocessing.'
            )
        return compile_(backend, *args, **kwargs)


class _Feature(NamedTuple):
    name: str
    enable: Callable[[str], None]
    granted_to_cpu: bool = False  # JAX gives it to whatever has the name "cpu".
    since: tuple[int, ...] = ()  # The first release that it applies to.


_FEATURES = (
    _Feature("a quiet start", _silence_experimental_warning),
    _Feature('jax.devices("cpu") beside it', _keep_builtin_cpu, granted_to_cpu=True),
    _Feature("buffer donation", _allow_donation, granted_to_cpu=True),
    _Feature("the persistent cache", _allow_persistent_cache, granted_to_cpu=True),
    _Feature("the CPU's lowering rules", _borrow_cpu_lowerings, granted_to_cpu=True),
    _Feature("the CPU's branches", _take_cpu_branches, granted_to_cpu=True),
    _Feature("pbroadcast, psend and precv", _borrow_gpu_collectives, since=(0, 8)),
    _Feature(
        "functions exported for the CPU", _call_cpu_exports, granted_to_cpu=True, since=(0, 6)
    ),
    _Feature("FFI calls and LAPACK", _borrow_cpu_handlers),
    _Feature("Python callbacks", _allow_callbacks),
    _Feature(
        "the JAX code of callbacks", _compute_within_callbacks, granted_to_cpu=True, since=(0, 8)
    ),
    _Feature("buffer_callback", _allow_buffer_callbacks, since=(0, 6, 2)),
    _Feature("custom_partitioning", _ignore_custom_partitioning, since=(0, 4, 35)),
    _Feature("inspect_array_sharding", _inspect_shardings),
    _Feature("DLPack", _allow_dlpack, granted_to_cpu=True),
    _Feature("asarray(copy=False)", _allow_asarray_without_copy, granted_to_cpu=True, since=(0, 8)),
    _Feature("compiled.as_text()", _show_compiled_text),
    _Feature("lowered.cost_analysis()", _analyse_before_compiling),
    _Feature("an error after fork()", _refuse_to_compile_after_fork, since=(0, 10)),
)


def enable_features(platform: str) -> None:
    """Gives a registered platform what JAX keeps for the platforms that it knows."""
    for feature in _FEATURES:
        if (platform == "cpu" and feature.granted_to_cpu) or jaxlib_version() < feature.since:
            continue
        try:
            feature.enable(platform)
        except (AttributeError, ImportError, LookupError, TypeError) as error:
            message = f"Nybble cannot have {feature.name} in JAX {jax.__version__}: {error!r}"
            warnings.warn(message, stacklevel=2)
