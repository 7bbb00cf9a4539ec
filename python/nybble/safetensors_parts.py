"""Finds the files of a safetensors checkpoint."""

import dataclasses
import json
import re
from pathlib import Path

_NUMBERED = re.compile(r"(.*-)(\d+)(-of-(\d+)\.safetensors)")
_INDEXES = "*.safetensors.index*.json"


@dataclasses.dataclass(frozen=True)
class Parts:
    files: list[Path]
    # The file of each tensor, where an index says.
    homes: dict[str, Path] = dataclasses.field(default_factory=dict)


def of_index(index: Path) -> Parts:
    try:
        names = json.loads(index.read_bytes())["weight_map"]  # As bytes, a BOM is understood.
        homes = {tensor: index.parent / name for tensor, name in names.items()}
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise ValueError(f"{index} is not a valid safetensors index: {error!r}") from error
    return Parts(sorted(set(homes.values())), homes)


def around(file: Path) -> Parts:
    """The checkpoint that a file belongs to, by an index beside it or else by its name."""
    for index in sorted(file.parent.glob(_INDEXES)):
        try:
            parts = of_index(index)
        except (ValueError, OSError):
            continue  # Nothing says that it is this file's.
        if file in parts.files:
            return parts
    numbered = _NUMBERED.fullmatch(file.name)
    if not numbered:
        return Parts([file])
    start, number, end, count = numbered.groups()
    files = []
    for n in range(int(count) + 1):
        part = file.with_name(f"{start}{n:0{len(number)}}{end}")
        if part.exists():
            files.append(part)
        elif n > 0:  # Some checkpoints have a part 0 as well.
            return Parts([*files, part])  # Reading it reports that it is missing.
    return Parts(files if file in files else [file])


def in_folder(folder: Path) -> Parts:
    if (single := folder / "model.safetensors").is_file():
        return Parts([single])
    if (usual := folder / "model.safetensors.index.json").is_file():
        return of_index(usual)
    indexes = sorted(folder.glob(_INDEXES))
    if len(indexes) == 1:
        return of_index(indexes[0])
    files = sorted(folder.glob("[!.]*.safetensors"))
    if not files:
        raise FileNotFoundError(f"{folder} holds no safetensors file")
    parts = around(files[0])
    if all(map(Path.exists, parts.files)) and not set(files) <= set(parts.files):
        names = ", ".join(file.name for file in files)
        raise ValueError(f"{folder} holds several checkpoints, so name one of {names}")
    return parts
