"""The block types of GGUF that stay packed, and the quantized arrays that they become."""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
from jax import lax

from nybble import gguf_bits as bits
from nybble.coded_array import CodedArray
from nybble.packing import bit_width, require_bitcast
from nybble.quantized_array import QuantizedArray

_Arrays = dict[str, jax.Array]


class _Field(NamedTuple):
    """What each block adds to one of the arrays of a quantized array."""

    dtype: str
    # From a block to the packed bytes of the field.
    extract: Callable[[jax.Array], jax.Array]


@dataclasses.dataclass(frozen=True)
class _BlockType:
    fields: dict[str, _Field]
    constants: dict[str, Any]
    # Replaces arrays that cannot say what the file means, given the bytes of the scales.
    corrections: Callable[[np.ndarray], dict[str, np.ndarray]] | None


def from_blocks(
    read_rows: Callable[[int, int], np.ndarray],
    kind: str,
    shape: tuple[int, ...],
    slices: int,
    device: Any,
) -> QuantizedArray:
    """The device takes the blocks apart, in at most so many slices of rows.

    `read_rows(first, count)` gives their bytes, as a matrix with a row for each block.
    """
    block_type = BLOCK_TYPES[kind]
    require_bitcast(block_type.fields["values"].dtype)
    rows = math.prod(shape[:-1])
    if min(slices, rows) <= 1:
        arrays = _take_apart(jax.device_put(read_rows(0, rows), device), kind, shape)
    else:
        arrays, count = None, -(-rows // slices)
        for start in range(0, rows, count):
            first = min(start, rows - count)  # An overlap saves compiling for a second shape.
            blocks = jax.device_put(read_rows(first, count), device)
            some = _take_apart(blocks, kind, (count, shape[-1]))
            arrays = jax.block_until_ready(_insert(arrays or _zeros(some, shape), some, first))
    # Waiting lets go of the blocks, of which a loader would otherwise hold several tensors' worth.
    jax.block_until_ready(arrays)
    if block_type.corrections:
        scales = np.asarray(arrays["scales"]).view(np.uint8)
        arrays |= jax.device_put(block_type.corrections(scales), device)
    is_plain = len(block_type.fields) == 2 and not block_type.constants
    members = {"tensor_scale": None, **arrays, **block_type.constants}
    return (QuantizedArray if is_plain else CodedArray)(**members, axis=-1, length=shape[-1])


@functools.partial(jax.jit, static_argnums=(1, 2))
def _take_apart(blocks: jax.Array, kind: str, shape: tuple[int, ...]) -> _Arrays:
    def extract(field: _Field, block: jax.Array) -> jax.Array:
        data = field.extract(block)
        if bit_width(field.dtype) == 16:
            data = data.reshape(-1, 2)
        return lax.bitcast_convert_type(data, jnp.dtype(field.dtype)).reshape(-1)

    arrays = {
        name: jax.vmap(functools.partial(extract, field))(blocks)
        for name, field in BLOCK_TYPES[kind].fields.items()
    }
    blocks_in_a_row = shape[-1] // arrays["values"].shape[1]
    return {
        name: array.reshape(*shape[:-1], blocks_in_a_row * array.shape[1])
        for name, array in arrays.items()
    }


@functools.partial(jax.jit, static_argnums=1, keep_unused=True)
def _zeros(like: _Arrays, shape: tuple[int, ...]) -> _Arrays:
    """On the device of `like`, with its types and its lengths of rows."""
    return jax.tree.map(lambda array: jnp.zeros((*shape[:-1], array.shape[1]), array.dtype), like)


@functools.partial(jax.jit, donate_argnums=0)
def _insert(arrays: _Arrays, some: _Arrays, row: int) -> _Arrays:
    def insert(array: jax.Array, rows: jax.Array) -> jax.Array:
        matrix = array.reshape(-1, rows.shape[1])
        return lax.dynamic_update_slice_in_dim(matrix, rows, row, 0).reshape(array.shape)

    return jax.tree.map(insert, arrays, some)


def _mxfp4_corrections(scales: np.ndarray) -> dict[str, np.ndarray]:
    """GGUF reads 0xFF as 2 ** 128, not as NaN. No float32 is that large, but half of it is."""
    if scales.max(initial=0) < 0xFF:
        return {}
    halves = np.ldexp(1.0, np.arange(256) - 128).astype(ml_dtypes.bfloat16)
    return {"scales": halves[scales], "tensor_scale": np.full((1,) * scales.ndim, 2, np.float32)}


def _nvfp4_corrections(scales: np.ndarray) -> dict[str, np.ndarray]:
    """E4M3 has a NaN where GGUF has 480."""
    if scales.max(initial=0) < 0x7F:
        return {}
    numbers = np.arange(0x80, dtype=np.uint8).view(ml_dtypes.float8_e4m3fn).astype(np.float16)
    numbers[0x7F] = 480
    return {"scales": numbers[scales]}


def _block(corrections: Any = None, **members: Any) -> _BlockType:
    fields = {name: member for name, member in members.items() if isinstance(member, _Field)}
    constants = {name: member for name, member in members.items() if name not in fields}
    return _BlockType(fields, constants, corrections)


def _copied(dtype: str, start: int, stop: int) -> _Field:
    return _Field(dtype, lambda block: block[start:stop])


def _half(start: int) -> _Field:
    return _copied("float16", start, start + 2)


def _negated_half(start: int) -> _Field:
    return _Field("float16", lambda block: bits.negated_half(block[start : start + 2]))


def _codes(width: int, start: int, stop: int, run: int) -> _Field:
    return _Field(f"uint{width}", lambda block: bits.in_order(block[start:stop], width, run))


def _high_bits(width: int, start: int, stop: int) -> _Field:
    return _codes(width, start, stop, run=32)._replace(dtype="uint8")


def _fp4(start: int, run: int) -> _Field:
    return _Field(
        "float4_e2m1fn",
        lambda block: bits.without_negative_zeros(bits.in_order(block[start:], 4, run)),
    )


_IQ4_TABLE = (-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113)
_Q4_K_NUMBERS = {
    "outer_scales": _half(0),
    "outer_biases": _negated_half(2),
    "scales": _Field("uint8", lambda block: bits.q4_k_numbers(block[4:16], index=0)),
    "biases": _Field("uint8", lambda block: bits.q4_k_numbers(block[4:16], index=1)),
}

# The fields have the names of `CodedArray`'s. Ranges count the bytes of a block.
BLOCK_TYPES = {
    "Q4_0": _block(
        scales=_half(0),
        values=_Field("int4", lambda block: bits.in_order(block[2:], 4, run=16) ^ 0x88),  # Less 8.
    ),
    "Q4_1": _block(scales=_half(0), biases=_half(2), values=_codes(4, 4, 20, run=16)),
    "Q5_0": _block(
        scales=_half(0), high_bits=_copied("uint8", 2, 6), values=_codes(4, 6, 22, run=16), zero=16
    ),
    "Q5_1": _block(
        scales=_half(0),
        biases=_half(2),
        high_bits=_copied("uint8", 4, 8),
        values=_codes(4, 8, 24, run=16),
    ),
    "Q8_0": _block(scales=_half(0), values=_copied("int8", 2, 34)),
    "Q2_K": _block(
        scales=_Field("uint4", lambda block: bits.every_other(block[:16], 4, first=0)),
        biases=_Field("uint4", lambda block: bits.every_other(block[:16], 4, first=1)),
        values=_codes(2, 16, 80, run=32),
        outer_scales=_half(80),
        outer_biases=_negated_half(82),
    ),
    "Q3_K": _block(
        high_bits=_high_bits(1, 0, 32),
        values=_codes(2, 32, 96, run=32),
        scales=_Field("int8", lambda block: bits.q3_k_scales(block[96:108])),
        outer_scales=_half(108),
        zero=4,
    ),
    "Q4_K": _block(**_Q4_K_NUMBERS, values=_codes(4, 16, 144, run=32)),
    "Q5_K": _block(
        **_Q4_K_NUMBERS, high_bits=_high_bits(1, 16, 48), values=_codes(4, 48, 176, run=32)
    ),
    "Q6_K": _block(
        values=_codes(4, 0, 128, run=64),
        high_bits=_high_bits(2, 128, 192),
        scales=_copied("int8", 192, 208),
        outer_scales=_half(208),
        zero=32,
    ),
    "IQ4_NL": _block(scales=_half(0), values=_codes(4, 2, 18, run=16), table=_IQ4_TABLE),
    "IQ4_XS": _block(
        outer_scales=_half(0),
        scales=_Field("int8", lambda block: bits.iq4_xs_scales(block[2:8])),
        values=_codes(4, 8, 136, run=16),
        table=_IQ4_TABLE,
    ),
    "TQ2_0": _block(values=_codes(2, 0, 64, run=32), scales=_half(64), zero=1),
    "MXFP4": _block(
        scales=_copied("float8_e8m0fnu", 0, 1),
        values=_fp4(1, run=16),
        corrections=_mxfp4_corrections,
    ),
    "NVFP4": _block(
        scales=_Field("float8_e4m3fn", lambda block: bits.as_signed_e4m3(block[:4])),
        values=_fp4(4, run=8),
        corrections=_nvfp4_corrections,
    ),
}
