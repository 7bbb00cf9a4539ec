"""Loads GGUF files."""

import os
from pathlib import Path
from typing import Any

import jax

from nybble.gguf_parts import read_parts
from nybble.gguf_reading import Joined, read_arrays
from nybble.quantized_array import QuantizedArray


def load_gguf(
    path: str | os.PathLike[str], *, device: Any = None
) -> dict[str, jax.Array | QuantizedArray]:
    """Reads every tensor of a model, one at a time.

    `path` is a file, any part of a split one, or a folder that holds one model. Q4_0 to Q8_0, Q2_K
    to Q6_K, IQ4_NL, IQ4_XS, TQ2_0, MXFP4 and NVFP4 stay quantized. Other block types become
    float32, with a warning.
    """
    parts = read_parts(Path(os.fsdecode(path)))
    wanted = {t.name: Joined((t,), t.shape) for part in parts for t in part.tensors}
    return read_arrays(wanted, parts[0].path.name, device)
