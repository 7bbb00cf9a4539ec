"""Scans and while loops, most of them over small arrays."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from numpy.random import Generator

from programs.registry import Case, normal, program


def integrate_lorenz(start: Array, rho: Array, steps: int) -> Array:
    def slope(s: Array) -> Array:
        return jnp.stack([10 * (s[1] - s[0]), s[0] * (rho - s[2]) - s[1], s[0] * s[1] - 2.6 * s[2]])

    def runge_kutta(s: Array, _: None) -> tuple[Array, Array]:
        h = 1e-3
        k1 = slope(s)
        k2 = slope(s + h / 2 * k1)
        k3 = slope(s + h / 2 * k2)
        k4 = slope(s + h * k3)
        return s + h / 6 * (k1 + 2 * k2 + 2 * k3 + k4), s

    return lax.scan(runge_kutta, start, length=steps)[1]


def run_rnn(weights: dict[str, Array], inputs: Array) -> Array:
    def cell(h: Array, x: Array) -> tuple[Array, Array]:
        h = jnp.tanh(h @ weights["hh"] + x @ weights["xh"] + weights["b"])
        return h, h

    return lax.scan(cell, jnp.zeros((inputs.shape[1], 32)), inputs)[1]


def rnn_inputs(rng: Generator) -> tuple[Any, ...]:
    weights = {"hh": normal(rng, 32, 32, scale=0.1), "xh": normal(rng, 8, 32), "b": normal(rng, 32)}
    return weights, normal(rng, 1000, 4, 8)


@program("ODE stepper, f64", x64=True)
def _(rng: Generator) -> Case:
    return lambda start, rho: integrate_lorenz(start, rho, 10_000), (np.ones(3), 14.0)


@program("ODE gradient, f64", x64=True)
def _(rng: Generator) -> Case:
    def loss(start: Array, rho: Array) -> Array:
        return (integrate_lorenz(start, rho, 2000) ** 2).mean()

    return jax.grad(loss, (0, 1)), (np.ones(3), 14.0)


@program("small RNN")
def _(rng: Generator) -> Case:
    return run_rnn, rnn_inputs(rng)


@program("small RNN gradient")
def _(rng: Generator) -> Case:
    return jax.grad(lambda weights, x: (run_rnn(weights, x) ** 2).mean()), rnn_inputs(rng)


@program("24 scalar carries")
def _(rng: Generator) -> Case:
    def step(state: list[Array], x: Array) -> tuple[list[Array], Array]:
        return [0.9 * s + 0.1 * jnp.maximum(state[i - 1], x) for i, s in enumerate(state)], state[0]

    return lambda state, xs: lax.scan(step, state, xs), (list(normal(rng, 24)), normal(rng, 20_000))


@program("neuron model, f64", x64=True)
def _(rng: Generator) -> Case:
    def step(state: tuple[Array, ...], current: Array) -> tuple[tuple[Array, ...], Array]:
        v, m, h, n = state
        rates = [
            (0.1 * (v + 40) / -jnp.expm1(-(v + 40) / 10), 4 * jnp.exp(-(v + 65) / 18)),
            (0.07 * jnp.exp(-(v + 65) / 20), jax.nn.sigmoid((v + 35) / 10)),
            (0.01 * (v + 55) / -jnp.expm1(-(v + 55) / 10), 0.125 * jnp.exp(-(v + 65) / 80)),
        ]
        gates = [
            g + 0.01 * (a * (1 - g) - b * g) for g, (a, b) in zip(state[1:], rates, strict=True)
        ]
        leak = 120 * m**3 * h * (v - 50) + 36 * n**4 * (v + 77) + 0.3 * (v + 54.4)
        return (v + 0.01 * (current - leak), *gates), v

    state = tuple(np.full(8, value) for value in (-65.0, 0.05, 0.6, 0.32))
    return lambda state, xs: lax.scan(step, state, xs)[1], (state, 10 + rng.random((4000, 8)))


@program("scalar while loop")
def _(rng: Generator) -> Case:
    def largest(values: Array, count: Array) -> Array:
        return lax.fori_loop(0, count, lambda i, best: jnp.maximum(best, values[i]), 0)

    return largest, (rng.integers(0, 1 << 30, 1 << 20, np.int32), 1 << 20)


@program("stencil in a loop")
def _(rng: Generator) -> Case:
    def diffuse(_: Array, u: Array) -> Array:
        around = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]
        return u.at[1:-1, 1:-1].set(0.6 * u[1:-1, 1:-1] + 0.1 * around)

    return lambda u: lax.fori_loop(0, 50, diffuse, u), (normal(rng, 512, 512),)


@program("periodic stencil")
def _(rng: Generator) -> Case:
    def diffuse(_: Array, u: Array) -> Array:
        return 0.6 * u + 0.1 * sum(jnp.roll(u, s, axis) for s in (1, -1) for axis in (0, 1))

    return lambda u: lax.fori_loop(0, 100, diffuse, u), (normal(rng, 256, 256),)
