"""Loads safetensors files, whose low-bit types the library's NumPy side cannot return."""

import os
import warnings
import weakref
from collections.abc import MutableMapping
from pathlib import Path
from typing import Any, NamedTuple

import jax
import ml_dtypes
import numpy as np

from nybble import safetensors_parts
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


class _Tensor(NamedTuple):
    dtype: np.dtype
    shape: tuple[int, ...]
    file: Path
    offset: int


Layout = dict[str, _Tensor]


class _PartByPart:
    """Lets a loop over the parts of a checkpoint read and hold each tensor only once."""

    def __init__(self) -> None:
        self._request: Any = None
        self._given: set[Path] = set()
        self._arrays: MutableMapping[str, jax.Array] = {}

    def arrays_for(self, part: Path, layout: Layout, device: Any) -> MutableMapping[str, jax.Array]:
        """What is still alive from the calls for the other parts."""
        stats = [file.stat() for file in sorted({tensor.file for tensor in layout.values()})]
        versions = [(stat.st_ino, stat.st_mtime_ns, stat.st_ctime_ns) for stat in stats]
        settings = [getattr(jax.config, name) for name in ("jax_default_device", "jax_enable_x64")]
        request = layout, versions, device, settings
        if request != self._request or part in self._given:
            self._request, self._given, self._arrays = request, set(), weakref.WeakValueDictionary()
        self._given.add(part)
        return self._arrays


_part_by_part = _PartByPart()


def load_safetensors(
    path: str | os.PathLike[str], *, device: Any = None, whole: bool = True
) -> dict[str, jax.Array | QuantizedArray]:
    """Reads every tensor of a checkpoint, one at a time, and keeps low-bit types packed.

    `path` is a file, an index or a folder. One part of a split checkpoint gives all the parts,
    unless some are missing or `whole` is false.

    MXFP4 that is stored as bytes, in `NAME_blocks` and `NAME_scales` (or `NAME.blocks` and
    `NAME.scales`), becomes the `QuantizedArray` NAME.
    """
    path = Path(os.fsdecode(path))
    layout = _find_layout(path, whole)
    pairs = _mxfp4_pairs(layout)
    for blocks, scales in pairs.values():
        *rows, groups = layout[scales].shape
        fp4, e8m0 = np.dtype(ml_dtypes.float4_e2m1fn), np.dtype(ml_dtypes.float8_e8m0fnu)
        layout[blocks] = layout[blocks]._replace(dtype=fp4, shape=(*rows, groups * 32))
        layout[scales] = layout[scales]._replace(dtype=e8m0)

    files = {tensor.file for tensor in layout.values()}
    is_part = path in files and len(files) > 1
    known = _part_by_part.arrays_for(path, layout, device) if is_part else {}
    arrays = {}
    for name, tensor in layout.items():
        array = known.get(name)
        if array is None or array.is_deleted():
            array = known[name] = _read_tensor(name, tensor, device)
        arrays[name] = array

    quantized = {}
    for name, (blocks, scales) in pairs.items():
        values = arrays.pop(blocks)
        quantized[name] = QuantizedArray(values, arrays.pop(scales), None, -1, values.shape[-1])
    return {**arrays, **quantized}


def _read_tensor(name: str, tensor: _Tensor, device: Any) -> jax.Array:
    data = aligned_bytes(packed_size(tensor.dtype, tensor.shape))
    with open(tensor.file, "rb") as file:
        file.seek(tensor.offset)
        file.readinto(data.data)
    subject = f"tensor {name!r} of {tensor.file}"
    try:
        return adopt_packed(data, tensor.dtype, tensor.shape, device, subject)
    except TypeError as error:
        raise TypeError(f"{subject}: {error}") from error


def _find_layout(path: Path, whole: bool) -> Layout:
    if path.is_dir():
        return _join_layouts(safetensors_parts.in_folder(path))
    if path.suffix == ".json":
        return _join_layouts(safetensors_parts.of_index(path))
    own = _read_layout(path)
    if not whole or (parts := safetensors_parts.around(path)).files == [path]:
        return own
    try:
        return _join_layouts(parts)
    except (ValueError, OSError) as error:
        message = f"{path} is one part of a checkpoint, and is loaded alone: {error}"
        warnings.warn(f"{message}. whole=False asks for that.", stacklevel=3)
        return own


def _join_layouts(parts: safetensors_parts.Parts) -> Layout:
    joined: Layout = {}
    for file in parts.files:
        if not file.exists():
            raise FileNotFoundError(f"the checkpoint's part {file} is missing")
        for name, tensor in _read_layout(file).items():
            if parts.homes.get(name, file) != file:
                continue
            if name in joined:
                raise ValueError(f"tensor {name!r} is in both {joined[name].file} and {file}")
            joined[name] = tensor
    for name, file in parts.homes.items():
        if name not in joined:
            raise ValueError(f"the index puts tensor {name!r} in {file}, which lacks it")
    return joined


def _read_layout(path: Path) -> Layout:
    import safetensors

    entries = {}
    try:
        with safetensors.safe_open(os.fspath(path), "numpy") as file:
            for name in file.offset_keys():
                tensor = file.get_slice(name)
                code = tensor.get_dtype()
                if code not in _TYPES:
                    raise ValueError(f"tensor {name!r} of {path} has the unsupported type {code}")
                entries[name] = np.dtype(_TYPES[code]), tuple(tensor.get_shape())
    except safetensors.SafetensorError as error:
        raise ValueError(f"{path} is not a valid safetensors file: {error}") from error

    # The library has checked that the tensors fill the end of the file, with no gaps.
    offset = path.stat().st_size - sum(packed_size(*entry) for entry in entries.values())
    layout = {}
    for name, (dtype, shape) in entries.items():
        layout[name] = _Tensor(dtype, shape, path, offset)
        offset += packed_size(dtype, shape)
    return layout


def _mxfp4_pairs(layout: Layout) -> dict[str, tuple[str, str]]:
    pairs = {}
    for blocks, (dtype, shape, *_) in layout.items():
        if not blocks.endswith(("_blocks", ".blocks")) or len(shape) < 2:
            continue
        name = blocks[: -len("_blocks")]
        scales = blocks.removesuffix("blocks") + "scales"
        is_mxfp4 = dtype == np.uint8 and shape[-1] == 16
        if is_mxfp4 and layout.get(scales, ())[:2] == (dtype, shape[:-1]) and name not in layout:
            pairs[name] = blocks, scales
    return pairs
