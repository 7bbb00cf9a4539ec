"""Makes a quantized array of rows of codes, with a scale for each group along a row."""

import dataclasses
import math
from typing import Any

import jax
import numpy as np
from jax.typing import DTypeLike

from nybble.coded_array import CodedArray
from nybble.packing import bit_width, require_bitcast
from nybble.quantized_array import QuantizedArray
from nybble.schemes.layer import INDICES, Layer, runs
from nybble.schemes.repacking import Codes, Plane, repack

_TOLERATED_PADDING = 1 / 16
_FASTEST_GROUP_MULTIPLE = 16


@dataclasses.dataclass(frozen=True)
class Groups:
    """Of a row of `length` weights. The last group may be short."""

    length: int
    size: int
    scales: np.ndarray  # [rows, groups]
    zeros: np.ndarray | None = None
    order: np.ndarray | None = None  # The columns, sorted by their groups.


def read_order(layer: Layer, role: str, length: int, group_size: int) -> np.ndarray | None:
    """From a tensor that gives each column's group. None if the columns are in order."""
    groups = layer.read(role, INDICES, (length,))
    in_order = np.arange(length) // group_size
    if np.array_equal(groups, in_order) or (groups == -1).all():  # -1 stands for "never set".
        return None
    order = np.argsort(groups, kind="stable")
    if not np.array_equal(groups[order], in_order):
        raise layer.error(role, f"does not put the {length} columns in groups of {group_size}")
    return order.astype(np.int32)


def of_unsigned(layer: Layer, codes: Codes, groups: Groups, is_symmetric: bool) -> QuantizedArray:
    """Without zeros, the middle code stands for 0."""
    bits = codes.bits
    middle = 2 ** (bits - 1)
    # Only the configuration may drop the zeros: like layers must be alike as pytrees, to stack.
    if is_symmetric and groups.zeros is not None and (groups.zeros == middle).all():
        groups = dataclasses.replace(groups, zeros=None)
    if 32 % bits:
        low = 2 if bits < 4 else 4
        planes = Plane(f"uint{low}", low), Plane("uint8", bits - low, first_bit=low)
        return of_planes(layer, codes, planes, groups, middle if groups.zeros is None else 0)
    if groups.zeros is not None:
        return of_planes(layer, codes, (Plane(f"uint{bits}", bits),), groups)
    return of_planes(layer, codes, (Plane(f"int{bits}", bits, flipped=middle),), groups)


def of_planes(
    layer: Layer, codes: Codes, planes: tuple[Plane, ...], groups: Groups, zero: int = 0
) -> QuantizedArray:
    """The first plane becomes the values, and a second their high bits."""
    bits = planes[0].bits
    require_bitcast(planes[0].dtype)
    size, padded = _stored_sizes(groups, bits, 8 if len(planes) > 1 else 8 // bits)
    values, *high_bits = repack(
        *jax.device_put((codes.stored, groups.order), layer.reader.device),
        bits=codes.bits,
        to_rows=codes.to_rows,
        planes=planes,
        length=groups.length,
        padded=padded,
    )
    more: dict[str, Any] = {"zero": zero} if zero else {}
    if high_bits:
        more["high_bits"] = high_bits[0]
    array = _with_groups(layer, values, groups, size, more)
    # Waiting lets go of the words, of which a loader would otherwise hold several tensors' worth.
    jax.block_until_ready(array)
    return array


def of_values(layer: Layer, values: np.ndarray, dtype: DTypeLike, groups: Groups) -> QuantizedArray:
    """From rows that are packed, and each fill whole bytes."""
    bits = bit_width(dtype)
    size, padded = _stored_sizes(groups, bits, 8 // bits)
    if groups.order is None and padded == groups.length:
        array = layer.adopt(values, dtype, (len(values), padded))
        return _with_groups(layer, array, groups, size, {})
    data = values.view(np.uint8)
    stored = np.pad(data, ((0, 0), (0, -data.shape[1] % 4))).view(np.uint32)
    return of_planes(layer, Codes(stored, bits), (Plane(np.dtype(dtype).name, bits),), groups)


def _with_groups(
    layer: Layer, values: jax.Array, groups: Groups, size: int, more: dict[str, Any]
) -> QuantizedArray:
    padded = values.shape[1]

    def put_groups(numbers: np.ndarray) -> jax.Array:
        if size == groups.size and padded == size * numbers.shape[1]:
            return layer.put(numbers)
        return layer.put(numbers.take(np.arange(0, padded, size) // groups.size, 1, mode="clip"))

    if groups.zeros is not None:
        more = more | {"zeros": put_groups(groups.zeros)}
    if groups.order is not None:
        more = more | {"order": layer.put(groups.order)}
    kind = CodedArray if more else QuantizedArray
    return kind(values, put_groups(groups.scales), None, -1, groups.length, **more)


def _stored_sizes(groups: Groups, bits: int, per_byte: int) -> tuple[int, int]:
    """Of a group and of a padded row. Groups are halved where that saves much padding."""
    if groups.size >= groups.length:
        padded = runs(groups.length, per_byte) * per_byte
        return padded, padded

    def padded_length(size: int) -> int:
        unit = math.lcm(size, per_byte)
        return runs(groups.length, unit) * unit

    sizes = [groups.size]
    if padded_length(groups.size) > groups.length * (1 + _TOLERATED_PADDING):
        while sizes[-1] % (2 * _FASTEST_GROUP_MULTIPLE) == 0:
            sizes.append(sizes[-1] // 2)
    group_bits = 8 * (groups.scales.itemsize + (groups.zeros is not None))
    best = min(sizes, key=lambda size: padded_length(size) * (bits + group_bits / size))
    return best, padded_length(best)
