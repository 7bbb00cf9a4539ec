"""Samplers, filters and Gaussian processes."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from numpy.random import Generator
from programs.registry import Case, normal

from libraries.registry import double, single


def walk(sampler: Any, start: Any, key: Array, steps: int) -> Any:
    def advance(state: Any, key: Array) -> Any:
        state = sampler.step(key, state)[0]
        return state, state.position

    return lax.scan(advance, sampler.init(start), jax.random.split(key, steps))[1]


@double("BlackJAX: NUTS on a regression", tolerance=1e-3)
def nuts(rng: Generator) -> Case:
    import blackjax

    def sample(x: Array, signs: Array) -> Any:
        def density(w: Array) -> Array:
            return jax.nn.log_sigmoid(signs * (x @ w)).sum() - w @ w / 2

        sampler = blackjax.nuts(density, 0.03, jnp.ones(20))
        return walk(sampler, jnp.zeros(20), jax.random.key(0), 100)

    return sample, (rng.standard_normal((800, 20)), np.sign(rng.standard_normal(800)))


@double("BlackJAX: 64 chains of HMC", tolerance=1e-3)
def hmc(rng: Generator) -> Case:
    import blackjax

    def chain(start: Array, seed: Array) -> Any:
        sampler = blackjax.hmc(
            lambda q: -jnp.sum(jnp.log1p(q * q) + q * q / 8), 0.1, jnp.ones(10), 10
        )
        return walk(sampler, start, jax.random.key(seed), 50)

    return jax.vmap(chain), (rng.standard_normal((64, 10)), np.arange(64))


def grouped_model(groups: Array, outcomes: Array) -> None:
    import numpyro
    from numpyro import distributions as dist

    spread = numpyro.sample("spread", dist.HalfNormal(1.0))
    effects = numpyro.sample("effects", dist.Normal().expand([30]).to_event())
    numpyro.sample("outcomes", dist.Poisson(jnp.exp(spread * effects[groups])), obs=outcomes)


def grouped_counts(rng: Generator) -> tuple[np.ndarray, np.ndarray]:
    groups = rng.integers(0, 30, 600)
    return groups, rng.poisson(np.exp(rng.standard_normal(30) / 2)[groups])


@double("NumPyro: NUTS on a hierarchical model", tolerance=1e-3)
def numpyro_nuts(rng: Generator) -> Case:
    from numpyro.infer import NUTS

    def sample(*data: Array) -> Any:
        kernel = NUTS(grouped_model, step_size=0.01, adapt_step_size=False, max_tree_depth=6)
        start = kernel.init(jax.random.key(0), 0, model_args=data, model_kwargs={})
        return lax.fori_loop(0, 20, lambda _, state: kernel.sample(state, data, {}), start).z

    return sample, grouped_counts(rng)


@single("NumPyro: variational inference", tolerance=1e-2)
def numpyro_svi(rng: Generator) -> Case:
    from numpyro import infer, optim

    data = grouped_counts(rng)
    guide = infer.autoguide.AutoNormal(grouped_model)
    svi = infer.SVI(grouped_model, guide, optim.Adam(0.01), infer.Trace_ELBO())
    start = svi.init(jax.random.key(0), *data)

    def train(state: Any, *data: Array) -> Any:
        return lax.scan(lambda state, _: svi.update(state, *data), state, length=500)[1]

    return train, (start, *data)


@double("Dynamax: Kalman smoother")
def kalman(rng: Generator) -> Case:
    from dynamax.linear_gaussian_ssm import LinearGaussianSSM, lgssm_smoother

    parameters = LinearGaussianSSM(6, 3).initialize(jax.random.key(0))[0]
    observed = rng.standard_normal((1000, 3))
    return lambda *inputs: lgssm_smoother(*inputs).smoothed_means, (parameters, observed)


@single("Dynamax: hidden Markov smoother")
def markov(rng: Generator) -> Case:
    from dynamax.hidden_markov_model import hmm_smoother

    transitions = rng.dirichlet(np.ones(12), 12).astype(np.float32)
    inputs = transitions[0], transitions, normal(rng, 5000, 12)
    return lambda *inputs: hmm_smoother(*inputs).smoothed_probs, inputs


def likelihood_gradient(rng: Generator, kernel: Any, size: int) -> Case:
    import tinygp

    def likelihood(scales: Array, times: Array, values: Array) -> Any:
        process = tinygp.GaussianProcess(scales[0] * kernel(scales[1]), times, diag=jnp.array(0.1))
        return process.log_probability(values)

    times = np.sort(rng.uniform(0, 50, size))
    return jax.value_and_grad(likelihood), (np.ones(2), times, np.sin(times))


@double("tinygp: gradient of a dense likelihood")
def dense_process(rng: Generator) -> Case:
    from tinygp import kernels

    return likelihood_gradient(rng, kernels.ExpSquared, 400)


@double("tinygp: gradient of a quasiseparable likelihood")
def separable_process(rng: Generator) -> Case:
    from tinygp.kernels import quasisep

    return likelihood_gradient(rng, quasisep.Matern52, 5000)
