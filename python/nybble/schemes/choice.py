"""Finds the quantized layers of a checkpoint, by the scheme that its configuration names."""

import functools
from collections.abc import Callable
from typing import NamedTuple

from nybble.packing import bit_width
from nybble.quantized_array import QuantizedArray
from nybble.safetensors_layout import Tensor
from nybble.safetensors_reader import Reader
from nybble.schemes import awq, bitsandbytes, compressed_tensors, fp8, gptq
from nybble.schemes.configuration import SettingError, Settings
from nybble.schemes.layer import FLOATS, Layer, Weight


class _Scheme(NamedTuple):
    read: Callable[[Layer, Settings], QuantizedArray]
    roles: tuple[str, ...]  # Of the tensors that a layer may have, besides ".weight".


_SCHEMES = {
    "awq": _Scheme(awq.read, awq.ROLES),
    "bitsandbytes": _Scheme(bitsandbytes.read, bitsandbytes.ROLES),
    "compressed-tensors": _Scheme(compressed_tensors.read, compressed_tensors.ROLES),
    "fp8": _Scheme(fp8.read, fp8.ROLES),
    "gptq": _Scheme(gptq.read, gptq.ROLES),
}
_WAY_OUT = "raw=True gives the stored tensors"


def weights(reader: Reader, settings: Settings) -> dict[str, Weight]:
    method = settings.values["quant_method"]
    if method not in _SCHEMES:
        _refuse(reader, settings)
        return {}
    scheme = _SCHEMES[method]
    found = {}
    for layer in _layers(reader, scheme.roles):
        if ".qweight" in scheme.roles and layer.has(".weight") and layer.has(".qweight"):
            raise layer.error(".weight", f"has a second form in {layer.name + '.qweight'!r}")
        tensors = tuple(layer.name + role for role in (".weight", *scheme.roles) if layer.has(role))
        read = functools.partial(_read, scheme, layer, settings)
        found[layer.name + ".weight"] = Weight(tensors, read)
    return found


def _layers(reader: Reader, roles: tuple[str, ...]) -> list[Layer]:
    """Any one of its tensors reveals a layer, so that a lack of the others is noticed."""
    layers: dict[str, Layer] = {}
    for role in (".weight", *roles):
        for name, tensor in reader.layout.items():
            if name.endswith(role) and _reveals_layer(reader, name, role, tensor):
                owner = name.removesuffix(role)
                layers.setdefault(owner, Layer(reader, owner, role))
    return list(layers.values())


def _reveals_layer(reader: Reader, name: str, role: str, tensor: Tensor) -> bool:
    if role == ".weight":
        return _holds_codes(tensor)
    if role == ".scales":  # AWQ gives activations a tensor of this name too.
        return False
    if role.startswith(".weight_") and role != ".weight_packed":
        # A weight that was calibrated but not compressed has scales, and needs none.
        weight = reader.layout.get(name.removesuffix(role) + ".weight")
        return weight is None or weight.dtype.name not in FLOATS
    return True


def _holds_codes(tensor: Tensor) -> bool:
    is_narrow = bit_width(tensor.dtype) <= (32 if tensor.dtype.kind in "iu" else 8)
    return is_narrow and tensor.dtype.kind != "b" and len(tensor.shape) > 1


def _read(scheme: _Scheme, layer: Layer, settings: Settings) -> QuantizedArray:
    try:
        return scheme.read(layer, settings)
    except SettingError as error:
        raise layer.error(layer.first_role, f"cannot be read: {error}. {_WAY_OUT}") from error


def _refuse(reader: Reader, settings: Settings) -> None:
    """Files without codes, such as an adapter's, have no need of the scheme."""
    method = settings.values["quant_method"]
    for name, tensor in reader.layout.items():
        if _holds_codes(tensor):
            raise ValueError(
                f"{reader.subject(name)} cannot be read: {settings.source} names the unknown "
                f"scheme {method!r}, not one of {', '.join(_SCHEMES)}. {_WAY_OUT}"
            )
