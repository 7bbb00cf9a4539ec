"""Compiling, caching and looking at programs."""

import codecs
import os
import re
from typing import Any

import jax

from nybble._jax_private.calls import Call
from nybble._jax_private.patching import Feature, Overlay

_SECONDS_PER_CODE_BYTE = 4e-6


def allow_persistent_cache(feature: Feature) -> None:
    from jax._src import compilation_cache, config

    @feature.wrap(compilation_cache, "is_cache_used")
    def as_cpu(call: Call, backend: Any) -> Any:
        if backend.platform != feature.platform:
            return call.proceed()
        # JAX would work out a key all the same, which takes longer than we do to compile.
        if not config.compilation_cache_dir.value and compilation_cache._cache is None:
            return False
        return call.attempt(backend=Overlay(backend, platform="cpu"))


def count_code_generation(feature: Feature) -> None:
    """JAX caches what took long to compile, and we leave most of that time until later."""
    from jax._src import compiler

    @feature.wrap(compiler, "_cache_write")
    def with_machine_code(
        call: Call,
        cache_key: Any,
        compile_time_secs: float,
        module_name: Any,
        backend: Any,
        executable: Any,
    ) -> Any:
        if backend.platform != feature.platform:
            return call.proceed()
        later = executable.size_of_generated_code_in_bytes() * _SECONDS_PER_CODE_BYTE
        return call.proceed(compile_time_secs=compile_time_secs + later)


def show_compiled_text(feature: Feature) -> None:
    """PJRT has no format for our programs. The plugin quotes the text, or puts it in a refusal."""

    @feature.wrap(jax.stages.Compiled, "as_text")
    def also_for_us(call: Call, self: Any) -> Any:
        try:
            executable = self.runtime_executable()
        except NotImplementedError:  # Users can make stages of their own.
            return call.proceed()
        client = getattr(executable, "client", None)
        if client is None or client.platform != feature.platform:
            return call.proceed()
        call.expect_no_other_arguments()
        try:
            signature = executable.hlo_modules()[0].to_string()
        except RuntimeError as refusal:
            return str(refusal).partition("\n")[2]
        quoted = re.search(r'backend_config="(.*)"', signature)
        return codecs.decode(quoted[1], "unicode_escape") if quoted else signature


def analyse_before_compiling(feature: Feature) -> None:
    """JAX has no way to ask a plugin for a lowered program's costs, but we compile quickly."""
    from jax._src.interpreters import pxla

    @feature.wrap(pxla.MeshComputation, "cost_analysis")
    def also_for_us(call: Call, self: Any) -> Any:
        backend = self.compile_args["backend"]
        if backend is None or backend.platform != feature.platform:
            return call.proceed()
        call.expect_no_other_arguments()
        costs = call.prepare(self.compile).cost_analysis()
        return costs[0] if isinstance(costs, list) else costs


def refuse_to_compile_after_fork(feature: Feature) -> None:
    """Later jaxlibs compile on threads of their own, for which a child would wait for ever."""
    from jax._src import compiler

    first_to_compile: dict[str, int] = {}

    @feature.wrap(compiler, "compile_or_get_cached")
    def unless_forked(call: Call, backend: Any) -> Any:
        process = first_to_compile.setdefault(backend.platform, os.getpid())
        if backend.platform == feature.platform and process != os.getpid():
            message = (
                "JAX cannot compile in a forked process, since its threads stayed in the parent. "
                'Compile before the fork, or use the "spawn" method of multiprocessing.'
            )
            call.refuse(RuntimeError(message))
        return call.proceed()
