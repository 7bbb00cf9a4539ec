"""Finds the files of a GGUF model, and the metadata and tensors that each holds."""

import collections
import dataclasses
import os
import re
from pathlib import Path
from typing import Any

from nybble.gguf_header import Tensor, read_header

_NUMBERED = re.compile(r"(.*)-\d{5}-of-\d{5}(\.[^.]*)")


@dataclasses.dataclass(frozen=True)
class Part:
    path: Path
    metadata: dict[str, Any]
    tensors: list[Tensor]
    number: int  # From 1, as in the file's name.
    count: int
    tensors_in_all: int | None


def gguf_metadata(path: str | os.PathLike[str]) -> dict[str, Any]:
    """The keys of a model, with their numbers, strings and lists. `path` is as for `load_gguf`.

    A split model keeps them in its first part. No tensor is read.
    """
    return read_parts(Path(os.fsdecode(path)))[0].metadata


def read_parts(path: Path) -> list[Part]:
    """Every part of the model that a file belongs to, or that a folder holds."""
    if not path.is_dir():
        return _with_other_parts(_read_part(path))
    files = sorted(path.glob("[!.]*.gguf"))
    if not files:
        raise FileNotFoundError(f"{path} holds no GGUF file")
    parts = _with_other_parts(_read_part(files[0]))
    if len(parts) != len(files):
        names = ", ".join(file.name for file in files)
        raise ValueError(f"{path} holds several models, so name one of {names}")
    return parts


def _read_part(path: Path) -> Part:
    metadata, tensors = read_header(path)
    for key in ("split.no", "split.count", "split.tensors.count"):
        if not isinstance(metadata.get(key, 0), int):
            raise ValueError(f"{path} is not a valid GGUF file: {key} is not an integer")
    number, count = metadata.get("split.no", 0) + 1, metadata.get("split.count", 1)
    return Part(path, metadata, tensors, number, count, metadata.get("split.tensors.count"))


def _ending(number: int, count: int) -> str:
    return f"-{number:05}-of-{count:05}"


def _with_other_parts(given: Part) -> list[Part]:
    if given.count <= 1:  # Merging leaves a count of 0.
        return [given]
    numbered = _NUMBERED.fullmatch(given.path.name)
    ending = _ending(given.number, given.count)
    if not numbered or given.path.name != ending.join(numbered.groups()):
        raise ValueError(
            f"{given.path} is part {given.number} of a model that is split in {given.count}. "
            f"To find the other parts, its name must end in {ending}.gguf"
        )

    parts = []
    for number in range(1, given.count + 1):
        path = given.path.with_name(_ending(number, given.count).join(numbered.groups()))
        if not path.exists():
            raise FileNotFoundError(f"{path} is missing: it is part {number} of {given.count}")
        part = given if path == given.path else _read_part(path)
        if (part.number, part.count) != (number, given.count):
            raise ValueError(
                f"{path} should be part {number} of {given.count}, "
                f"but says that it is part {part.number} of {part.count}"
            )
        parts.append(part)
    _require_each_tensor_once(parts)
    return parts


def _require_each_tensor_once(parts: list[Part]) -> None:
    homes = collections.defaultdict(list)
    for part in parts:
        for tensor in part.tensors:
            homes[tensor.name].append(part.path)
    for name, paths in homes.items():
        if len(paths) > 1:
            raise ValueError(f"tensor {name!r} is in both {paths[0]} and {paths[1]}")
    for part in parts:
        if part.tensors_in_all not in (None, len(homes)):
            raise ValueError(
                f"{part.path} is part of a model of {part.tensors_in_all} tensors, "
                f"but the parts beside it make {len(homes)}"
            )
