"""A training step with Adam, whose moments are sharded like the weights."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from parallelism import Parallelism
from transformer import Weights, loss

RATE, MEAN_DECAY, SQUARE_DECAY = 3e-3, 0.9, 0.99


class State(NamedTuple):
    weights: Any
    means: Any
    squares: Any
    steps: Any


def _shardings(plan: Parallelism) -> State:
    return State(plan.weights, plan.weights, plan.weights, plan.whole)


def initial_state(plan: Parallelism) -> State:
    def start(weights: Weights) -> State:
        zeros = jax.tree.map(jnp.zeros_like, weights)
        return State(weights, zeros, zeros, jnp.float32(0))

    return jax.jit(start, out_shardings=_shardings(plan))(plan.initial_weights())


def training_step(plan: Parallelism) -> Any:
    """A jitted function from a state and a batch to the next state and the loss."""

    def step(state: State, text: Array) -> tuple[State, Array]:
        value, slopes = jax.value_and_grad(loss)(state.weights, text, plan.rows)
        steps = state.steps + 1
        rate = RATE * jnp.sqrt(1 - SQUARE_DECAY**steps) / (1 - MEAN_DECAY**steps)
        means = jax.tree.map(lambda m, g: g + MEAN_DECAY * (m - g), state.means, slopes)
        squares = jax.tree.map(
            lambda s, g: g * g + SQUARE_DECAY * (s - g * g), state.squares, slopes
        )
        weights = jax.tree.map(
            lambda w, m, s: w - rate * m / (jnp.sqrt(s) + 1e-8), state.weights, means, squares
        )
        return State(weights, means, squares, steps), value

    return jax.jit(step, out_shardings=(_shardings(plan), plan.whole), donate_argnums=0)
