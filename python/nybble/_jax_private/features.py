"""The features that a platform gets once it is in use."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax

from nybble._jax_private import (
    arithmetic,
    callbacks,
    compiling,
    exchange,
    ffi,
    lowering,
    registration,
    sharding,
    waiting,
)
from nybble._jax_private.patching import Feature, warn


class _Row(NamedTuple):
    name: str
    make_changes: Callable[[Feature], None]
    since: tuple[int, ...] = ()  # The first release that it applies to.


# JAX gives these to whatever has the name "cpu".
_GRANTED_TO_CPU = (
    _Row('jax.devices("cpu") beside it', registration.keep_builtin_cpu),
    _Row("a start without Gloo", registration.leave_out_gloo, since=(0, 5, 1)),
    _Row("buffer donation", lowering.allow_donation),
    _Row("the persistent cache", compiling.allow_persistent_cache),
    _Row("the CPU's lowering rules", lowering.borrow_cpu_lowerings),
    _Row("the CPU's branches", lowering.take_cpu_branches),
    _Row("functions exported for the CPU", lowering.call_cpu_exports, since=(0, 6)),
    _Row("the JAX code of callbacks", callbacks.compute_within_callbacks, since=(0, 8)),
    _Row("DLPack", exchange.allow_dlpack),
    _Row("asarray(copy=False)", exchange.allow_asarray_without_copy, since=(0, 8)),
)
_FOR_ANY_NAME = (
    _Row("a quiet start", registration.start_quietly),
    _Row("a quiet end of a job", registration.end_quietly, since=(0, 8)),
    _Row("pbroadcast, psend and precv", lowering.borrow_gpu_collectives, since=(0, 8)),
    _Row("polygamma and zeta at negative arguments", arithmetic.keep_zeta_whole, since=(0, 4, 35)),
    _Row("fast special functions", arithmetic.vectorise_special_functions, since=(0, 4, 35)),
    _Row("arithmetic on int1", arithmetic.give_int1_its_sign, since=(0, 10)),
    _Row("FFI calls and LAPACK", ffi.borrow_cpu_handlers),
    _Row("Python callbacks", callbacks.allow_callbacks),
    _Row("buffer_callback", callbacks.allow_buffer_callbacks, since=(0, 6, 2)),
    _Row("custom_partitioning", sharding.partition_custom_functions, since=(0, 4, 35)),
    _Row("inspect_array_sharding", sharding.inspect_shardings),
    _Row("caching by the time of machine code", compiling.count_code_generation),
    _Row("compiled.as_text()", compiling.show_compiled_text),
    _Row("lowered.cost_analysis()", compiling.analyse_before_compiling),
    _Row("an error after fork()", compiling.refuse_to_compile_after_fork, since=(0, 10)),
    _Row("Ctrl-C", waiting.end_programs_on_interrupt, since=(0, 10)),
)


def _warn_of_loss(name: str, fault: Exception) -> None:
    warn(f"Nybble cannot have {name} in JAX {jax.__version__}: {fault!r}")


def enable_features(platform: str) -> None:
    """Gives a registered platform what JAX keeps for the platforms that it knows."""
    for row in _FOR_ANY_NAME if platform == "cpu" else _GRANTED_TO_CPU + _FOR_ANY_NAME:
        if registration.jaxlib_version() >= row.since:
            Feature(platform, functools.partial(_warn_of_loss, row.name)).enable(row.make_changes)
