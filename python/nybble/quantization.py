"""Rounds weights to a low-bit format. This runs in NumPy, so every backend gets the same bits."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import ml_dtypes
import numpy as np

from nybble.packing import require_holdable
from nybble.quantized_array import QuantizedArray

# Takes groups along the last axis, and the type of the values. Gives scales, with that axis kept.
ScaleRule = Callable[[np.ndarray, np.dtype], np.ndarray]


def _limits(dtype: np.dtype) -> tuple[float, float]:
    info = (ml_dtypes.finfo if dtype.name.startswith("float") else ml_dtypes.iinfo)(dtype)
    return float(info.min), float(info.max)


def _integer_scales(groups: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """The weight of greatest magnitude becomes the lowest integer, so that no code goes unused."""
    extreme = np.take_along_axis(groups, np.abs(groups).argmax(-1, keepdims=True), -1)
    return np.where(np.isfinite(extreme), extreme / np.float32(_limits(dtype)[0]), np.nan)


def _mx_scales(groups: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """OCP MX: 2 ** (floor(log2(greatest magnitude)) - the greatest exponent of the values)."""
    greatest = np.abs(groups).max(-1, keepdims=True)
    exponent = np.frexp(greatest)[1] - np.frexp(_limits(dtype)[1])[1]
    codes = np.where(greatest == 0, 0, np.clip(exponent + 127, 0, 254))
    codes = np.where(np.isfinite(greatest), codes, 255)
    return codes.astype(np.uint8).view(ml_dtypes.float8_e8m0fnu)


def _e4m3_scales(groups: np.ndarray, dtype: np.dtype) -> np.ndarray:
    greatest = np.abs(groups).max(-1, keepdims=True)
    scales = np.where(np.isfinite(greatest), np.minimum(greatest / _limits(dtype)[1], 448), np.nan)
    return scales.astype(ml_dtypes.float8_e4m3fn)


@dataclasses.dataclass(frozen=True)
class _Format:
    value_type: str
    group_size: int
    scale_rule: ScaleRule
    # If set, each matrix is first scaled to this greatest magnitude.
    tensor_range: float | None = None


_FORMATS = {
    "int8": _Format("int8", 32, _integer_scales),
    "int4": _Format("int4", 32, _integer_scales),
    "int2": _Format("int2", 32, _integer_scales),
    "mxfp8": _Format("float8_e4m3fn", 32, _mx_scales),
    "mxfp6": _Format("float6_e2m3fn", 32, _mx_scales),
    "mxfp4": _Format("float4_e2m1fn", 32, _mx_scales),
    "nvfp4": _Format("float4_e2m1fn", 16, _e4m3_scales, tensor_range=6 * 448),
}


def quantize(
    weights: Any, format: str, *, axis: int = -1, group_size: int | None = None, device: Any = None
) -> QuantizedArray:
    """Rounds `weights` to int8, int4, int2, mxfp8, mxfp6, mxfp4 or nvfp4.

    Groups run along `axis`. Products are fastest when that is the axis they sum over: the last for
    `x @ q.T`, and -2 for `x @ q`. A group that holds a NaN or an infinity becomes all NaN.
    """
    if format not in _FORMATS:
        raise ValueError(f"unknown format {format!r}; the formats are {', '.join(_FORMATS)}")
    rules = _FORMATS[format]
    size = rules.group_size if group_size is None else group_size
    if size < 1:
        raise ValueError(f"group_size must be positive, not {size}")
    if np.iscomplexobj(weights):
        raise TypeError("complex weights cannot be quantized")
    numbers = np.asarray(weights).astype(np.float32, copy=False)
    if not -numbers.ndim <= axis < numbers.ndim:
        raise ValueError(f"weights of shape {numbers.shape} have no axis {axis}")
    dtype = np.dtype(rules.value_type)
    require_holdable(dtype)

    tensor_scale = None
    if rules.tensor_range is not None:
        tensor_scale = _tensor_scale(numbers, rules.tensor_range)
        numbers = numbers / tensor_scale
    values, scales = _round_groups(np.moveaxis(numbers, axis, -1), size, dtype, rules.scale_rule)
    arrays = (np.moveaxis(values, -1, axis), np.moveaxis(scales, -1, axis), tensor_scale)
    placed = jax.device_put(arrays, device)
    from_end = axis % numbers.ndim - numbers.ndim
    return QuantizedArray(placed[0], placed[1], placed[2], from_end, numbers.shape[axis])


def _tensor_scale(numbers: np.ndarray, tensor_range: float) -> np.ndarray:
    matrix_axes = tuple(range(max(numbers.ndim - 2, 0), numbers.ndim))
    greatest = np.abs(numbers).max(
        matrix_axes, keepdims=True, where=np.isfinite(numbers), initial=0
    )
    return np.maximum(greatest / np.float32(tensor_range), np.finfo(np.float32).tiny)


def _round_groups(
    lines: np.ndarray, size: int, dtype: np.dtype, scale_rule: ScaleRule
) -> tuple[np.ndarray, np.ndarray]:
    if spare := -lines.shape[-1] % size:
        lines = np.pad(lines, [(0, 0)] * (lines.ndim - 1) + [(0, spare)])
    groups = lines.reshape(*lines.shape[:-1], lines.shape[-1] // size, size)
    scales = scale_rule(groups, dtype)
    divisors = scales.astype(np.float32)
    is_usable = np.abs(divisors) > 0
    ratios = np.divide(groups, divisors, out=np.zeros(groups.shape, np.float32), where=is_usable)
    np.clip(ratios, *_limits(dtype), out=ratios)
    if not dtype.name.startswith("float"):
        ratios = np.rint(ratios).astype(np.int8)
    return ratios.astype(dtype).reshape(lines.shape), scales[..., 0]
