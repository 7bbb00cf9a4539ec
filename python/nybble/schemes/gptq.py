"""GPTQ, as AutoGPTQ and GPTQModel write it.

`qweight` is [inputs * bits / 32, outputs], with a column's codes running through its words.
`scales` is [groups, outputs], `qzeros` the same but packed along its rows, and `g_idx` gives the
group of each input.
"""

import math

import jax.numpy as jnp
import numpy as np

from nybble.quantized_array import QuantizedArray
from nybble.schemes import grouped, words
from nybble.schemes.configuration import SettingError, Settings
from nybble.schemes.layer import FLOATS, Layer, runs
from nybble.schemes.repacking import Codes

ROLES = (".qweight", ".qzeros", ".scales", ".g_idx")


def read(layer: Layer, settings: Settings) -> QuantizedArray:
    settings = with_overrides(settings, layer.name)
    if settings.get("is_marlin_format", bool, False):
        raise SettingError(f"{settings.source} has is_marlin_format, a layout that cannot be read")
    version = settings.choice("checkpoint_format format", ("gptq", "gptq_v2"), "gptq")
    settings.choice("pack_dtype", ("int32",), "int32")
    bits = settings.choice("bits wbits", (2, 3, 4, 8))

    depth, outputs = layer.matrix_shape(".qweight")
    inputs = math.prod(layer.shape(".g_idx")) if layer.has(".g_idx") else depth * 32 // bits
    if runs(inputs * bits, 32) != depth:
        found = f"has {depth} rows, but {inputs} inputs of {bits} bits"
        raise layer.error(".qweight", f"{found} call for {runs(inputs * bits, 32)}")
    size = settings.group_size("group_size", -1) or inputs
    count = runs(inputs, size)
    scales = layer.read(".scales", FLOATS, (count, outputs))
    packed_zeros = layer.words(".qzeros", (count, runs(outputs * bits, 32)))
    if version == "gptq":
        zeros = _zeros_of_version_1(packed_zeros, bits, outputs, settings)
    else:
        zeros = words.unpack(packed_zeros, bits, outputs)
    order = None
    if layer.has(".g_idx") or (settings.get("desc_act", bool, False) and count > 1):
        order = grouped.read_order(layer, ".g_idx", inputs, size)

    groups = grouped.Groups(inputs, size, scales.T, zeros.T, order)
    is_symmetric = settings.get("sym", bool, True)
    codes = Codes(layer.words(".qweight", (depth, outputs)), bits, jnp.transpose)
    return grouped.of_unsigned(layer, codes, groups, is_symmetric)


def with_overrides(settings: Settings, name: str) -> Settings:
    """Applies GPTQModel's `dynamic`: patterns that exclude layers, or else the first that fits."""
    dynamic = settings.section("dynamic")
    for pattern in dynamic.values:
        if pattern.startswith("-:") and settings.matches(pattern[2:], name):
            raise SettingError(f"{settings.source} excludes it from quantization, by {pattern!r}")
    for pattern in dynamic.values:
        if not pattern.startswith("-:") and settings.matches(pattern.removeprefix("+:"), name):
            return Settings(settings.values | dynamic.section(pattern).values, settings.source)
    return settings


def _zeros_of_version_1(
    packed: np.ndarray, bits: int, count: int, settings: Settings
) -> np.ndarray:
    """Each is stored less one."""
    makers = str(settings.section("meta").values.get("quantizer"))
    if "gptqmodel" in makers and bits != 3:
        # It subtracts from whole words, so a zero point of 0 has borrowed from its neighbour.
        return words.unpack(packed + words.repeated(1, bits), bits, count)
    return (words.unpack(packed, bits, count) + 1) & (2**bits - 1)
