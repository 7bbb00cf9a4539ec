"""What the models share. This is plain JAX, and runs on any backend."""

import dataclasses
import operator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from nybble import QuantizedArray

GROUP = 32

# Nested dictionaries and lists of arrays.
Weights = Any
# The keys and the values of one layer, each [key heads, positions, head size].
LayerCache = tuple[jax.Array, jax.Array]


class Int4Matrix(NamedTuple):
    values: Any  # int4[outputs, inputs]
    scales: Any  # float16[outputs, inputs / GROUP]


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Stacks:
    """Layers whose weights differ in format. Those that agree share a stack."""

    arrays: dict[str, Any]
    # For each layer, its pieces: the name of a weight, a key of `arrays` and an index into that.
    places: tuple[tuple[tuple[str, str, int], ...], ...] = dataclasses.field(
        metadata={"static": True}
    )

    def layer(self, index: int) -> Weights:
        """Each weight is a list of pieces, which follow each other along the first axis."""
        weights: dict[str, list[Any]] = {}
        for name, key, place in self.places[index]:
            weights.setdefault(name, []).append(self.arrays[key][place])
        return weights


def quantize(matrix: np.ndarray) -> Int4Matrix:
    """In each group, the weight of greatest magnitude becomes -8."""
    groups = matrix.reshape(len(matrix), -1, GROUP)
    extreme = np.take_along_axis(groups, np.abs(groups).argmax(-1, keepdims=True), -1)
    scales = (extreme / -8).astype(np.float16)
    ratios = groups / np.where(scales == 0, 1, scales).astype(np.float32)
    values = np.clip(np.rint(ratios), -8, 7).astype(np.int8).astype(jnp.int4)
    return Int4Matrix(values.reshape(matrix.shape), scales[..., 0])


def as_floats(matrix: Any) -> jax.Array:
    if isinstance(matrix, list):
        return jnp.concatenate([as_floats(piece) for piece in matrix])
    if isinstance(matrix, QuantizedArray):
        return matrix.dequantize()
    if not isinstance(matrix, Int4Matrix):
        return jnp.asarray(matrix, jnp.float32)
    rows, columns = matrix.values.shape
    groups = matrix.values.astype(jnp.float32).reshape(rows, -1, GROUP)
    floats: jax.Array = groups * matrix.scales.astype(jnp.float32)[..., None]
    return floats.reshape(rows, columns)


def stack_layers(weights: Weights) -> Weights:
    """One array for each kind of weight: JAX spends microseconds on every argument of a call."""
    return weights | {"layers": jax.tree.map(lambda *each: np.stack(each), *weights["layers"])}


def each_layer(weights: Weights) -> list[Weights]:
    """Nybble reads a layer of stacked weights where it is."""
    layers = weights["layers"]
    if isinstance(layers, list):
        return layers
    if isinstance(layers, Stacks):
        return [layers.layer(index) for index in range(len(layers.places))]
    count = len(jax.tree.leaves(layers)[0])
    return [jax.tree.map(operator.itemgetter(index), layers) for index in range(count)]


def linear(x: jax.Array, matrix: Any) -> jax.Array:
    if isinstance(matrix, list):
        return jnp.concatenate([linear(x, piece) for piece in matrix], axis=-1)
    if isinstance(matrix, QuantizedArray):
        return x @ matrix.T
    # Nybble never computes as_floats(matrix): it multiplies by the packed weights.
    return x @ as_floats(matrix).T


def embed(tokens: jax.Array, table: Any) -> jax.Array:
    if isinstance(table, QuantizedArray):
        return table[tokens].dequantize()
    return as_floats(jax.tree.map(lambda array: array[tokens], table))


def attend(
    q: jax.Array, k: jax.Array, v: jax.Array, cache: LayerCache, start: jax.Array
) -> tuple[jax.Array, LayerCache]:
    """Causal attention for tokens from `start` on. q, k and v are [tokens, heads, head size]."""
    keys = jax.lax.dynamic_update_slice(cache[0], k.swapaxes(0, 1), (0, start, 0))
    values = jax.lax.dynamic_update_slice(cache[1], v.swapaxes(0, 1), (0, start, 0))
    count, _, size = q.shape
    # Several query heads may share a key head.
    q = q.reshape(count, len(keys), -1, size)
    scores = jnp.einsum("thgd,hsd->htgs", q, keys) * size**-0.5
    visible = jnp.arange(keys.shape[1]) <= start + jnp.arange(count)[:, None, None]
    attention = jax.nn.softmax(jnp.where(visible, scores, -jnp.inf))
    return jnp.einsum("htgs,hsd->thgd", attention, values).reshape(count, -1), (keys, values)
