"""Loads safetensors files, whose low-bit types the library's NumPy side cannot return."""

import os
import warnings
import weakref
from collections.abc import MutableMapping
from pathlib import Path
from typing import Any

import jax

from nybble import safetensors_layout, safetensors_parts
from nybble.progress import progress
from nybble.quantized_array import QuantizedArray
from nybble.safetensors_checkpoint import Checkpoint
from nybble.safetensors_layout import Layout
from nybble.safetensors_reader import Reader
from nybble.schemes import choice, configuration, mxfp4
from nybble.schemes.layer import Weight

Loaded = jax.Array | QuantizedArray


class _PartByPart:
    """Lets a loop over the parts of a checkpoint read and hold each tensor only once."""

    def __init__(self) -> None:
        self._request: Any = None
        self._given: set[Path] = set()
        self._arrays: MutableMapping[str, Loaded] = {}

    def arrays_for(self, part: Path, layout: Layout, options: Any) -> MutableMapping[str, Loaded]:
        """What is still alive from the calls for the other parts."""
        stats = [file.stat() for file in sorted({tensor.file for tensor in layout.values()})]
        versions = [(stat.st_ino, stat.st_mtime_ns, stat.st_ctime_ns) for stat in stats]
        settings = [getattr(jax.config, name) for name in ("jax_default_device", "jax_enable_x64")]
        request = layout, versions, options, settings
        if request != self._request or part in self._given:
            self._request, self._given, self._arrays = request, set(), weakref.WeakValueDictionary()
        self._given.add(part)
        return self._arrays


_part_by_part = _PartByPart()


def load_safetensors(
    path: str | os.PathLike[str], *, device: Any = None, whole: bool = True, raw: bool = False
) -> dict[str, Loaded]:
    """Reads every tensor of a checkpoint, one at a time, and keeps low-bit types packed.

    `path` is a file, an index or a folder. One part of a split checkpoint gives all the parts,
    unless `whole` is false or, in a checkpoint that is not quantized, some are missing.

    Where the configuration beside the files names GPTQ, AWQ, compressed-tensors, bitsandbytes or
    FP8, each quantized layer becomes the `QuantizedArray` `NAME.weight`, [outputs, inputs] in
    shape. The tensors that it was made from are not listed, but can still be looked up by name.
    `raw` ignores the configuration, and so does one part with `whole=False`.

    MXFP4 that is stored as bytes, in `NAME_blocks` and `NAME_scales` (or `NAME.blocks` and
    `NAME.scales`), becomes the `QuantizedArray` NAME.
    """
    path = Path(os.fsdecode(path))
    is_one_part = not (whole or path.is_dir() or path.suffix == ".json")
    layout, loss = (safetensors_layout.of_file(path), None) if is_one_part else _find_layout(path)
    folder = path if path.is_dir() else path.parent
    settings = None if raw or is_one_part else configuration.in_folder(folder, layout)
    if loss and settings:
        raise type(loss)(f"{loss}. whole=False gives the raw tensors of {path} alone") from loss
    if loss:
        message = f"{path} is one part of a checkpoint, and is loaded alone: {loss}"
        warnings.warn(f"{message}. whole=False asks for that.", stacklevel=2)

    reader = Reader(layout, device)
    layers = choice.weights(reader, settings) if settings else {}
    files = {tensor.file for tensor in layout.values()}
    is_part = path in files and len(files) > 1
    known = _part_by_part.arrays_for(path, layout, (device, settings)) if is_part else {}
    arrays = _read_all(path.name, reader, layers | mxfp4.weights(reader), known)
    unlisted = frozenset(name for layer in layers.values() for name in layer.tensors)
    return Checkpoint(arrays, reader, unlisted.difference(arrays)) if layers else arrays


def _find_layout(path: Path) -> tuple[Layout, Exception | None]:
    """A part whose others cannot be read gives its own layout, and the reason."""
    if path.is_dir():
        return safetensors_layout.of_parts(safetensors_parts.in_folder(path)), None
    if path.suffix == ".json":
        return safetensors_layout.of_parts(safetensors_parts.of_index(path)), None
    own = safetensors_layout.of_file(path)
    if (parts := safetensors_parts.around(path)).files == [path]:
        return own, None
    try:
        return safetensors_layout.of_parts(parts), None
    except (ValueError, OSError) as error:
        return own, error


def _read_all(
    label: str, reader: Reader, weights: dict[str, Weight], known: MutableMapping[str, Loaded]
) -> dict[str, Loaded]:
    used = {name for weight in weights.values() for name in weight.tensors}
    plain = [name for name in reader.layout if name not in used]
    arrays = {}
    with progress(label, sum(tensor.nbytes for tensor in reader.layout.values())) as advance:
        for name in [*plain, *weights]:
            weight = weights.get(name)
            array = known.get(name)
            if array is None or any(leaf.is_deleted() for leaf in jax.tree.leaves(array)):
                array = known[name] = weight.read() if weight else reader.array(name)
            arrays[name] = array
            advance(sum(reader.layout[n].nbytes for n in (weight.tensors if weight else [name])))
    return arrays
