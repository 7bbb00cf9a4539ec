"""Where the package keeps its native parts."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent


def _installed(relative: str) -> str:
    path = _PACKAGE / relative
    if not path.exists():
        raise FileNotFoundError(f"{path} is missing: build and install Nybble with `make venv`")
    return str(path)


def library_path() -> str:
    """The path of the plugin, libpjrt_nybble.so, for any PJRT host to load."""
    return _installed("lib/libpjrt_nybble.so")


def bridge_path() -> str:
    """The path of libpjrt_nybble_bridge.so, which translates for another plugin."""
    return _installed("lib/libpjrt_nybble_bridge.so")


def command_path() -> str:
    """The path of the native `nybble` command."""
    return _installed("bin/nybble")
