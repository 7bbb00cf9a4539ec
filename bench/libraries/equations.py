"""Differential equations and linear systems."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.random import Generator
from programs.registry import Case, normal

from libraries.registry import double, single


@double("Diffrax: stiff van der Pol and gradient")
def stiff(rng: Generator) -> Case:
    import diffrax as dx

    def loss(mu: Array) -> Array:
        term = dx.ODETerm(lambda t, y, mu: jnp.stack([y[1], mu * (1 - y[0] ** 2) * y[1] - y[0]]))
        control = dx.PIDController(rtol=1e-7, atol=1e-7)
        start = jnp.array([2.0, 0])
        path = dx.diffeqsolve(
            term, dx.Kvaerno5(), 0, 60, 1e-3, start, mu, stepsize_controller=control
        )
        return jnp.sum(path.ys**2)

    return jax.value_and_grad(loss), (np.float64(50),)


@double("Diffrax: 512 adaptive solves")
def ensemble(rng: Generator) -> Case:
    import diffrax as dx

    def rates(t: Any, y: Array, _: None) -> Array:
        return jnp.stack([y[0] * (1.5 - y[1]), y[1] * (y[0] - 3)])

    def solve(start: Array) -> Any:
        control = dx.PIDController(rtol=1e-7, atol=1e-9)
        times = dx.SaveAt(ts=jnp.linspace(0, 10, 50))
        term = dx.ODETerm(rates)
        return dx.diffeqsolve(
            term, dx.Tsit5(), 0, 10, 0.01, start, saveat=times, stepsize_controller=control
        ).ys

    return jax.vmap(solve), (rng.uniform(0.5, 3, (512, 2)),)


@single("Diffrax: gradient of a neural ODE")
def neural_ode(rng: Generator) -> Case:
    import diffrax as dx

    def loss(weights: Any, starts: Array) -> Array:
        term = dx.ODETerm(lambda t, y, w: jnp.tanh(jnp.tanh(y @ w[0]) @ w[1]) @ w[2])
        ends = jax.vmap(lambda y: dx.diffeqsolve(term, dx.Tsit5(), 0, 1, 0.05, y, weights).ys)
        return jnp.mean(ends(starts) ** 2)

    weights = [normal(rng, *shape, scale=0.2) for shape in ((4, 64), (64, 64), (64, 4))]
    return jax.grad(loss), (weights, normal(rng, 32, 4))


@double("Diffrax: 200 stochastic paths")
def stochastic(rng: Generator) -> Case:
    import diffrax as dx

    def path(seed: Array) -> Any:
        noise = dx.VirtualBrownianTree(0, 1, 1e-3, (), jax.random.key(seed))
        terms: Any = dx.MultiTerm(
            dx.ODETerm(lambda t, y, _: y - y**3), dx.ControlTerm(lambda t, y, _: 0.5, noise)
        )
        return dx.diffeqsolve(terms, dx.Heun(), 0, 1, 0.02, 0.1).ys

    return jax.vmap(path), (np.arange(200),)


@double("Lineax: GMRES on a stencil")
def gmres(rng: Generator) -> Case:
    import lineax as lx

    def drift_and_diffusion(u: Array) -> Array:
        edged = jnp.pad(u, 1)
        return (
            4.2 * u - 1.1 * edged[:-2, 1:-1] - edged[2:, 1:-1] - edged[1:-1, :-2] - edged[1:-1, 2:]
        )

    def solve(source: Array) -> Any:
        operator = lx.FunctionLinearOperator(drift_and_diffusion, source)
        return lx.linear_solve(operator, source, lx.GMRES(1e-9, 1e-9)).value

    return solve, (rng.standard_normal((96, 96)),)


@double("jax.experimental.sparse: conjugate gradients")
def sparse_cg(rng: Generator) -> Case:
    from jax.experimental import sparse

    size = 30_000
    rows = np.repeat(np.arange(size), 6)
    places = np.stack([rows, (rows + rng.integers(1, 300, len(rows))) % size], 1)

    def solve(values: Array, places: Array, source: Array) -> Any:
        a = sparse.BCOO((values, places), shape=(size, size))
        return jax.scipy.sparse.linalg.cg(lambda x: a.T @ (a @ x) + x, source, maxiter=40, tol=0)[0]

    return solve, (rng.standard_normal(len(rows)) / 3, places, rng.standard_normal(size))
