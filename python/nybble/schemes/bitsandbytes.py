"""bitsandbytes: NF4, FP4 and LLM.int8().

A 4-bit `weight` is the flattened matrix, with the first code of a byte in its high nibble. Codes
pick from `quant_map`, and each block of the flat order has an `absmax`. Nested quantization stores
those as bytes that pick from `nested_quant_map`, in blocks of their own. The shape and the sizes of
blocks are JSON in a further tensor.
"""

import json
import math

import ml_dtypes
import numpy as np

from nybble.coded_array import CodedArray
from nybble.quantized_array import QuantizedArray
from nybble.schemes import grouped, words
from nybble.schemes.configuration import SettingError, Settings
from nybble.schemes.layer import FLOATS, Layer, runs
from nybble.shifted_array import ShiftedArray

_STATE = ".weight.quant_state.bitsandbytes__"
ROLES = (
    _STATE + "nf4",
    _STATE + "fp4",
    ".weight.absmax",
    ".weight.quant_map",
    ".weight.nested_absmax",
    ".weight.nested_quant_map",
    ".SCB",
    ".weight_format",
)

_TOLERATED_GROWTH = 1.15
_LARGEST_BLOCK = 1 << 16


def read(layer: Layer, settings: Settings) -> QuantizedArray:
    if settings.get("load_in_8bit", bool, False):
        return _read_int8(layer)
    stored = next((kind for kind in ("nf4", "fp4") if layer.has(_STATE + kind)), "fp4")
    role = _STATE + settings.choice("bnb_4bit_quant_type", ("nf4", "fp4"), stored)
    state = _read_state(layer, role)
    shape, block = tuple(state.list_of("shape", int)), _block_size(state, "blocksize")
    if len(shape) < 2 or min(shape) < 1:
        raise layer.error(role, f"gives the shape {list(shape)}, but a weight is a matrix")

    count = math.prod(shape)
    data = layer.bytes(".weight")  # Its type is whatever suited the training framework.
    if data.size != runs(count, 2):
        wanted = f"the shape {list(shape)} calls for {runs(count, 2)}"
        raise layer.error(".weight", f"has {data.size} bytes, but {wanted}")
    scales = _read_scales(layer, state, runs(count, block))
    table = tuple(map(float, layer.read(".weight.quant_map", FLOATS, (16,))))
    words.swap_nibbles(data)
    values = layer.adopt(data, ml_dtypes.uint4, shape)

    *rows, length = shape
    size = math.gcd(length, block)
    stored_bits = 4 + 8 * layer.dtype(".weight.absmax").itemsize / block
    if size == block or 4 + 32 / size <= _TOLERATED_GROWTH * stored_bits:
        if size < block:
            scales = scales.repeat(block // size)[: count // size]
        return CodedArray(
            values, layer.put(scales.reshape(*rows, -1)), None, -1, length, table=table
        )
    first_blocks, starts = np.divmod(np.arange(0, count, length).reshape(*rows, 1), block)
    touched = np.arange(runs(block - size + length, block))
    by_row = layer.put(scales.take(first_blocks + touched, mode="clip"))
    return ShiftedArray(
        values, by_row, None, -1, length, layer.put(starts.astype(np.uint16)), block, table
    )


def _read_state(layer: Layer, role: str) -> Settings:
    text = layer.bytes(role).tobytes()
    try:
        return Settings({**json.loads(text)}, f"the tensor {layer.name + role!r}")
    except (ValueError, TypeError, RecursionError) as error:
        raise layer.error(role, f"is not a JSON object ({error})") from error


def _block_size(state: Settings, key: str) -> int:
    size: int = state.get(key, int)
    if not 0 < size <= _LARGEST_BLOCK:
        raise SettingError(f"{state.source} has {key} {size}")
    return size


def _read_scales(layer: Layer, state: Settings, count: int) -> np.ndarray:
    if "nested_blocksize" not in state.values:
        return layer.read(".weight.absmax", FLOATS, (count,)).astype(np.float32, copy=False)
    block = _block_size(state, "nested_blocksize")
    table = layer.read(".weight.nested_quant_map", FLOATS, (256,)).astype(np.float32)
    outer = layer.read(".weight.nested_absmax", FLOATS, (runs(count, block),))
    scales = table.take(layer.read(".weight.absmax", ("uint8",), (count,)), mode="wrap")
    scales *= outer.repeat(block)[:count]
    scales += np.float32(state.get("nested_offset", float))
    return scales


def _read_int8(layer: Layer) -> QuantizedArray:
    outputs, inputs = shape = layer.matrix_shape(".weight")
    if layer.has(".weight_format") and layer.bytes(".weight_format").any():
        raise layer.error(".weight_format", "names a GPU's tiled layout, which cannot be read")
    scales = layer.read(".SCB", FLOATS, (outputs, 1)).astype(np.float32) / 127
    values = layer.read(".weight", ("int8",), shape)
    return grouped.of_values(layer, values, np.int8, grouped.Groups(inputs, inputs, scales))
