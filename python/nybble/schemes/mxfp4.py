"""MXFP4 as gpt-oss stores it: the bytes `NAME_blocks` and `NAME_scales`, with no configuration."""

import functools

import ml_dtypes
import numpy as np

from nybble.packing import adopt_packed
from nybble.quantized_array import QuantizedArray
from nybble.safetensors_reader import Reader
from nybble.schemes.layer import Weight


def weights(reader: Reader) -> dict[str, Weight]:
    layout = reader.layout
    found = {}
    for blocks, (dtype, shape, *_) in layout.items():
        if not blocks.endswith(("_blocks", ".blocks")) or len(shape) < 2:
            continue
        name = blocks[: -len("_blocks")]
        scales = blocks.removesuffix("blocks") + "scales"
        is_mxfp4 = dtype == np.uint8 and shape[-1] == 16
        if is_mxfp4 and layout.get(scales, ())[:2] == (dtype, shape[:-1]) and name not in layout:
            found[name] = Weight((blocks, scales), functools.partial(_read, reader, blocks, scales))
    return found


def _read(reader: Reader, blocks: str, scales: str) -> QuantizedArray:
    *rows, groups = reader.layout[scales].shape
    fp4, e8m0 = ml_dtypes.float4_e2m1fn, ml_dtypes.float8_e8m0fnu
    values = adopt_packed(reader.bytes(blocks), fp4, (*rows, groups * 32), reader.device)
    exponents = adopt_packed(reader.bytes(scales), e8m0, (*rows, groups), reader.device)
    return QuantizedArray(values, exponents, None, -1, groups * 32)
