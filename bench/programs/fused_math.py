"""Elementwise chains, reductions and random numbers."""

import jax
import jax.numpy as jnp
from jax import Array
from numpy.random import Generator

from programs.registry import Case, normal, program


def layer_norm(x: Array, gain: Array, bias: Array) -> Array:
    mean = x.mean(-1, keepdims=True)
    variance = ((x - mean) ** 2).mean(-1, keepdims=True)
    return (x - mean) * jax.lax.rsqrt(variance + 1e-5) * gain + bias


@program("activation chain")
def _(rng: Generator) -> Case:
    def chain(x: Array, y: Array) -> Array:
        return jax.nn.gelu(x) * jax.nn.sigmoid(y) + jax.nn.softplus(x * y)

    return chain, (normal(rng, 1024, 1024), normal(rng, 1024, 1024))


@program("softmax")
def _(rng: Generator) -> Case:
    return jax.nn.softmax, (normal(rng, 4096, 1000),)


@program("cross-entropy gradient")
def _(rng: Generator) -> Case:
    def loss(logits: Array, labels: Array) -> Array:
        return -(jax.nn.log_softmax(logits) * jax.nn.one_hot(labels, 2048)).sum(-1).mean()

    return jax.value_and_grad(loss), (normal(rng, 1024, 2048), rng.integers(0, 2048, 1024))


@program("layer norm")
def _(rng: Generator) -> Case:
    return layer_norm, (normal(rng, 4096, 768), normal(rng, 768), normal(rng, 768))


@program("layer norm gradient")
def _(rng: Generator) -> Case:
    def pull_back(x: Array, gain: Array, bias: Array, dy: Array) -> tuple[Array, ...]:
        return jax.vjp(layer_norm, x, gain, bias)[1](dy)

    x, dy = normal(rng, 2048, 768), normal(rng, 2048, 768)
    return pull_back, (x, normal(rng, 768), normal(rng, 768), dy)


@program("sums along each axis")
def _(rng: Generator) -> Case:
    return lambda x: (x.sum(0), x.sum(1), x.sum(2)), (normal(rng, 128, 128, 128),)


@program("argmax and variance")
def _(rng: Generator) -> Case:
    return lambda x: (x.argmax(1), x.var(0)), (normal(rng, 2000, 1500),)


@program("squared differences")
def _(rng: Generator) -> Case:
    def roughness(x: Array) -> Array:
        return jnp.stack([(jnp.diff(x, axis=axis) ** 2).mean() for axis in range(3)]).sum()

    return jax.value_and_grad(roughness), (normal(rng, 128, 128, 128),)


@program("pairwise forces")
def _(rng: Generator) -> Case:
    def forces(positions: Array, masses: Array) -> Array:
        offsets = positions[None] - positions[:, None]
        inverse = jax.lax.rsqrt((offsets**2).sum(-1) + 0.01)
        return (offsets * (masses * inverse**3)[..., None]).sum(1)

    return forces, (normal(rng, 1024, 3), normal(rng, 1024) ** 2)


@program("random normal")
def _(rng: Generator) -> Case:
    return lambda seed: jax.random.normal(jax.random.key(seed), (1000, 1000)), (7,)


@program("dropout")
def _(rng: Generator) -> Case:
    def dropout(seed: Array, x: Array) -> Array:
        return jnp.where(jax.random.bernoulli(jax.random.key(seed), 0.9, x.shape), x / 0.9, 0)

    return dropout, (7, normal(rng, 512, 2048))
