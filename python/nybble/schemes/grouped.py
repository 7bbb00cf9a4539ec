"""Makes a quantized array of rows of codes, with a scale for each group along a row."""

import dataclasses
import math
from typing import Any

import jax
import numpy as np
from jax.typing import DTypeLike

from nybble.coded_array import CodedArray
from nybble.packing import bit_width
from nybble.quantized_array import QuantizedArray
from nybble.schemes import words
from nybble.schemes.layer import INDICES, Layer, empty, runs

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


def of_unsigned(
    layer: Layer, codes: np.ndarray, bits: int, groups: Groups, is_symmetric: bool
) -> QuantizedArray:
    """From rows of words, which it may change. Without zeros, the middle code stands for 0."""
    middle = 2 ** (bits - 1)
    # Only the configuration may drop the zeros: like layers must be alike as pytrees, to stack.
    if is_symmetric and groups.zeros is not None and (groups.zeros == middle).all():
        groups = dataclasses.replace(groups, zeros=None)
    if 32 % bits:
        columns = np.arange(groups.length) if groups.order is None else groups.order
        places = columns[:, None] * bits + np.arange(bits)
        low = 2 if bits < 4 else 4
        codes, high = words.pick_fields(
            codes, 1, [places[:, :low].ravel(), places[:, low:].ravel()]
        )
        zero = middle if groups.zeros is None else 0
        return of_values(layer, codes, f"uint{low}", groups, (high, bits - low), zero)
    if groups.order is not None:
        (codes,) = words.pick_fields(codes, bits, [groups.order])
    if groups.zeros is not None:
        return of_values(layer, codes, f"uint{bits}", groups)
    codes ^= words.repeated(middle, bits)
    return of_values(layer, codes, f"int{bits}", groups)


def of_values(
    layer: Layer,
    values: np.ndarray,
    dtype: DTypeLike,
    groups: Groups,
    high_bits: tuple[np.ndarray, int] | None = None,
    zero: int = 0,
) -> QuantizedArray:
    """From rows that are packed, already in the groups' order, and each start on a byte."""
    bits = bit_width(dtype)
    size, padded = _stored_sizes(groups, bits, 8 if high_bits else 8 // bits)

    def put_groups(numbers: np.ndarray) -> jax.Array:
        if size == groups.size and padded == size * numbers.shape[1]:
            return layer.put(numbers)
        return layer.put(numbers.take(np.arange(0, padded, size) // groups.size, 1, mode="clip"))

    more: dict[str, Any] = {"zero": zero} if zero else {}
    if high_bits:
        plane = _resized(*high_bits, groups.length, padded)
        more["high_bits"] = layer.adopt(plane, np.uint8, plane.shape)
    if groups.zeros is not None:
        more["zeros"] = put_groups(groups.zeros)
    if groups.order is not None:
        more["order"] = layer.put(groups.order)
    array = layer.adopt(_resized(values, bits, groups.length, padded), dtype, (len(values), padded))
    kind = CodedArray if more else QuantizedArray
    return kind(array, put_groups(groups.scales), None, -1, groups.length, **more)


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


def _resized(rows: np.ndarray, bits: int, length: int, padded: int) -> np.ndarray:
    """The bytes of rows of `padded` codes, of which all after the first `length` are zero."""
    data = rows.view(np.uint8)
    if length == padded and data.shape[1] * 8 == length * bits:
        return data
    whole, spare_bits = divmod(length * bits, 8)
    result = empty((len(data), padded * bits // 8), np.uint8)
    result[:, :whole] = data[:, :whole]
    result[:, whole:] = 0
    if spare_bits:
        result[:, whole] = data[:, whole] & (2**spare_bits - 1)
    return result
