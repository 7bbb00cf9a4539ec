"""The compressed-tensors formats, which llm-compressor writes.

Every tensor has a row for each output. Integers in `weight_packed` run through 32-bit words, made
unsigned by adding half their range. Their zero points are packed likewise, but down the columns.
"""

import dataclasses
import re

import ml_dtypes
import numpy as np

from nybble.quantized_array import QuantizedArray
from nybble.schemes import grouped, words
from nybble.schemes.configuration import SettingError, Settings
from nybble.schemes.layer import FLOATS, FP8, INDICES, WORDS, Layer, runs
from nybble.schemes.repacking import Codes

ROLES = (
    ".weight_packed",
    ".weight_scale",
    ".weight_zero_point",
    ".weight_shape",
    ".weight_g_idx",
    ".weight_global_scale",
)

_FORMATS = (
    "pack-quantized",
    "int-quantized",
    "float-quantized",
    "naive-quantized",
    "nvfp4-pack-quantized",
    "mxfp4-pack-quantized",
    "mxfp8-quantized",
    "mixed-precision",
)
_EMBEDDING = re.compile(r"(^|\.)(\w*embed\w*|wte|wpe|shared)$")


def read(layer: Layer, settings: Settings) -> QuantizedArray:
    settings.section("sparsity_config").choice("format", ("dense",), "dense")
    group = _group_of(layer.name, settings)
    form = (group if group.values.get("format") else settings).choice("format", _FORMATS)
    weights = group.section("weights")
    is_integer = weights.choice("type", ("int", "float"), "int") == "int"
    # Mixed precision may leave a group's format unsaid.
    is_packed = "pack" in form or (form == "mixed-precision" and layer.has(".weight_packed"))
    if is_packed and layer.has(".weight"):
        raise layer.error(".weight", f"has no place in the format {form!r}")
    if is_packed:
        return (_read_packed_integers if is_integer else _read_fp4)(layer, weights)
    return _read_bytes(layer, weights, is_integer)


def _group_of(name: str, settings: Settings) -> Settings:
    """A target that names the layer comes first, then patterns, then classes of module."""

    def fits(target: str) -> bool:
        return settings.matches(target[3:], name) if target.startswith("re:") else target == name

    if ignored := next(filter(fits, settings.list_of("ignore", str)), None):
        raise SettingError(f"{settings.source} excludes it from quantization, by {ignored!r}")
    sections = settings.section("config_groups")
    groups = {
        target: group
        for group in map(sections.section, sections.values)
        if group.section("weights").values
        for target in group.list_of("targets", str)
    }
    by_name = sorted(filter(fits, groups), key=lambda target: (target.startswith("re:"), target))
    # A file does not record a layer's class, so its name has to tell an embedding from the rest.
    is_embedding = _EMBEDDING.search(name) is not None
    classes = [target for target in groups if target.isidentifier() and target[0].isupper()]
    by_class = sorted(classes, key=lambda target: (("Embedding" in target) != is_embedding, target))
    if not by_name and not by_class:
        raise SettingError(f"no target in the config_groups of {settings.source} matches it")
    return groups[[*by_name, *by_class][0]]


def _read_packed_integers(layer: Layer, weights: Settings) -> QuantizedArray:
    bits = weights.choice("num_bits", (2, 3, 4, 5, 6, 8))
    layer.matrix_shape(".weight_packed")
    outputs, inputs = map(int, layer.read(".weight_shape", INDICES, (2,)))
    shape = outputs, runs(inputs * bits, 32)
    if shape != layer.shape(".weight_packed"):
        found = f"has the shape {list(layer.shape('.weight_packed'))}"
        wanted = f"{outputs} x {inputs} weights of {bits} bits call for {list(shape)}"
        raise layer.error(".weight_packed", f"{found}, but {wanted}")
    groups = _read_groups(layer, weights, outputs, inputs, packed_bits=bits)
    is_symmetric = weights.get("symmetric", bool, True)
    codes = Codes(layer.words(".weight_packed", shape), bits)
    return grouped.of_unsigned(layer, codes, groups, is_symmetric)


