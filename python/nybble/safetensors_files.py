"""Loads safetensors files, whose low-bit types the library's NumPy side cannot return."""

import os
from typing import Any

import jax
import ml_dtypes
import numpy as np

from nybble.packing import adopt_packed, aligned_bytes, packed_size
from nybble.quantized_array import QuantizedArray

_TYPES = {
    "BOOL": "bool",
    **{f"I{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"U{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
    **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
    "BF16": "bfloat16",
    "C64": "complex64",
    "F4": "float4_e2m1fn",
    "F6_E2M3": "float6_e2m3fn",
    "F6_E3M2": "float6_e3m2fn",
    "F8_E4M3": "float8_e4m3fn",
    "F8_E4M3FNUZ": "float8_e4m3fnuz",
    "F8_E5M2": "float8_e5m2",
    "F8_E5M2FNUZ": "float8_e5m2fnuz",
    "F8_E8M0": "float8_e8m0fnu",
}

Layout = dict[str, tuple[np.dtype, tuple[int, ...]]]


def load_safetensors(
    path: str | os.PathLike[str], *, device: Any = None
) -> dict[str, jax.Array | QuantizedArray]:
    """Reads every tensor of a file, one at a time, and keeps low-bit types packed.

    MXFP4 that is stored as bytes, in `NAME_blocks` and `NAME_scales` (or `NAME.blocks` and
    `NAME.scales`), becomes the `QuantizedArray` NAME.
    """
    layout = _read_layout(path)
    pairs = _mxfp4_pairs(layout)
    for blocks, scales in pairs.values():
        shape = layout[scales][1]
        layout[blocks] = np.dtype(ml_dtypes.float4_e2m1fn), (*shape[:-1], shape[-1] * 32)
        layout[scales] = np.dtype(ml_dtypes.float8_e8m0fnu), shape

    arrays = {}
    with open(path, "rb") as file:
        # The library has checked that the tensors fill the end of the file, with no gaps.
        file.seek(-sum(packed_size(*entry) for entry in layout.values()), os.SEEK_END)
        for name, (dtype, shape) in layout.items():
            data = aligned_bytes(packed_size(dtype, shape))
            file.readinto(data.data)
            try:
                arrays[name] = adopt_packed(data, dtype, shape, device)
            except TypeError as error:
                raise TypeError(f"tensor {name!r} of {path}: {error}") from error

    quantized = {}
    for name, (blocks, scales) in pairs.items():
        values = arrays.pop(blocks)
        quantized[name] = QuantizedArray(values, arrays.pop(scales), None, -1, values.shape[-1])
    return {**arrays, **quantized}


def _read_layout(path: str | os.PathLike[str]) -> Layout:
    """The type and shape of each tensor, in the order of their data."""
    import safetensors

    layout = {}
    try:
        with safetensors.safe_open(os.fspath(path), "numpy") as file:
            for name in file.offset_keys():
                tensor = file.get_slice(name)
                code = tensor.get_dtype()
                if code not in _TYPES:
                    raise ValueError(f"tensor {name!r} of {path} has the unsupported type {code}")
                layout[name] = np.dtype(_TYPES[code]), tuple(tensor.get_shape())
    except safetensors.SafetensorError as error:
        raise ValueError(f"{path} is not a valid safetensors file: {error}") from error
    return layout


def _mxfp4_pairs(layout: Layout) -> dict[str, tuple[str, str]]:
    pairs = {}
    for blocks, (dtype, shape) in layout.items():
        if not blocks.endswith(("_blocks", ".blocks")) or len(shape) < 2:
            continue
        name = blocks[: -len("_blocks")]
        scales = blocks.removesuffix("blocks") + "scales"
        is_mxfp4 = dtype == np.uint8 and shape[-1] == 16
        if is_mxfp4 and layout.get(scales) == (dtype, shape[:-1]) and name not in layout:
            pairs[name] = blocks, scales
    return pairs
