"""Says where each tensor of a safetensors checkpoint lies."""

import json
import os
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nybble.packing import packed_size
from nybble.safetensors_parts import Parts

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
_LONGEST_HEADER = 100_000_000  # The format's own limit.


class Tensor(NamedTuple):
    dtype: np.dtype
    shape: tuple[int, ...]
    file: Path
    offset: int

    @property
    def nbytes(self) -> int:
        return packed_size(self.dtype, self.shape)


Layout = dict[str, Tensor]


def of_parts(parts: Parts) -> Layout:
    joined: Layout = {}
    for file in parts.files:
        if not file.exists():
            lost = [f", with tensor {name!r}" for name, home in parts.homes.items() if home == file]
            raise FileNotFoundError(f"the checkpoint's part {file} is missing{''.join(lost[:1])}")
        for name, tensor in of_file(file).items():
            if parts.homes.get(name, file) != file:
                continue
            if name in joined:
                raise ValueError(f"tensor {name!r} is in both {joined[name].file} and {file}")
            joined[name] = tensor
    for name, file in parts.homes.items():
        if name not in joined:
            raise ValueError(f"the index puts tensor {name!r} in {file}, which lacks it")
    return joined


def of_file(path: Path) -> Layout:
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
        cut = _first_cut_tensor(path)
        cause = error if cut is None else f"it is cut short in tensor {cut!r}"
        raise ValueError(f"{path} is not a valid safetensors file: {cause}") from error

    # The library has checked that the tensors fill the end of the file, with no gaps.
    offset = path.stat().st_size - sum(packed_size(*entry) for entry in entries.values())
    layout = {}
    for name, (dtype, shape) in entries.items():
        layout[name] = Tensor(dtype, shape, path, offset)
        offset += layout[name].nbytes
    return layout


def _first_cut_tensor(path: Path) -> str | None:
    """The library refuses a truncated file without saying where it ends."""
    with open(path, "rb") as file:
        header = file.read(min(int.from_bytes(file.read(8), "little"), _LONGEST_HEADER))
    present = path.stat().st_size - 8 - len(header)
    try:
        entries = {**json.loads(header)}
        entries.pop("__metadata__", None)
        ends = sorted((entry["data_offsets"][1], name) for name, entry in entries.items())
        return next((name for end, name in ends if end > present), None)
    except (ValueError, LookupError, TypeError, RecursionError):
        return None
