"""Sorts, gathers, scatters, transposes and windows."""

import jax
import jax.numpy as jnp
from jax import Array, lax
from numpy.random import Generator

from programs.registry import Case, normal, program


@program("sort", tolerance=0)
def _(rng: Generator) -> Case:
    return jnp.sort, (normal(rng, 200_000),)


@program("argsort, bf16", tolerance=0)
def _(rng: Generator) -> Case:
    return jnp.argsort, (normal(rng, 100, 1000).astype(jnp.bfloat16),)


@program("top_k, f32", tolerance=0)
def _(rng: Generator) -> Case:
    return lambda x: lax.top_k(x, 40), (normal(rng, 8, 32_000),)


@program("top_k, bf16", tolerance=0)
def _(rng: Generator) -> Case:
    return lambda x: lax.top_k(x, 40), (normal(rng, 8, 32_000).astype(jnp.bfloat16),)


@program("gather rows", tolerance=0)
def _(rng: Generator) -> Case:
    return lambda table, rows: table[rows], (
        normal(rng, 20_000, 128),
        rng.integers(0, 20_000, 8192),
    )


@program("segment_sum")
def _(rng: Generator) -> Case:
    def total(x: Array, segments: Array) -> Array:
        return jax.ops.segment_sum(x, segments, 1000)

    return total, (normal(rng, 50_000, 32), rng.integers(0, 1000, 50_000))


@program("cumsum")
def _(rng: Generator) -> Case:
    return lambda x: (x.cumsum(0), x.cumsum(1)), (normal(rng, 2048, 1024),)


@program("transpose", tolerance=0)
def _(rng: Generator) -> Case:
    return jnp.transpose, (normal(rng, 2048, 2048),)


@program("channels first", tolerance=0)
def _(rng: Generator) -> Case:
    return lambda x: x.transpose(0, 3, 1, 2), (normal(rng, 16, 56, 56, 64),)


@program("max pooling and gradient")
def _(rng: Generator) -> Case:
    def pooled(x: Array) -> Array:
        return (
            lax.reduce_window(x, -jnp.inf, lax.max, (1, 3, 3, 1), (1, 2, 2, 1), "SAME") ** 2
        ).sum()

    return jax.value_and_grad(pooled), (normal(rng, 8, 56, 56, 32),)
