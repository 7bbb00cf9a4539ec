"""Training steps."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from numpy.random import Generator

from programs.fused_math import layer_norm
from programs.products import NHWC
from programs.registry import Case, normal, program


def cross_entropy(logits: Array, labels: Array) -> Array:
    return -jnp.take_along_axis(jax.nn.log_softmax(logits), labels[..., None], -1).mean()


def training_step(model: Callable[[Any, Array], Array], weights: Any, x: Any, labels: Any) -> Case:
    def step(weights: Any, momentum: Any, x: Array, labels: Array) -> Any:
        loss, grads = jax.value_and_grad(lambda w: cross_entropy(model(w, x), labels))(weights)
        momentum = jax.tree.map(lambda m, g: 0.9 * m + g, momentum, grads)
        return loss, jax.tree.map(lambda w, m: w - 0.01 * m, weights, momentum), momentum

    return step, (weights, jax.tree.map(np.zeros_like, weights), x, labels)


def dense(rng: Generator, *shape: int) -> np.ndarray:
    return normal(rng, *shape, scale=float(np.prod(shape[:-1])) ** -0.5)


@program("MLP training step")
def _(rng: Generator) -> Case:
    def model(layers: Any, x: Array) -> Array:
        for w, b in layers[:-1]:
            x = jax.nn.relu(x @ w + b)
        return x @ layers[-1][0] + layers[-1][1]

    layers = [(dense(rng, m, n), normal(rng, n)) for m, n in ((784, 256), (256, 128), (128, 10))]
    return training_step(model, layers, normal(rng, 128, 784), rng.integers(0, 10, 128))


def transformer_step(
    rng: Generator, *, width: int, heads: int, layers: int, vocabulary: int, length: int
) -> Case:
    def model(weights: Any, tokens: Array) -> Array:
        x = weights["embedding"][tokens]
        for layer in weights["layers"]:
            qkv = layer_norm(x, *layer["norm1"]) @ layer["qkv"]
            q, k, v = jnp.split(qkv.reshape(*tokens.shape, 3 * heads, -1), 3, axis=2)
            mixed = jax.nn.dot_product_attention(q, k, v, is_causal=True)
            x = x + mixed.reshape(x.shape) @ layer["out"]
            x = x + jax.nn.gelu(layer_norm(x, *layer["norm2"]) @ layer["up"]) @ layer["down"]
        return x @ weights["embedding"].T

    def layer() -> dict[str, Any]:
        return {
            "norm1": (normal(rng, width), normal(rng, width)),
            "norm2": (normal(rng, width), normal(rng, width)),
            "qkv": dense(rng, width, 3 * width),
            "out": dense(rng, width, width),
            "up": dense(rng, width, 4 * width),
            "down": dense(rng, 4 * width, width),
        }

    weights = {
        "embedding": dense(rng, vocabulary, width),
        "layers": [layer() for _ in range(layers)],
    }
    tokens = rng.integers(0, vocabulary, (8, length + 1))
    return training_step(model, weights, tokens[:, :-1], tokens[:, 1:])


@program("transformer training step")
def _(rng: Generator) -> Case:
    return transformer_step(rng, width=128, heads=4, layers=2, vocabulary=512, length=128)


@program("convnet training step", tolerance=1e-3)
def _(rng: Generator) -> Case:
    def model(weights: Any, x: Array) -> Array:
        for w, b in weights["convolutions"]:
            x = jax.nn.relu(lax.conv_general_dilated(x, w, (1, 1), "SAME", None, None, NHWC) + b)
            x = lax.reduce_window(x, -jnp.inf, lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID")
        return x.reshape(len(x), -1) @ weights["head"]

    convolutions = [(dense(rng, 3, 3, m, n), normal(rng, n)) for m, n in ((3, 32), (32, 64))]
    weights = {"convolutions": convolutions, "head": dense(rng, 8 * 8 * 64, 10)}
    return training_step(model, weights, normal(rng, 32, 32, 32, 3), rng.integers(0, 10, 32))
