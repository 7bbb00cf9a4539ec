"""A decoder-only transformer, written as for one device."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.sharding import Sharding

Weights = dict[str, Any]


class Sizes(NamedTuple):
    layers: int
    width: int
    heads: int
    length: int
    vocabulary: int = 256


def initial_weights(sizes: Sizes) -> Weights:
    width, heads = sizes.width, sizes.heads
    keys = iter(jax.random.split(jax.random.key(0), 3 + 6 * sizes.layers))

    def draw(*shape: int, inputs: int = width) -> Array:
        return jax.random.uniform(next(keys), shape, minval=-1, maxval=1) / math.sqrt(inputs)

    def layer() -> Weights:
        return {
            **{name: draw(width, heads, width // heads) for name in ("query", "key", "value")},
            "merge": draw(heads, width // heads, width),
            "up": draw(width, 4 * width),
            "down": draw(4 * width, width, inputs=4 * width),
        }

    return {
        "tokens": draw(sizes.vocabulary, width, inputs=1),
        "positions": draw(sizes.length, width),
        "layers": [layer() for _ in range(sizes.layers)],
        "logits": draw(width, sizes.vocabulary),
    }


def _normalise(x: Array) -> Array:
    return x * jax.lax.rsqrt(jnp.mean(x * x, -1, keepdims=True) + 1e-6)


def _attend(layer: Weights, x: Array) -> Array:
    q, k, v = (jnp.einsum("btw,whd->bhtd", x, layer[name]) for name in ("query", "key", "value"))
    scores = jnp.einsum("bhtd,bhsd->bhts", q, k) / math.sqrt(q.shape[-1])
    shares = jax.nn.softmax(jnp.where(jnp.tri(x.shape[1], dtype=bool), scores, -jnp.inf))
    return jnp.einsum("bhtd,hdw->btw", shares @ v, layer["merge"])


def loss(weights: Weights, text: Array, rows: Sharding, recomputes: bool = False) -> Array:
    """Of predicting each token of `text` from those before it. `rows` says who has which rows.

    A gradient that `recomputes` keeps only the input of each layer from the forward pass.
    """

    def placed(x: Array) -> Array:
        return jax.lax.with_sharding_constraint(x, rows)

    def block(layer: Weights, x: Array) -> Array:
        x = placed(x + _attend(layer, _normalise(x)))
        return placed(x + jax.nn.gelu(_normalise(x) @ layer["up"]) @ layer["down"])

    apply = jax.checkpoint(block) if recomputes else block
    x = placed(weights["tokens"][text[:, :-1]] + weights["positions"])
    for layer in weights["layers"]:
        x = apply(layer, x)
    logs = jax.nn.log_softmax(placed(_normalise(x) @ weights["logits"]))
    return -jnp.take_along_axis(logs, text[:, 1:, None], -1).mean()
