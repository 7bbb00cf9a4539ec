"""AWQ, as AutoAWQ writes it.

In the GEMM version `qweight` is [inputs, outputs / 8] and `qzeros` [groups, outputs / 8], with the
eight outputs of a word interleaved, and `scales` is [groups, outputs]. In the GEMV version each
has a row for each output, in natural order, and the rows of `qzeros` and `scales` are padded.
"""

import functools
import operator
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from nybble.quantized_array import QuantizedArray
from nybble.schemes import gptq, grouped, words
from nybble.schemes.configuration import SettingError, Settings
from nybble.schemes.layer import FLOATS, Layer, runs
from nybble.schemes.repacking import Codes, ToRows

ROLES = (".qweight", ".qzeros", ".scales")

_BITS = 4
_OUTPUT_OF_NIBBLE = (0, 2, 4, 6, 1, 3, 5, 7)


def read(layer: Layer, settings: Settings) -> QuantizedArray:
    settings = gptq.with_overrides(settings, layer.name)
    if settings.get("backend", str, "") == "llm-awq":
        raise SettingError(f"{settings.source} has backend 'llm-awq', whose layout cannot be read")
    version = settings.choice("version checkpoint_format format", ("gemm", "gemv"), "gemm")
    settings.choice("bits w_bit", (_BITS,), _BITS)
    size = settings.group_size("group_size q_group_size", 128)
    is_symmetric = not settings.get("zero_point", bool, True)
    read_groups, to_rows = _VERSIONS[version]
    groups = read_groups(layer, size)
    codes = Codes(layer.words(".qweight", layer.matrix_shape(".qweight")), _BITS, to_rows)
    return grouped.of_unsigned(layer, codes, groups, is_symmetric)


def _gemm_groups(layer: Layer, size: int | None) -> grouped.Groups:
    inputs, width = layer.matrix_shape(".qweight")
    size = size or inputs
    count = runs(inputs, size)
    scales = layer.read(".scales", FLOATS, (count, width * 8))
    nibbles = words.unpack(layer.words(".qzeros", (count, width)), _BITS, width * 8)
    zeros = nibbles.reshape(-1, 8)[:, np.argsort(_OUTPUT_OF_NIBBLE)].reshape(count, -1)
    return grouped.Groups(inputs, size, scales.T, zeros.T)


def _gemm_rows(stored: jax.Array) -> jax.Array:
    inputs, width = stored.shape
    stacks = jnp.pad(stored, ((0, -inputs % 8), (0, 0))).reshape(1, -1, 8, width)
    shifts = _BITS * np.argsort(_OUTPUT_OF_NIBBLE).astype(np.uint32)[:, None, None]
    nibbles = ((stacks[:, :, i] >> shifts & 15) << _BITS * i for i in range(8))
    # Now a word holds eight inputs of one output. Transposing is fastest on its own.
    exchanged: jax.Array = lax.optimization_barrier(functools.reduce(operator.or_, nibbles))
    return exchanged.transpose(2, 0, 1).reshape(width * 8, -1)


def _gemv_groups(layer: Layer, size: int | None) -> grouped.Groups:
    outputs, width = layer.matrix_shape(".qweight")
    size = size or width * 8
    count = runs(width * 8, size)
    unit = max(128 // size, 1)
    zero_words = runs(count, 8 * unit) * unit
    scales = layer.read(".scales", FLOATS, (outputs, zero_words * 8))[:, :count]
    zeros = words.unpack(layer.words(".qzeros", (outputs, zero_words)), _BITS, count)
    return grouped.Groups(width * 8, size, scales, zeros)


_VERSIONS: dict[str, tuple[Callable[[Layer, int | None], grouped.Groups], ToRows]] = {
    "gemm": (_gemm_groups, _gemm_rows),
    "gemv": (_gemv_groups, jnp.asarray),
}
