"""The block types of GGUF that stay packed, and the quantized arrays that they become."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import ml_dtypes
import numpy as np

from nybble import gguf_bits as bits
from nybble.coded_array import CodedArray
from nybble.gguf_bits import Fill, copied, in_order, then
from nybble.packing import adopt_packed, packed_size
from nybble.quantized_array import QuantizedArray


class Field(NamedTuple):
    """What each block adds to one of the arrays of a quantized array."""

    dtype: str
    elements: int
    fill: Fill

    @property
    def size(self) -> int:
        return packed_size(self.dtype, [self.elements])


@dataclasses.dataclass(frozen=True)
class BlockType:
    fields: dict[str, Field]
    constants: dict[str, Any]
    # Replaces arrays that cannot say what the file means, given the bytes of the scales.
    corrections: Callable[[np.ndarray], dict[str, np.ndarray]] | None

    @property
    def weights(self) -> int:
        return self.fields["values"].elements

    def assemble(
        self, data: dict[str, np.ndarray], shape: tuple[int, ...], device: Any
    ) -> QuantizedArray:
        """`data` has the bytes of each field, from `aligned_bytes`."""
        arrays: dict[str, Any] = {"tensor_scale": None}
        for name, field in self.fields.items():
            field_shape = (*shape[:-1], shape[-1] // self.weights * field.elements)
            arrays[name] = adopt_packed(data[name], field.dtype, field_shape, device)
        if self.corrections:
            scales = data["scales"].reshape(arrays["scales"].shape)
            arrays |= jax.device_put(self.corrections(scales), device)
        is_plain = len(self.fields) == 2 and not self.constants
        array_type = QuantizedArray if is_plain else CodedArray
        return array_type(**arrays, **self.constants, axis=-1, length=shape[-1])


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


def _block(corrections: Any = None, **members: Any) -> BlockType:
    fields = {name: member for name, member in members.items() if isinstance(member, Field)}
    constants = {name: member for name, member in members.items() if name not in fields}
    return BlockType(fields, constants, corrections)


def _half(start: int) -> Field:
    return Field("float16", 1, copied(start))


def _negated_half(start: int) -> Field:
    return Field("float16", 1, then(copied(start), bits.negate_halves))


def _codes(width: int, count: int, start: int, run: int) -> Field:
    return Field(f"uint{width}", count, in_order(start, width, run))


def _high_bits(width: int, start: int) -> Field:
    return Field("uint8", 256 * width // 8, in_order(start, width, run=32))


def _fp4(count: int, start: int, run: int) -> Field:
    return Field("float4_e2m1fn", count, then(in_order(start, 4, run), bits.clear_negative_zeros))


_IQ4_TABLE = (-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113)
_Q4_K_NUMBERS = {
    "outer_scales": _half(0),
    "outer_biases": _negated_half(2),
    "scales": Field("uint8", 8, bits.q4_k_numbers(4, index=0)),
    "biases": Field("uint8", 8, bits.q4_k_numbers(4, index=1)),
}

# The fields are in their order in a block, and have the names of `CodedArray`'s.
BLOCK_TYPES = {
    "Q4_0": _block(
        scales=_half(0), values=Field("int4", 32, then(in_order(2, 4, run=16), bits.subtract_eight))
    ),
    "Q4_1": _block(scales=_half(0), biases=_half(2), values=_codes(4, 32, start=4, run=16)),
    "Q5_0": _block(
        scales=_half(0),
        high_bits=Field("uint8", 4, copied(2)),
        values=_codes(4, 32, start=6, run=16),
        zero=16,
    ),
    "Q5_1": _block(
        scales=_half(0),
        biases=_half(2),
        high_bits=Field("uint8", 4, copied(4)),
        values=_codes(4, 32, start=8, run=16),
    ),
    "Q8_0": _block(scales=_half(0), values=Field("int8", 32, copied(2))),
    "Q2_K": _block(
        scales=Field("uint4", 16, bits.nibbles(0, shift=0)),
        biases=Field("uint4", 16, bits.nibbles(0, shift=4)),
        values=_codes(2, 256, start=16, run=32),
        outer_scales=_half(80),
        outer_biases=_negated_half(82),
    ),
    "Q3_K": _block(
        high_bits=_high_bits(1, start=0),
        values=_codes(2, 256, start=32, run=32),
        scales=Field("int8", 16, bits.q3_k_scales(96)),
        outer_scales=_half(108),
        zero=4,
    ),
    "Q4_K": _block(**_Q4_K_NUMBERS, values=_codes(4, 256, start=16, run=32)),
    "Q5_K": _block(
        **_Q4_K_NUMBERS, high_bits=_high_bits(1, start=16), values=_codes(4, 256, start=48, run=32)
    ),
    "Q6_K": _block(
        values=_codes(4, 256, start=0, run=64),
        high_bits=_high_bits(2, start=128),
        scales=Field("int8", 16, copied(192)),
        outer_scales=_half(208),
        zero=32,
    ),
    "IQ4_NL": _block(scales=_half(0), values=_codes(4, 32, start=2, run=16), table=_IQ4_TABLE),
    "IQ4_XS": _block(
        outer_scales=_half(0),
        scales=Field("int8", 8, bits.iq4_xs_scales(2)),
        values=_codes(4, 256, start=8, run=16),
        table=_IQ4_TABLE,
    ),
    "TQ2_0": _block(values=_codes(2, 256, start=0, run=32), scales=_half(64), zero=1),
    "MXFP4": _block(
        scales=Field("float8_e8m0fnu", 1, copied(0)),
        values=_fp4(32, start=1, run=16),
        corrections=_mxfp4_corrections,
    ),
    "NVFP4": _block(
        scales=Field("float8_e4m3fn", 4, then(copied(0), bits.as_signed_e4m3)),
        values=_fp4(64, start=4, run=8),
        corrections=_nvfp4_corrections,
    ),
}
