"""The dictionary of a quantized checkpoint, which still answers to the names in its files."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import jax

from nybble.safetensors_reader import Reader


class Checkpoint(dict[str, Any]):
    """Lists whole weights. A tensor that went into one is read again if it is asked for by name."""

    def __init__(self, arrays: Mapping[str, Any], reader: Reader, unlisted: frozenset[str]) -> None:
        super().__init__(arrays)
        self._reader = reader
        self._unlisted = unlisted
        self._asked_for: dict[str, jax.Array] = {}

    def __missing__(self, name: str) -> jax.Array:
        if name not in self._unlisted:
            raise KeyError(name)
        if name not in self._asked_for:
            with jax.ensure_compile_time_eval():  # No tracer may be kept.
                self._asked_for[name] = self._reader.array(name)
        return self._asked_for[name]

    def __contains__(self, name: object) -> bool:
        return super().__contains__(name) or name in self._unlisted

    def __delitem__(self, name: str) -> None:
        if name not in self:
            raise KeyError(name)
        super().pop(name, None)
        self._asked_for.pop(name, None)
        if name in self._unlisted:
            self._unlisted -= {name}

    def get(self, name: str, default: Any = None) -> Any:
        if name not in self:
            return default
        return self[name]

    def pop(self, name: str, *default: Any) -> Any:
        if name not in self:
            return super().pop(name, *default)
        array = self[name]
        del self[name]
        return array

    def copy(self) -> Checkpoint:
        return Checkpoint(self, self._reader, self._unlisted)

    __copy__ = copy

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)  # Open files cannot be pickled.


# Unlisted tensors become constants of a jitted function, so their files are part of its key.
_Structure = tuple[tuple[str, ...], Reader, frozenset[str]]


def _flatten(checkpoint: Checkpoint) -> tuple[list[Any], _Structure]:
    names = tuple(sorted(checkpoint))
    return [checkpoint[name] for name in names], (names, checkpoint._reader, checkpoint._unlisted)


def _flatten_with_keys(checkpoint: Checkpoint) -> tuple[list[tuple[Any, Any]], _Structure]:
    arrays, structure = _flatten(checkpoint)
    return list(zip(map(jax.tree_util.DictKey, structure[0]), arrays, strict=True)), structure


def _unflatten(structure: _Structure, arrays: Iterable[Any]) -> Checkpoint:
    names, reader, unlisted = structure
    return Checkpoint(dict(zip(names, arrays, strict=True)), reader, unlisted)


jax.tree_util.register_pytree_with_keys(Checkpoint, _flatten_with_keys, _unflatten, _flatten)
