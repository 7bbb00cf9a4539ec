"""What each JAX release expects of a plugin."""

import contextlib
import os
from collections.abc import Iterator

Version = tuple[int, ...]

# The first jaxlib with each PJRT version. Later ones than are listed accept any plugin.
_PJRT_VERSIONS: dict[Version, str] = {
    (0, 4, 14): "0.12",
    (0, 4, 15): "0.26",
    (0, 4, 16): "0.30",
    (0, 4, 17): "0.32",
    (0, 4, 18): "0.33",
    (0, 4, 19): "0.34",
    (0, 4, 20): "0.38",
    (0, 4, 21): "0.40",
    (0, 4, 25): "0.42",
    (0, 4, 26): "0.47",
    (0, 4, 27): "0.51",
    (0, 4, 29): "0.54",
    (0, 4, 35): "0.55",
    (0, 4, 36): "0.57",
    (0, 4, 38): "0.58",
    (0, 5, 0): "0.64",
    (0, 5, 1): "0.67",
    (0, 6, 0): "0.68",
    (0, 6, 2): "0.70",
    (0, 7, 0): "0.73",
    (0, 7, 1): "0.75/1",
    (0, 7, 2): "0.76",
    (0, 8, 0): "0.80/0",
    (0, 8, 1): "0.81",
    (0, 8, 2): "0.85",
    (0, 9, 0): "0.90/1",
    (0, 9, 1): "0.96",
    (0, 9, 2): "0.100",
    (0, 10, 0): "0.104",
    (0, 10, 1): "0.108",
    (0, 10, 2): "0.112",
    (0, 11, 0): "0.114",
    (0, 11, 2): "0.115",
    (0, 12, 0): "0.116",
    (0, 12, 1): "0.118",
    (0, 12, 2): "0.122",
}
_FIRST_TOLERANT = (0, 4, 32)


def pjrt_version(jaxlib: Version) -> str | None:
    """The PJRT version that a jaxlib was built with, if we know it."""
    if not min(_PJRT_VERSIONS) <= jaxlib[:3] <= max(_PJRT_VERSIONS):
        return None
    return _PJRT_VERSIONS[max(first for first in _PJRT_VERSIONS if first <= jaxlib)]


def demands_own_version(jaxlib: Version) -> bool:
    """Whether a jaxlib refuses a plugin of any other PJRT version than its own."""
    return jaxlib < _FIRST_TOLERANT


@contextlib.contextmanager
def environment(**variables: str | None) -> Iterator[None]:
    """Sets variables while a library loads, without passing them on to child processes."""
    before = {name: os.environ.get(name) for name in variables}

    def apply(values: dict[str, str | None]) -> None:
        for name, value in values.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value

    apply(variables)
    try:
        yield
    finally:
        apply(before)
