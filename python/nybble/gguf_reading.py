"""Reads GGUF tensors into arrays, a chunk at a time and on several threads."""

import dataclasses
import functools
import math
import os
import warnings
from collections.abc import Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from typing import Any

import jax
import numpy as np

from nybble.gguf_blocks import BLOCK_TYPES
from nybble.gguf_header import Tensor
from nybble.packing import adopt_packed, aligned_bytes
from nybble.progress import progress
from nybble.quantized_array import QuantizedArray

_PLAIN_TYPES = {
    "BF16": "bfloat16",
    **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"I{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
}
# A chunk stays in the cache, yet keeps NumPy busy for longer than it takes to pass the GIL on.
_CHUNK_BYTES = 1 << 19
_MOST_THREADS = 4


@dataclasses.dataclass(frozen=True)
class Joined:
    """Tensors of one type that become one array. Joining them later would take a copy."""

    tensors: tuple[Tensor, ...]
    shape: tuple[int, ...]

    @property
    def kind(self) -> str:
        return self.tensors[0].kind

    @property
    def size(self) -> int:
        return sum(tensor.size for tensor in self.tensors)


def read_arrays(
    wanted: dict[str, Joined], label: str, device: Any
) -> dict[str, jax.Array | QuantizedArray]:
    tensors = [tensor for joined in wanted.values() for tensor in joined.tensors]
    _require_readable(tensors)
    _warn_of_floats(tensors, label)
    with (
        progress(label, sum(tensor.size for tensor in tensors)) as advance,
        ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS)) as threads,
    ):
        reader = _Reader(threads, advance, device)
        # For a moment, an array is held twice. That adds least to the peak if the large come first.
        by_size = sorted(wanted, key=lambda name: -wanted[name].size)
        arrays = {name: reader.read(wanted[name]) for name in by_size}
    return {name: arrays[name] for name in wanted}


def _block_bytes(kind: str) -> int:
    import gguf

    return int(gguf.GGML_QUANT_SIZES[gguf.GGMLQuantizationType[kind]][1])


def _decode(kind: str, blocks: np.ndarray) -> np.ndarray:
    import gguf

    return gguf.dequantize(blocks.reshape(1, -1), gguf.GGMLQuantizationType[kind])


@functools.cache
def _can_decode(kind: str) -> bool:
    try:
        _decode(kind, np.zeros(_block_bytes(kind), np.uint8))
    except NotImplementedError:
        return False
    return True


def _becomes_floats(tensor: Tensor) -> bool:
    return tensor.kind not in BLOCK_TYPES and tensor.kind not in _PLAIN_TYPES


def _require_readable(tensors: list[Tensor]) -> None:
    for tensor in sorted(tensors, key=lambda tensor: (tensor.path, tensor.offset)):
        if _becomes_floats(tensor) and not _can_decode(tensor.kind):
            raise ValueError(
                f"{tensor} has the type {tensor.kind}, "
                "which neither Nybble nor the installed gguf package can decode"
            )
        if tensor.size and tensor.offset + tensor.size > tensor.path.stat().st_size:
            raise _truncated(tensor)


def _truncated(tensor: Tensor) -> ValueError:
    return ValueError(
        f"{tensor.path} is truncated: it has {tensor.path.stat().st_size} bytes, "
        f"but tensor {tensor.name!r} ends at {tensor.offset + tensor.size}"
    )


def _warn_of_floats(tensors: list[Tensor], label: str) -> None:
    if widened := list(filter(_becomes_floats, tensors)):
        kinds = ", ".join(sorted({tensor.kind for tensor in widened}))
        wide = sum(4 * math.prod(tensor.shape) for tensor in widened) / 2**20
        packed = sum(tensor.size for tensor in widened) / 2**20
        warnings.warn(
            f"{kinds} cannot stay packed, so {len(widened)} of the tensors of {label} load as "
            f"float32 and take {wide:.1f} MiB instead of {packed:.1f} MiB",
            stacklevel=4,
        )


def _read_into(target: np.ndarray, tensor: Tensor, start: int) -> None:
    # Through a memory map, the whole file would stay resident beside the arrays.
    with open(tensor.path, "rb") as file:
        file.seek(tensor.offset + start)
        if file.readinto(target.data) < target.size:
            raise _truncated(tensor)


# Stores the bytes of a tensor from some offset on, as a range of the blocks of the whole array.
_Store = Callable[[Tensor, int, slice], None]


@dataclasses.dataclass(frozen=True)
class _Reader:
    threads: Executor
    advance: Callable[[int], object]
    device: Any

    def read(self, joined: Joined) -> jax.Array | QuantizedArray:
        if joined.kind in BLOCK_TYPES:
            return self.read_packed(joined)
        if joined.kind in _PLAIN_TYPES:
            return self.read_plain(joined)
        return self.read_as_floats(joined)

    def read_plain(self, joined: Joined) -> jax.Array:
        data = aligned_bytes(joined.size)
        elements = data.reshape(-1, _block_bytes(joined.kind))
        self.each_chunk(joined, lambda tensor, start, at: _read_into(elements[at], tensor, start))
        dtype, subject = _PLAIN_TYPES[joined.kind], str(joined.tensors[0])
        return adopt_packed(data, dtype, joined.shape, self.device, subject)

    def read_packed(self, joined: Joined) -> QuantizedArray:
        kind = BLOCK_TYPES[joined.kind]
        count = math.prod(joined.shape) // kind.weights
        data = {name: aligned_bytes(count * field.size) for name, field in kind.fields.items()}

        def store(tensor: Tensor, start: int, at: slice) -> None:
            blocks = _read_blocks(tensor, start, at.stop - at.start)
            for name, field in kind.fields.items():
                field.fill(blocks, data[name].reshape(count, -1)[at])

        self.each_chunk(joined, store)
        return kind.assemble(data, joined.shape, self.device)

    def read_as_floats(self, joined: Joined) -> jax.Array:
        data = aligned_bytes(4 * math.prod(joined.shape))
        count = joined.size // _block_bytes(joined.kind)

        def store(tensor: Tensor, start: int, at: slice) -> None:
            blocks = _read_blocks(tensor, start, at.stop - at.start)
            floats = data.view(np.float32).reshape(count, -1)[at]
            with np.errstate(all="ignore"):
                floats[:] = _decode(joined.kind, blocks).reshape(floats.shape)

        # Decoding makes several temporary arrays, each up to 20 times the size of its chunk.
        self.each_chunk(joined, store, _CHUNK_BYTES // 8)
        return adopt_packed(data, "float32", joined.shape, self.device)

    def each_chunk(self, joined: Joined, store: _Store, chunk_bytes: int = _CHUNK_BYTES) -> None:
        block_bytes = _block_bytes(joined.kind)
        step = chunk_bytes // block_bytes
        chunks = []
        done = 0
        for tensor in joined.tensors:
            count = tensor.size // block_bytes
            for first in range(0, count, step):
                at = slice(done + first, done + min(first + step, count))
                chunks.append((tensor, first * block_bytes, at))
            done += count

        def run(chunk: tuple[Tensor, int, slice]) -> int:
            store(*chunk)
            return (chunk[2].stop - chunk[2].start) * block_bytes

        for size in self.threads.map(run, chunks) if len(chunks) > 1 else map(run, chunks):
            self.advance(size)


def _read_blocks(tensor: Tensor, start: int, count: int) -> np.ndarray:
    blocks = np.empty((count, _block_bytes(tensor.kind)), np.uint8)
    _read_into(blocks, tensor, start)
    return blocks
