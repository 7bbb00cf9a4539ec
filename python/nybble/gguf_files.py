"""Loads GGUF files, whose blocks interleave scales with values."""

import dataclasses
import io
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO

import jax
import numpy as np

from nybble.gguf_parts import Tensor, read_parts
from nybble.packing import adopt_packed, aligned_bytes
from nybble.quantized_array import QuantizedArray

_BLOCK = 32
_BLOCKS_AT_A_TIME = 1 << 14


def _in_order(codes: np.ndarray) -> np.ndarray:
    """GGUF's byte j holds elements j and j + 16. Ours holds 2j and 2j + 1."""
    nibbles = np.concatenate([codes & 0xF, codes >> 4], axis=1)
    packed: np.ndarray = nibbles[:, 0::2] | nibbles[:, 1::2] << 4
    return packed


def _q4_0_values(codes: np.ndarray) -> np.ndarray:
    # They are stored as the value plus 8.
    return _in_order(codes ^ 0x88)


def _mxfp4_values(codes: np.ndarray) -> np.ndarray:
    # Code 8 is -0 in FP4, but 0 in GGUF.
    low, high = codes & 0xF, codes & 0xF0
    return _in_order(low * (low != 8) | high * (high != 0x80))


@dataclasses.dataclass(frozen=True)
class _BlockType:
    scale_type: str  # Comes first in a block.
    value_type: str
    value_bytes: int
    to_values: Callable[[np.ndarray], np.ndarray]


_BLOCK_TYPES = {
    "Q4_0": _BlockType("float16", "int4", 16, _q4_0_values),
    "Q8_0": _BlockType("float16", "int8", 32, lambda codes: codes),
    "MXFP4": _BlockType("float8_e8m0fnu", "float4_e2m1fn", 16, _mxfp4_values),
}
_PLAIN_TYPES = {
    "BF16": "bfloat16",
    **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"I{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
}


def load_gguf(
    path: str | os.PathLike[str], *, device: Any = None
) -> dict[str, jax.Array | QuantizedArray]:
    """Reads every tensor of a model, one at a time. Q4_0, Q8_0 and MXFP4 stay quantized.

    `path` is a file, any part of a split one, or a folder that holds one model.
    """
    parts = read_parts(Path(os.fsdecode(path)))
    for part in parts:
        for tensor in part.tensors:
            if tensor.kind not in _BLOCK_TYPES and tensor.kind not in _PLAIN_TYPES:
                raise ValueError(
                    f"tensor {tensor.name!r} of {part.path} has the type {tensor.kind}; "
                    f"the supported types are {', '.join([*_BLOCK_TYPES, *_PLAIN_TYPES])}"
                )

    tensors = {}
    for part in parts:
        # Through the reader's memory map, the whole file would stay resident beside the arrays.
        with open(part.path, "rb") as file:
            for tensor in part.tensors:
                tensors[tensor.name] = _read_tensor(file, tensor, device)
    return tensors


def _read_tensor(
    file: io.BufferedReader, tensor: Tensor, device: Any
) -> jax.Array | QuantizedArray:
    file.seek(tensor.offset)
    if tensor.kind in _BLOCK_TYPES:
        return _read_blocks(file, _BLOCK_TYPES[tensor.kind], tensor.shape, device)
    data = aligned_bytes(tensor.size)
    file.readinto(data.data)
    subject = f"tensor {tensor.name!r} of {file.name}"
    return adopt_packed(data, _PLAIN_TYPES[tensor.kind], tensor.shape, device, subject)


def _read_blocks(
    file: BinaryIO, kind: _BlockType, shape: tuple[int, ...], device: Any
) -> QuantizedArray:
    scale_shape = (*shape[:-1], shape[-1] // _BLOCK)
    count = int(np.prod(scale_shape))
    scale_bytes = np.dtype(kind.scale_type).itemsize
    scales = aligned_bytes(count * scale_bytes).reshape(count, scale_bytes)
    values = aligned_bytes(count * kind.value_bytes).reshape(count, kind.value_bytes)
    block_bytes = scale_bytes + kind.value_bytes
    for start in range(0, count, _BLOCKS_AT_A_TIME):
        stop = min(count, start + _BLOCKS_AT_A_TIME)
        stored = file.read((stop - start) * block_bytes)
        blocks = np.frombuffer(stored, np.uint8).reshape(-1, block_bytes)
        scales[start:stop] = blocks[:, :scale_bytes]
        values[start:stop] = kind.to_values(blocks[:, scale_bytes:])

    packed = adopt_packed(values.reshape(-1), kind.value_type, shape, device)
    if kind.scale_type == "float8_e8m0fnu" and (scales == 0xFF).any():
        # GGUF reads this code as 2 ** 128, not as NaN. No float32 is that large, but half of it is.
        halves = np.ldexp(np.float32(1), scales.astype(np.int32) - 128).reshape(scale_shape)
        two = np.full((1,) * len(shape), 2, np.float32)
        halves, two = jax.device_put((halves, two), device)
        return QuantizedArray(packed, halves, two, -1, shape[-1])
    placed = adopt_packed(scales.reshape(-1), kind.scale_type, scale_shape, device)
    return QuantizedArray(packed, placed, None, -1, shape[-1])
