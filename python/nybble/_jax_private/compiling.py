"""Compiling, caching and looking at programs."""

import codecs
import os
import re
from collections.abc import Callable
from typing import Any

import jax

from nybble._jax_private.patching import Overlay, wrap


def allow_persistent_cache(platform: str) -> None:
    from jax._src import compilation_cache

    @wrap(compilation_cache, "is_cache_used")
    def also_for_us(is_cache_used: Callable[[Any], bool], backend: Any) -> bool:
        is_ours = backend.platform == platform
        return is_cache_used(Overlay(backend, platform="cpu") if is_ours else backend)


def show_compiled_text(platform: str) -> None:
    """PJRT has no format for our programs. The plugin quotes the text, or puts it in a refusal."""

    @wrap(jax.stages.Compiled, "as_text")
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


def analyse_before_compiling(platform: str) -> None:
    """JAX has no way to ask a plugin for a lowered program's costs, but we compile quickly."""
    from jax._src.interpreters import pxla

    @wrap(pxla.MeshComputation, "cost_analysis")
    def also_for_us(cost_analysis: Callable[[Any], Any], lowered: Any) -> Any:
        if lowered.compile_args["backend"].platform != platform:
            return cost_analysis(lowered)
        costs = lowered.compile().cost_analysis()
        return costs[0] if isinstance(costs, list) else costs


def refuse_to_compile_after_fork(platform: str) -> None:
    """Later jaxlibs compile on threads of their own, for which a child would wait for ever."""
    from jax._src import compiler

    first_to_compile: dict[str, int] = {}

    @wrap(compiler, "compile_or_get_cached")
    def unless_forked(compile_: Callable[..., Any], backend: Any, *args: Any, **kwargs: Any) -> Any:
        process = first_to_compile.setdefault(backend.platform, os.getpid())
        if backend.platform == platform and process != os.getpid():
            raise RuntimeError(
                "JAX cannot compile in a forked process, since its threads stayed in the parent. "
                'Compile before the fork, or use the "spawn" method of multiprocessing.'
            )
        return compile_(backend, *args, **kwargs)
