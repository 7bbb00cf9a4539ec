"""Minimisation, fitting and optimal transport."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from numpy.random import Generator
from programs.registry import Case, normal

from libraries.registry import double, single


def valley(x: Array, _: Any = None) -> Array:
    return 10 * jnp.sum(jnp.diff(x * x) ** 2) + jnp.sum((x - jnp.linspace(1, 2, len(x))) ** 2)


@double("Optimistix: BFGS")
def bfgs(rng: Generator) -> Case:
    import optimistix as optx

    solver: Any = optx.BFGS(1e-10, 1e-10)
    return lambda x: optx.minimise(valley, solver, x, max_steps=2000).value, (np.ones(60),)


@double("Optimistix: 100 curve fits")
def curve_fits(rng: Generator) -> Case:
    import optimistix as optx

    times = np.linspace(0, 4, 80)

    def fit(samples: Array) -> Any:
        def misfit(p: Array, y: Array) -> Array:
            return p[0] * jnp.exp(-p[1] * times) + p[2] - y

        solver: Any = optx.LevenbergMarquardt(1e-9, 1e-9)
        return optx.least_squares(misfit, solver, jnp.ones(3), samples, throw=False).value

    curves = 2 * np.exp(-rng.uniform(0.5, 2, (100, 1)) * times)
    return jax.vmap(fit), (curves + 0.02 * rng.standard_normal(curves.shape),)


@double("Optax: L-BFGS on a regression")
def lbfgs(rng: Generator) -> Case:
    import optax

    def train(x: Array, y: Array) -> Array:
        def loss(w: Array) -> Array:
            return jnp.mean(optax.sigmoid_binary_cross_entropy(x @ w, y)) + 1e-3 * w @ w

        solver = optax.lbfgs()
        evaluate = optax.value_and_grad_from_state(loss)

        def advance(_: Array, carry: Any) -> Any:
            w, state = carry
            value, grad = evaluate(w, state=state)
            change, state = solver.update(grad, state, w, value=value, grad=grad, value_fn=loss)
            return w + change, state

        start = jnp.zeros(x.shape[1])
        return jnp.asarray(lax.fori_loop(0, 12, advance, (start, solver.init(start)))[0])

    x = rng.standard_normal((5000, 40))
    return train, (x, 1.0 * (x[:, :5].sum(1) + rng.standard_normal(5000) > 0))


@single("OTT: Sinkhorn and gradient")
def sinkhorn(rng: Generator) -> Case:
    from ott.geometry.pointcloud import PointCloud
    from ott.solvers.linear import solve

    def cost(x: Array, y: Array) -> Any:
        cloud = PointCloud(x, y, epsilon=0.5)
        return solve(cloud, min_iterations=20, max_iterations=20).reg_ot_cost

    return jax.value_and_grad(cost), (normal(rng, 700, 4), normal(rng, 900, 4))


@single("Equinox: gradient of a GRU")
def gru(rng: Generator) -> Case:
    import equinox as eqx

    def loss(cell: Any, sequences: Array) -> Array:
        def final(sequence: Array) -> Array:
            return lax.scan(lambda h, x: (cell(x, h), None), jnp.zeros(32), sequence)[0]

        return jnp.mean(jax.vmap(final)(sequences) ** 2)

    return jax.grad(loss), (eqx.nn.GRUCell(8, 32, key=jax.random.key(0)), normal(rng, 4, 300, 8))
