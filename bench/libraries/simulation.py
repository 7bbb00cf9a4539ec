"""Rigid bodies and molecules."""

from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax import Array, lax
from numpy.random import Generator
from programs.registry import Case, normal

from libraries.registry import double, single


def humanoids(rng: Generator, *batch: int) -> Case:
    import mujoco
    from mujoco import mjx

    file = Path(mjx.__file__).parent / "test_data" / "humanoid" / "humanoid.xml"
    source = mujoco.MjModel.from_xml_path(str(file))
    model = mjx.put_model(source, impl="jax")

    def fall(velocity: Array) -> Any:
        start = mjx.make_data(source, impl="jax").replace(qvel=velocity)
        return lax.fori_loop(0, 10, lambda _, data: mjx.step(model, data), start).qpos

    return jax.vmap(fall) if batch else fall, (normal(rng, *batch, source.nv, scale=0.1),)


single("MJX: a humanoid")(humanoids)
single("MJX: 32 humanoids")(lambda rng: humanoids(rng, 32))


def lattice(rng: Generator, side: int) -> np.ndarray:
    places = 1.15 * np.indices((side,) * 3).reshape(3, -1).T
    return np.asarray(places + rng.uniform(0, 0.05, places.shape))


@single("JAX MD: all pairs of 512 atoms")
def all_pairs(rng: Generator) -> Case:
    from jax_md import energy, simulate, space

    displacement, shift = space.periodic(8 * 1.15)
    start, advance = simulate.nve(energy.lennard_jones_pair(displacement), shift, 1e-3)

    def run(places: Array) -> Any:
        state = start(jax.random.key(0), places, kT=0.5)
        return lax.fori_loop(0, 5, lambda _, state: advance(state), state).momentum

    return run, (lattice(rng, 8).astype(np.float32),)


@double("JAX MD: neighbours of 1,728 atoms")
def neighbours(rng: Generator) -> Case:
    from jax_md import energy, simulate, space

    jax.clear_caches()  # They cannot compare one backend's list of neighbours with another's.
    displacement, shift = space.periodic(12 * 1.15)
    lists, potential = energy.lennard_jones_neighbor_list(displacement, 12 * 1.15)
    start, advance = simulate.nve(potential, shift, 1e-3)

    def step(_: Array, carry: Any) -> Any:
        near = carry[1].update(carry[0].position)
        return advance(carry[0], neighbor=near), near

    def run(places: Array, near: Any) -> Any:
        state = start(jax.random.key(0), places, kT=0.5, neighbor=near)
        return lax.fori_loop(0, 5, step, (state, near))[0].momentum

    places = lattice(rng, 12)
    return run, (places, lists.allocate(jax.numpy.asarray(places)))
