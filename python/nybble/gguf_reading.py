"""Reads GGUF tensors into arrays, one at a time."""

import dataclasses
import functools
import math
import warnings
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from nybble.gguf_blocks import BLOCK_TYPES, from_blocks
from nybble.gguf_header import Tensor
from nybble.packing import adopt_packed, aligned_bytes
from nybble.parallel import BYTES_IN_A_READ, for_each
from nybble.progress import progress
from nybble.quantized_array import QuantizedArray

_PLAIN_TYPES = {
    "BF16": "bfloat16",
    **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"I{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
}
# Taking blocks apart needs twice their size for a moment, so a tensor that is much of its model
# goes in slices. That costs a further copy.
_SLICES_IN_A_MODEL = 128
_LEAST_BYTES_IN_A_SLICE = 1 << 23
_MOST_BYTES_ALWAYS_WHOLE = 1 << 24
# The gguf package makes several temporary arrays of the decoded size.
_BLOCKS_DECODED_AT_A_TIME = 1 << 10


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
    total = sum(tensor.size for tensor in tensors)
    slice_bytes = max(total // _SLICES_IN_A_MODEL, _LEAST_BYTES_IN_A_SLICE)
    with progress(label, total) as advance:
        # Temporary arrays add least to the peak if the large come first.
        by_size = sorted(wanted, key=lambda name: -wanted[name].size)
        arrays = {
            name: _Reader(wanted[name], advance).array(slice_bytes, device) for name in by_size
        }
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


@dataclasses.dataclass
class _Reader:
    joined: Joined
    advance: Callable[[int], object]
    reached: int = 0

    def array(self, slice_bytes: int, device: Any) -> jax.Array | QuantizedArray:
        kind, shape, size = self.joined.kind, self.joined.shape, self.joined.size
        if kind in BLOCK_TYPES:
            slices = 1 if size <= _MOST_BYTES_ALWAYS_WHOLE else -(-size // slice_bytes)
            return from_blocks(self.rows, kind, shape, slices, device)
        if kind in _PLAIN_TYPES:
            data, subject = self.blocks(0, size).reshape(-1), str(self.joined.tensors[0])
            return adopt_packed(data, _PLAIN_TYPES[kind], shape, device, subject)
        return adopt_packed(self.decoded(), "float32", shape, device)

    def decoded(self) -> np.ndarray:
        """The bytes of the floats."""
        blocks = self.blocks(0, self.joined.size)
        wide = aligned_bytes(4 * math.prod(self.joined.shape))
        for start in range(0, len(blocks), _BLOCKS_DECODED_AT_A_TIME):
            some = slice(start, start + _BLOCKS_DECODED_AT_A_TIME)
            floats = wide.view(np.float32).reshape(len(blocks), -1)[some]
            with np.errstate(all="ignore"):
                floats[:] = _decode(self.joined.kind, blocks[some]).reshape(floats.shape)
        return wide

    def rows(self, first: int, count: int) -> np.ndarray:
        row_bytes = self.joined.size // max(math.prod(self.joined.shape[:-1]), 1)
        return self.blocks(first * row_bytes, (first + count) * row_bytes)

    def blocks(self, start: int, stop: int) -> np.ndarray:
        """A range of the bytes of the tensors, with a row for each block."""
        data = aligned_bytes(stop - start)
        reads = []
        base = 0
        for tensor in self.joined.tensors:
            end = min(stop, base + tensor.size)
            for first in range(max(start, base), end, BYTES_IN_A_READ):
                last = min(first + BYTES_IN_A_READ, end)
                reads.append((data[first - start : last - start], tensor, first - base))
            base += tensor.size
        for_each(lambda read: _read_into(*read), reads)
        self.advance(stop - self.reached)  # Ranges may overlap.
        self.reached = stop
        return data.reshape(-1, _block_bytes(self.joined.kind))


def _read_into(target: np.ndarray, tensor: Tensor, start: int) -> None:
    # Through a memory map, the whole file would stay resident beside the arrays.
    with open(tensor.path, "rb") as file:
        file.seek(tensor.offset + start)
        if file.readinto(target.data) < target.size:
            raise _truncated(tensor)
