"""The method "fp8": an FP8 `weight`, with a scale for the tensor, each row or each block."""

import math

import numpy as np

from nybble.quantized_array import QuantizedArray
from nybble.schemes import gptq, grouped
from nybble.schemes.configuration import Settings
from nybble.schemes.layer import FLOATS, FP8, Layer, runs

ROLES = (".weight_scale_inv", ".weight_scale")


def read(layer: Layer, settings: Settings) -> QuantizedArray:
    settings = gptq.with_overrides(settings, layer.name)
    outputs, inputs = shape = layer.matrix_shape(".weight")
    role = ".weight_scale" if layer.has(".weight_scale") else ".weight_scale_inv"
    if settings.values.get("weight_block_size"):
        block = settings.block_shape("weight_block_size")
    else:
        block = shape if math.prod(layer.shape(role)) == 1 else (1, inputs)
    counts = runs(outputs, block[0]), runs(inputs, block[1])
    scales = layer.read(role, (*FLOATS, "float8_e8m0fnu"), counts)
    # Despite its name, `weight_scale_inv` multiplies the weights, unless GPTQModel says this.
    if settings.get("weight_scale_semantics", str, None) == "inverse":
        if not scales.all():
            raise layer.error(role, "holds a 0, but divides the weights")
        scales = 1 / scales.astype(np.float32)
    groups = grouped.Groups(inputs, block[1], scales[np.arange(outputs) // block[0]])
    values = layer.read(".weight", FP8, shape)
    return grouped.of_values(layer, values, values.dtype, groups)
