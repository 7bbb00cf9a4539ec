"""llama.cpp's matrix product, called through the libraries that llama-cpp-python builds."""

import ctypes
import functools
import importlib.util
import itertools
import os
from collections.abc import Callable
from ctypes import POINTER, c_bool, c_char_p, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any, ClassVar

import gguf
import numpy as np

THREADS = int(os.environ.get("NYBBLE_THREADS") or len(os.sched_getaffinity(0)))
# The types that it can repack on x86.
_REPACKED = ("Q4_0", "Q4_K", "IQ4_NL", "MXFP4")
_REPACKED_WITH_AVX512 = (*_REPACKED, "Q2_K")


class _Parameters(ctypes.Structure):
    _fields_: ClassVar = [("size", c_size_t), ("memory", c_void_p), ("no_alloc", c_bool)]


@functools.cache
def _library() -> ctypes.CDLL | None:
    folder = os.environ.get("LLAMA_CPP_LIB_PATH")
    spec = importlib.util.find_spec("llama_cpp")
    if folder is None and spec is not None and spec.origin is not None:
        folder = str(Path(spec.origin).parent / "lib")
    return None if folder is None else ctypes.CDLL(str(Path(folder) / "libggml.so"))


def _call(name: str, *arguments: Any, returns: Any = c_void_p) -> Any:
    function = getattr(_library(), f"ggml_{name}")
    function.restype = returns
    result = function(*arguments)
    return c_void_p(result) if returns is c_void_p else result


def describe() -> str | None:
    """The instruction sets that it was built for, or None if it is not installed."""
    if _library() is None:
        return None
    sets = [name for name in ("avx2", "avx512", "neon") if _call(f"cpu_has_{name}", returns=c_int)]
    return ", ".join(sets).upper() or "NO SIMD, so not a fair peer"


def _buffer_types() -> list[c_void_p]:
    """The plain one, and those that repack the weights as llama.cpp does when it loads a model."""
    registry = _call("backend_cpu_reg")
    address = _call("backend_reg_get_proc_address", registry, b"ggml_backend_dev_get_extra_bufts")
    list_extras = ctypes.CFUNCTYPE(POINTER(c_void_p), c_void_p)(address.value)
    extras = list_extras(_call("backend_reg_dev_get", registry, c_size_t(0)))
    found = map(c_void_p, itertools.takewhile(bool, (extras[i] for i in itertools.count())))
    repacking = [t for t in found if b"REPACK" in _call("backend_buft_name", t, returns=c_char_p)]
    return [_call("backend_cpu_buffer_type"), *repacking]


def _tensor(kind: int, data: np.ndarray, shape: tuple[int, int], buffer_type: c_void_p) -> c_void_p:
    context = _call("init", _Parameters(1 << 16, None, True))
    tensor = _call("new_tensor_2d", context, kind, c_int64(shape[1]), c_int64(shape[0]))
    _call("backend_alloc_ctx_tensors_from_buft", context, buffer_type)
    _call(
        "backend_tensor_set", tensor, c_void_p(data.ctypes.data), c_size_t(0), c_size_t(data.nbytes)
    )
    return tensor


def products(
    x: np.ndarray, kind: gguf.GGMLQuantizationType, blocks: np.ndarray
) -> dict[str, Callable[[], Any]]:
    """Calls that multiply `x` by a matrix, given as rows of bytes: one for each storage."""
    if _library() is None:
        return {}
    backend = _call("backend_cpu_init")
    _call("backend_cpu_set_n_threads", backend, THREADS)
    buffer_types = _buffer_types()
    repacked = _REPACKED_WITH_AVX512 if _call("cpu_has_avx512", returns=c_int) else _REPACKED
    calls: dict[str, Callable[[], Any]] = {}
    for index, buffer_type in enumerate(buffer_types):
        if index > 0 and kind.name not in repacked:
            continue
        weights = _tensor(int(kind), blocks, (len(blocks), x.shape[1]), buffer_type)
        context = _call("init", _Parameters(1 << 20, None, True))
        result = _call("mul_mat", context, weights, _tensor(0, x, x.shape, buffer_types[0]))
        graph = _call("new_graph", context)
        _call("build_forward_expand", graph, result)
        _call("backend_alloc_ctx_tensors", context, backend)
        compute = functools.partial(_call, "backend_graph_compute", backend, graph, returns=c_int)
        calls[f"llama.cpp {index}"] = compute
    return calls


def fastest(seconds: dict[str, float]) -> float:
    """Of the times of a race, the best of those calls."""
    return min((s for name, s in seconds.items() if name.startswith("llama")), default=np.nan)