def _read_fp4(layer: Layer, weights: Settings) -> QuantizedArray:
    weights.choice("num_bits", (4,))
    outputs, width = layer.matrix_shape(".weight_packed")
    groups = _read_groups(layer, weights, outputs, 2 * width)
    values = layer.read(".weight_packed", ("uint8",), (outputs, width))
    array = grouped.of_values(layer, values, ml_dtypes.float4_e2m1fn, groups)
    return _with_global_scale(array, layer, weights)


def _read_bytes(layer: Layer, weights: Settings, is_integer: bool) -> QuantizedArray:
    shape = layer.matrix_shape(".weight")
    groups = _read_groups(layer, weights, *shape)
    values = layer.read(".weight", ("int8",) if is_integer else FP8, shape)
    array = grouped.of_values(layer, values, values.dtype, groups)
    return _with_global_scale(array, layer, weights)


def _with_global_scale(array: QuantizedArray, layer: Layer, weights: Settings) -> QuantizedArray:
    if not layer.has(".weight_global_scale") and weights.values.get("strategy") != "tensor_group":
        return array
    divisor = layer.read(".weight_global_scale", FLOATS, (1, 1)).astype(np.float32)
    if not divisor.all():
        raise layer.error(".weight_global_scale", "is 0, but divides the scales")
    return dataclasses.replace(array, tensor_scale=layer.put(1 / divisor))


def _block_of(weights: Settings, outputs: int, inputs: int) -> tuple[int, int]:
    """The weights that share a scale."""
    size = weights.get("group_size", int, None)
    implied = "tensor" if size is None else "channel" if size == -1 else "group"
    strategies = ("tensor", "channel", "group", "tensor_group", "block")
    strategy = weights.choice("strategy", strategies, implied)
    if strategy == "block":
        if isinstance(text := weights.values.get("block_structure"), str):  # Such as "128x128".
            sizes = [int(size) for size in re.findall(r"\d+", text)]
            weights = Settings({"block_structure": sizes}, weights.source)
        return weights.block_shape("block_structure")
    if strategy in ("tensor", "channel"):
        return (outputs if strategy == "tensor" else 1), inputs
    return 1, weights.group_size("group_size") or inputs


def _read_groups(
    layer: Layer, weights: Settings, outputs: int, inputs: int, packed_bits: int | None = None
) -> grouped.Groups:
    height, size = _block_of(weights, outputs, inputs)
    counts = runs(outputs, height), runs(inputs, size)
    scales = layer.read(".weight_scale", (*FLOATS, *FP8, "float8_e8m0fnu", "uint8"), counts)
    if scales.dtype == np.uint8:
        scales = scales.view(ml_dtypes.float8_e8m0fnu)
    zeros = _read_zeros(layer, weights, counts, packed_bits)
    if height > 1:
        blocks = np.arange(outputs) // height
        scales, zeros = scales[blocks], None if zeros is None else zeros[blocks]
    order = None
    if layer.has(".weight_g_idx") or weights.values.get("actorder") in ("group", "dynamic"):
        order = grouped.read_order(layer, ".weight_g_idx", inputs, size)
    return grouped.Groups(inputs, size, scales, zeros, order)


def _read_zeros(
    layer: Layer, weights: Settings, counts: tuple[int, int], packed_bits: int | None
) -> np.ndarray | None:
    role = ".weight_zero_point"
    is_symmetric = weights.get("symmetric", bool, True)
    if is_symmetric and not layer.has(role):
        return None
    if packed_bits and layer.dtype(role).name in WORDS:
        packed = layer.words(role, (runs(counts[0] * packed_bits, 32), counts[1]))
        return words.unpack(packed.T, packed_bits, counts[0]).T
    if packed_bits:  # Those of a tensor or of blocks are not packed, nor any in early versions.
        return layer.read(role, ("int8",), counts).view(np.uint8) + np.uint8(2 ** (packed_bits - 1))
    zeros = layer.read(role, ("int8", *FP8, *FLOATS), counts)
    return None if is_symmetric and not zeros.astype(np.float32).any() else zeros
