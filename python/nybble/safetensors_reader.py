"""Reads single tensors from the files of a safetensors checkpoint."""

import os
import weakref
from pathlib import Path
from typing import Any

import jax
import numpy as np

from nybble.packing import adopt_packed, aligned_bytes
from nybble.parallel import BYTES_IN_A_READ, for_each
from nybble.safetensors_layout import Layout


def _version(descriptor: int) -> tuple[int, ...]:
    stat = os.fstat(descriptor)
    return stat.st_dev, stat.st_ino, stat.st_size, stat.st_mtime_ns


class Reader:
    """Holds the files open, so it outlasts their names. Equal readers give equal arrays."""

    def __init__(self, layout: Layout, device: Any) -> None:
        self.layout = layout
        self.device = device
        self._descriptors: dict[Path, int] = {}
        for file in sorted({tensor.file for tensor in layout.values()}):
            self._descriptors[file] = os.open(file, os.O_RDONLY)
            weakref.finalize(self, os.close, self._descriptors[file])
        self._versions = {file: _version(opened) for file, opened in self._descriptors.items()}
        self._identity = tuple(self._versions.values()), device

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Reader) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity)

    def subject(self, name: str) -> str:
        return f"tensor {name!r} of {self.layout[name].file}"

    def bytes(self, name: str) -> np.ndarray:
        tensor = self.layout[name]
        descriptor = self._descriptors[tensor.file]
        data = aligned_bytes(tensor.nbytes)
        counts = []

        def read(start: int) -> None:
            piece = data[start : start + BYTES_IN_A_READ]
            counts.append(os.preadv(descriptor, [piece.data], tensor.offset + start))

        for_each(read, range(0, data.size, BYTES_IN_A_READ))
        if sum(counts) < data.size or _version(descriptor) != self._versions[tensor.file]:
            raise ValueError(f"{self.subject(name)}: the file has changed since it was opened")
        return data

    def array(self, name: str) -> jax.Array:
        dtype, shape, *_ = self.layout[name]
        try:
            return adopt_packed(self.bytes(name), dtype, shape, self.device, self.subject(name))
        except TypeError as error:
            raise TypeError(f"{self.subject(name)}: {error}") from error
