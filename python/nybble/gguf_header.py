"""Parses the start of a GGUF file: its metadata, and where its tensors lie."""

import dataclasses
import math
import struct
from pathlib import Path
from typing import Any, BinaryIO

# The codes of `struct` for the types of metadata, by their numbers in a file.
_SCALARS = dict(enumerate("BbHhIif?")) | {10: "Q", 11: "q", 12: "d"}
_STRING, _ARRAY = 8, 9

# Far beyond any model's. In a large file, a damaged count could otherwise claim gigabytes.
_MOST_HEADER_BYTES = 1 << 28
_MOST_ELEMENTS = 1 << 24
_MOST_NESTING = 16
_MOST_AXES = 16


@dataclasses.dataclass(frozen=True)
class Tensor:
    path: Path
    name: str
    kind: str
    shape: tuple[int, ...]
    offset: int
    size: int

    def __str__(self) -> str:
        return f"tensor {self.name!r} of {self.path}"


def read_header(path: Path) -> tuple[dict[str, Any], list[Tensor]]:
    with open(path, "rb") as file:
        return _Parser(path, file).header()


class _Parser:
    def __init__(self, path: Path, file: BinaryIO) -> None:
        self.path = path
        self.file = file
        self.file_size = path.stat().st_size
        self.room = min(self.file_size, _MOST_HEADER_BYTES)
        self.subject = "the header"

    def header(self) -> tuple[dict[str, Any], list[Tensor]]:
        self.check_signature()
        tensor_count = self.count("tensors", least_bytes=24)
        metadata = self.metadata(self.count("keys", least_bytes=13))
        tensors: dict[str, Tensor] = {}
        for index in range(tensor_count):
            self.subject = f"the name of tensor {index}"
            tensor = self.tensor(self.string())
            if tensors.setdefault(tensor.name, tensor) is not tensor:
                raise self.invalid("appears twice")

        alignment = metadata.get("general.alignment", 32)
        if not isinstance(alignment, int) or alignment < 1 or alignment.bit_count() != 1:
            self.subject = "general.alignment"
            raise self.invalid(f"is {alignment!r}, which is not a power of two")
        start = -(-self.file.tell() // alignment) * alignment
        return metadata, [dataclasses.replace(t, offset=start + t.offset) for t in tensors.values()]

    def check_signature(self) -> None:
        if self.file_size < 4 or self.take(4) != b"GGUF":
            raise self.invalid("does not start with GGUF")
        version = self.unsigned(4)
        if version in (2 << 24, 3 << 24):
            raise ValueError(f"{self.path} is big-endian; gguf-convert-endian converts it")
        if version not in (2, 3):
            raise self.invalid(f"has version {version}, and only 2 and 3 are known")

    def metadata(self, count: int) -> dict[str, Any]:
        metadata = {}
        for index in range(count):
            self.subject = f"the name of key {index}"
            key = self.string()
            self.subject = f"key {key[:100]!r}"
            if key in metadata:
                raise self.invalid("appears twice")
            metadata[key] = self.values(self.unsigned(4), 1, nesting=0)[0]
        return metadata

    def values(self, kind: int, count: int, nesting: int) -> list[Any]:
        if kind in _SCALARS:
            layout = struct.Struct(f"<{count}{_SCALARS[kind]}")
            return list(layout.unpack(self.take(layout.size)))
        if kind == _STRING:
            return self.strings(count)
        if kind != _ARRAY:
            raise self.invalid(f"has the unknown type {kind}")
        if nesting == _MOST_NESTING:
            raise self.invalid(f"nests arrays more than {_MOST_NESTING} deep")
        return [
            self.values(self.unsigned(4), self.count("elements", least_bytes=1), nesting + 1)
            for _ in range(count)
        ]

    def tensor(self, name: str) -> Tensor:
        import gguf

        self.subject = f"tensor {name[:100]!r}"
        axes = self.unsigned(4)
        if axes > _MOST_AXES:
            raise self.invalid(f"claims {axes} axes")
        shape = struct.unpack(f"<{axes}Q", self.take(8 * axes))[::-1]
        if math.prod(filter(None, shape)) >> 56:
            raise self.invalid(f"claims the shape {list(shape)}")
        number, offset = self.unsigned(4), self.unsigned(8)
        if number not in gguf.GGML_QUANT_SIZES:
            raise ValueError(
                f"{self.subject} of {self.path} has the type {number}, "
                "which the installed gguf package does not know"
            )
        kind = gguf.GGMLQuantizationType(number)
        block, block_bytes = gguf.GGML_QUANT_SIZES[kind]
        if (row := shape[-1] if shape else 1) % block:
            raise self.invalid(f"has rows of {row}, but {kind.name} has blocks of {block}")
        size = math.prod(shape) // block * block_bytes
        return Tensor(self.path, name, kind.name, shape, offset, size)

    def count(self, things: str, least_bytes: int) -> int:
        count = self.unsigned(8)
        if count > _MOST_ELEMENTS:
            raise self.invalid(f"claims {count} {things}")
        if count * least_bytes > self.room:
            raise self.too_long(f"has {count} {things}")
        return count

    def string(self) -> str:
        return self.strings(1)[0]

    def strings(self, count: int) -> list[str]:
        """A vocabulary has 300,000 of them, so this loop calls no method of ours."""
        strings = []
        read, as_integer, room = self.file.read, int.from_bytes, self.room
        for _ in range(count):
            size = as_integer(read(8), "little")
            room -= 8 + size
            if room < 0:
                raise self.too_long(f"has a string of {size} bytes")
            # Some tokens are not UTF-8.
            strings.append(read(size).decode("utf-8", "surrogateescape"))
        self.room = room
        return strings

    def unsigned(self, size: int) -> int:
        return int.from_bytes(self.take(size), "little")

    def take(self, size: int) -> bytes:
        if size > self.room:
            raise self.too_long(f"needs {size} more bytes")
        self.room -= size
        return self.file.read(size)

    def too_long(self, claim: str) -> ValueError:
        if self.file_size > _MOST_HEADER_BYTES:
            return self.invalid(f"{claim}, but a header may take {_MOST_HEADER_BYTES >> 20} MiB")
        return self.invalid(f"{claim}, so the file is truncated or damaged")

    def invalid(self, complaint: str) -> ValueError:
        return ValueError(f"{self.path} is not a valid GGUF file: {self.subject} {complaint}")
