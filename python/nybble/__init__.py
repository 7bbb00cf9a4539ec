"""A PJRT plugin for CPUs that keeps low-bit types packed.

`JAX_PLATFORMS=nybble python script.py` is all that it takes to use it. Importing this package
does not import JAX: the names that need it load on first use.
"""

import importlib
from typing import Any

from nybble.paths import bridge_path, library_path

# Public names that load on first use, with the modules that define them.
_LAZY: dict[str, str] = {
    "QuantizedArray": "nybble.quantized_array",
    "from_packed": "nybble.packing",
    "gguf_metadata": "nybble.gguf_parts",
    "load_gguf": "nybble.gguf_files",
    "load_safetensors": "nybble.safetensors_files",
    "quantize": "nybble.quantization",
    "register_bridged_plugin": "nybble.bridge",
    "to_packed": "nybble.packing",
}

__all__ = ["bridge_path", "library_path"]
__all__.extend(_LAZY)


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'nybble' has no attribute {name!r}")
    return getattr(importlib.import_module(_LAZY[name]), name)


def __dir__() -> list[str]:
    return sorted(__all__)
