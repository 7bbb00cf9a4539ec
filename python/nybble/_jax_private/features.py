"""The list of features."""

import warnings
from collections.abc import Callable
from typing import NamedTuple

import jax

from nybble._jax_private import (
    callbacks,
    compiling,
    exchange,
    ffi,
    lowering,
    registration,
    sharding,
)
from nybble._jax_private.registration import jaxlib_version


class _Feature(NamedTuple):
    name: str
    enable: Callable[[str], None]
    granted_to_cpu: bool = False  # JAX gives it to whatever has the name "cpu".
    since: tuple[int, ...] = ()  # The first release that it applies to.


_FEATURES = (
    _Feature("a quiet start", registration.silence_experimental_warning),
    _Feature('jax.devices("cpu") beside it', registration.keep_builtin_cpu, granted_to_cpu=True),
    _Feature("buffer donation", lowering.allow_donation, granted_to_cpu=True),
    _Feature("the persistent cache", compiling.allow_persistent_cache, granted_to_cpu=True),
    _Feature("the CPU's lowering rules", lowering.borrow_cpu_lowerings, granted_to_cpu=True),
    _Feature("the CPU's branches", lowering.take_cpu_branches, granted_to_cpu=True),
    _Feature("pbroadcast, psend and precv", lowering.borrow_gpu_collectives, since=(0, 8)),
    _Feature(
        "functions exported for the CPU",
        lowering.call_cpu_exports,
        granted_to_cpu=True,
        since=(0, 6),
    ),
    _Feature("FFI calls and LAPACK", ffi.borrow_cpu_handlers),
    _Feature("Python callbacks", callbacks.allow_callbacks),
    _Feature(
        "the JAX code of callbacks",
        callbacks.compute_within_callbacks,
        granted_to_cpu=True,
        since=(0, 8),
    ),
    _Feature("buffer_callback", callbacks.allow_buffer_callbacks, since=(0, 6, 2)),
    _Feature("custom_partitioning", sharding.ignore_custom_partitioning, since=(0, 4, 35)),
    _Feature("inspect_array_sharding", sharding.inspect_shardings),
    _Feature("DLPack", exchange.allow_dlpack, granted_to_cpu=True),
    _Feature(
        "asarray(copy=False)",
        exchange.allow_asarray_without_copy,
        granted_to_cpu=True,
        since=(0, 8),
    ),
    _Feature("compiled.as_text()", compiling.show_compiled_text),
    _Feature("lowered.cost_analysis()", compiling.analyse_before_compiling),
    _Feature("an error after fork()", compiling.refuse_to_compile_after_fork, since=(0, 10)),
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
