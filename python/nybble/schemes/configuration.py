"""Finds the description of a checkpoint's quantization, among the files beside it."""

from __future__ import annotations

import dataclasses
import json
import re
from pathlib import Path
from typing import Any

from nybble.safetensors_layout import Layout

_MARKS = re.compile(r"\.(qweight|weight_packed|weight_scale|weight_scale_inv|absmax|SCB)$")
_KINDS = {
    bool: "true or false",
    int: "an integer",
    float: "a float",
    str: "a string",
    list: "a list",
    dict: "an object",
}
_REQUIRED: Any = object()


class SettingError(ValueError):
    """The configuration is invalid, or asks for what cannot be read. Callers add the tensor."""


@dataclasses.dataclass(frozen=True)
class Settings:
    """An object of a JSON file, with checked access."""

    values: dict[str, Any]
    source: Path | str  # For messages.

    def get(self, keys: str, kind: type, default: Any = _REQUIRED) -> Any:
        """The first that is set of `keys`, which are synonyms with spaces between them."""
        for key in keys.split():
            if (value := self.values.get(key)) is None:
                continue
            if type(value) is not kind:
                raise SettingError(f"{self.source} has {key} {value!r}, not {_KINDS[kind]}")
            return value
        if default is _REQUIRED:
            raise SettingError(f"{self.source} does not give {keys.split()[0]}")
        return default

    def choice(self, keys: str, known: tuple[Any, ...], default: Any = _REQUIRED) -> Any:
        value = self.get(keys, type(known[0]), default)
        value = value.lower() if isinstance(value, str) else value
        if value not in known:
            key = next((key for key in keys.split() if self.values.get(key)), keys.split()[0])
            listed = ", ".join(map(str, known))
            raise SettingError(f"{self.source} has {key} {value!r}, and only {listed} can be read")
        return value

    def list_of(self, key: str, kind: type) -> list[Any]:
        items: list[Any] = self.get(key, list, [])
        if any(type(item) is not kind for item in items):
            raise SettingError(f"{self.source} has {key} {items!r}: each must be {_KINDS[kind]}")
        return items

    def section(self, key: str) -> Settings:
        return Settings(self.get(key, dict, {}), self.source)

    def group_size(self, keys: str, default: Any = _REQUIRED) -> int | None:
        """None stands for whole rows."""
        size: int = self.get(keys, int, default)
        if size < 1 and size != -1:
            raise SettingError(f"{self.source} has the group size {size}")
        return None if size == -1 else size

    def block_shape(self, key: str) -> tuple[int, int]:
        shape = self.list_of(key, int)
        if len(shape) != 2 or min(shape) < 1:
            raise SettingError(f"{self.source} has {key} {shape}, but a block has two sizes")
        return shape[0], shape[1]

    def matches(self, pattern: str, name: str) -> bool:
        try:
            return re.match(pattern, name) is not None
        except re.error as error:
            raise SettingError(f"{self.source} has the bad pattern {pattern!r}: {error}") from error


def in_folder(folder: Path, layout: Layout) -> Settings | None:
    """The settings, with their `quant_method`, unless the tensors describe themselves."""
    try:
        settings = _merge(_of_model(folder / "config.json"), _of_quantizer(folder))
    except SettingError as error:
        marked = next(filter(_MARKS.search, layout), None)
        if marked is None:
            return None  # A damaged file is no concern of tensors that do not need it.
        subject = f"tensor {marked!r} of {layout[marked].file}"
        raise ValueError(f"{subject}: {error}. raw=True gives the stored tensors") from error
    return None if settings is None or settings.values["quant_method"] == "mxfp4" else settings


def _read(file: Path) -> Settings:
    if not file.is_file():
        return Settings({}, file)
    try:
        return Settings({**json.loads(file.read_bytes())}, file)  # As bytes, a BOM is understood.
    except (ValueError, TypeError, OSError, RecursionError) as error:
        raise SettingError(f"{file} is not a readable JSON object ({error})") from error


def _of_model(file: Path) -> Settings | None:
    model = _read(file)
    for owner in (model, model.section("text_config")):
        for key in ("quantization_config", "compression_config"):
            if (settings := owner.section(key)).values:
                return _with_method(settings, is_own_file=False)
    return None


def _of_quantizer(folder: Path) -> Settings | None:
    for name in ("quantize_config.json", "quant_config.json"):
        if (settings := _read(folder / name)).values:
            return _with_method(settings, is_own_file=True)
    return None


def _with_method(settings: Settings, is_own_file: bool) -> Settings:
    """Early quantizers did not name themselves, and are known by their keys."""
    values = settings.values
    if "w_bit" in values:
        implied = "awq"
    elif "load_in_4bit" in values or "load_in_8bit" in values:
        implied = "bitsandbytes"
    elif "config_groups" in values:
        implied = "compressed-tensors"
    elif "desc_act" in values or ("bits" in values and is_own_file):
        implied = "gptq"
    else:
        implied = "unnamed"
    method = settings.get("quant_method method", str, implied).lower()
    return Settings(values | {"quant_method": method}, settings.source)


def _merge(model: Settings | None, quantizer: Settings | None) -> Settings | None:
    if model is None or quantizer is None:
        return model or quantizer
    if model.values["quant_method"] == "unnamed":
        return quantizer
    if model.values["quant_method"] != quantizer.values["quant_method"]:
        return model
    values = quantizer.values | model.values
    if quantizer.values.get("dynamic"):  # Their order matters, and config.json has sorted them.
        values["dynamic"] = quantizer.values["dynamic"]
    return Settings(values, model.source)
