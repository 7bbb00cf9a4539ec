"""Programs with enough work for many cores."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from numpy.random import Generator

from programs.networks import dense, transformer_step
from programs.products import NHWC
from programs.registry import Case, normal


def transformer(rng: Generator) -> Case:
    return transformer_step(rng, width=384, heads=6, layers=4, vocabulary=4096, length=256)


def resnet50(rng: Generator) -> Case:
    def unit(size: int, inputs: int, outputs: int) -> Any:
        return dense(rng, size, size, inputs, outputs), normal(rng, outputs), normal(rng, outputs)

    def apply(x: Array, weights: Any, stride: int = 1) -> Array:
        kernel, scale, shift = weights
        y = lax.conv_general_dilated(x, kernel, (stride, stride), "SAME", None, None, NHWC)
        return y * scale + shift

    def forward(x: Array, stem: Any, stages: Any, head: Array) -> Array:
        x = jax.nn.relu(apply(x, stem, 2))
        x = lax.reduce_window(x, -jnp.inf, lax.max, (1, 3, 3, 1), (1, 2, 2, 1), "SAME")
        for number, blocks in enumerate(stages):
            for narrow, middle, widen, *shortcut in blocks:
                stride = 2 if shortcut and number > 0 else 1
                y = jax.nn.relu(apply(jax.nn.relu(apply(x, narrow)), middle, stride))
                x = jax.nn.relu(
                    apply(y, widen) + (apply(x, shortcut[0], stride) if shortcut else x)
                )
        return x.mean((1, 2)) @ head

    def block(inputs: int, width: int) -> Any:
        units = [unit(1, inputs, width), unit(3, width, width), unit(1, width, 4 * width)]
        return units if inputs == 4 * width else [*units, unit(1, inputs, 4 * width)]

    stages = [
        [block(inputs, width), *(block(4 * width, width) for _ in range(blocks - 1))]
        for inputs, width, blocks in ((64, 64, 3), (256, 128, 4), (512, 256, 6), (1024, 512, 3))
    ]
    return forward, (normal(rng, 8, 224, 224, 3), unit(7, 3, 64), stages, dense(rng, 2048, 1000))


def stencil(rng: Generator) -> Case:
    def diffuse(_: Array, u: Array) -> Array:
        around = sum(jnp.roll(u, shift, axis) for shift in (1, -1) for axis in range(3))
        return u + 0.1 * (around - 6 * u)

    return lambda u: lax.fori_loop(0, 20, diffuse, u), (normal(rng, 256, 256, 256),)


def chains(rng: Generator) -> Case:
    """Hamiltonian Monte Carlo on a logistic regression."""

    def chain(key: Array, start: Array, x: Array, y: Array) -> Array:
        def energy(q: Array) -> Array:
            return jax.nn.softplus(-y * (x @ q)).sum() + q @ q / 2

        def leap(_: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
            q = state[0] + 0.02 * state[1]
            p = state[1] - 0.04 * jax.grad(energy)(q)
            return q + 0.02 * p, p

        def sample(q: Array, key: Array) -> tuple[Array, Array]:
            kick, coin = jax.random.split(key)
            p = jax.random.normal(kick, q.shape)
            new_q, new_p = lax.fori_loop(0, 10, leap, (q, p))
            gain = energy(q) + p @ p / 2 - energy(new_q) - new_p @ new_p / 2
            q = jnp.where(jnp.log(jax.random.uniform(coin)) < gain, new_q, q)
            return q, q

        return lax.scan(sample, start, jax.random.split(key, 100))[1]

    def run(starts: Array, x: Array, y: Array) -> Array:
        keys = jax.random.split(jax.random.key(0), len(starts))
        return jax.vmap(chain, (0, 0, None, None))(keys, starts, x, y)

    return run, (normal(rng, 256, 32), normal(rng, 128, 32, scale=0.3), jnp.sign(normal(rng, 128)))


LARGE_PROGRAMS = {
    "transformer training step": transformer,
    "ResNet-50, batch 8": resnet50,
    "3-D stencil": stencil,
    "256 vmapped chains": chains,
}
