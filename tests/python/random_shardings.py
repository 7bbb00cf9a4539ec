"""Seeded random programs under random shardings, for each process of a job to run."""

import math
import random

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from random_programs import MOST_ELEMENTS, TYPES, Program, comparable, is_inexact


def random_mesh(rng):
    devices = list(jax.devices())
    if rng.random() < 0.25:
        rng.shuffle(devices)
    sizes, left = [], len(devices)
    while left > 1:
        sizes.append(rng.choice([n for n in range(2, left + 1) if left % n == 0]))
        left //= sizes[-1]
    return Mesh(np.reshape(devices, sizes), tuple("xyzw"[: len(sizes)]))


def random_sharding(rng, mesh, shape, even=True):
    axes, left = [[] for _ in shape], list(shape)
    for name in rng.sample(mesh.axis_names, len(mesh.axis_names)):
        size = mesh.shape[name]
        fitting = [i for i, n in enumerate(left) if (n % size == 0 or not even) and n > 0]
        if fitting and rng.random() < 0.85:
            axis = rng.choice(fitting)
            axes[axis].append(name)
            left[axis] //= size
    return NamedSharding(mesh, PartitionSpec(*(tuple(names) or None for names in axes)))


class ShardedProgram(Program):
    mesh = None
    constrains = False

    def step_constrain(self, x):
        sharding = random_sharding(self.rng, self.mesh, x.shape, even=self.rng.random() < 0.7)
        return lax.with_sharding_constraint(x, sharding) if self.constrains else x

    step_constrain_again = step_constrain

    def step_roll(self, x):
        if not x.ndim:
            return None
        return jnp.roll(x, self.rng.randint(-3, 3), self.rng.randrange(x.ndim))

    def step_update_in_place(self, x):
        """At a known place, as a stencil does."""
        ends = [sorted(self.rng.choices(range(n + 1), k=2)) for n in x.shape]
        index = tuple(self.rng.choice([slice(None), slice(*pair)]) for pair in ends)
        x = self.summable(x)
        updates = self.summable(self.some(x[index].shape, x.dtype), x.dtype)
        return getattr(x.at[index], self.rng.choice(["set", "add"]))(self.step_constrain(updates))

    def step_known_window(self, x):
        starts = [self.rng.randint(0, n // 2) for n in x.shape]
        return lax.dynamic_slice(x, starts, [self.rng.choice([n, (n + 1) // 2]) for n in x.shape])

    def step_pooling_gradient(self, x):
        if not x.size:
            return None
        x, sizes, strides = self.summable(x, np.float32), [1] * x.ndim, [1] * x.ndim
        for axis in self.axes(x)[-2:]:
            sizes[axis], strides[axis] = self.rng.randint(1, 3), self.rng.randint(1, 2)
        # Without ties, the order of a window does not matter.
        x = x * x.size + lax.iota(np.float32, x.size).reshape(x.shape)
        pool = lambda x: lax.reduce_window(x, -np.inf, lax.max, sizes, strides, "SAME").sum()  # noqa: E731
        return jax.grad(pool)(x)

    def step_top_k(self, x):
        return lax.top_k(self.summable(x, np.float32), 1)[1] if x.ndim and x.size else None

    def step_barrier(self, x):
        return lax.optimization_barrier((x, self.rng.choice(self.values)))[0]

    def step_convolution(self, x):
        if not 3 <= x.ndim <= 4 or not x.size:
            return None
        choose, spatial = self.rng.choice, x.shape[2:]
        groups = choose([1, 1, 1, x.shape[1]])
        taps = [choose([1, 2, 3, n]) for n in spatial]
        kernel = self.some([groups * choose([1, 4]), x.shape[1] // groups, *taps], np.int32)
        result = lax.conv_general_dilated(
            self.summable(x, np.float32),
            self.summable(self.step_constrain(kernel), np.float32),
            [choose([1, 1, 2]) for _ in spatial],
            [(choose([0, 1, 4]), choose([-1, 0, 2])) for _ in spatial],
            [choose([1, 1, 2]) for _ in spatial],
            [choose([1, 1, 2]) for _ in spatial],
            feature_group_count=groups,
            precision="highest",
        )
        return lax.select(result == 0, jnp.zeros_like(result), result)


def random_input(rng, numbers):
    sizes = [1, 3, 4, 6, 8, 12, 12, 16, 24, 24, 48, 120]
    shape = [rng.choice(sizes) for _ in range(rng.choice([1, 2, 2, 3, 3, 4]))]
    while math.prod(shape) > MOST_ELEMENTS // 2:
        shape[shape.index(max(shape))] //= 2
    dtype, values = np.dtype(rng.choice(TYPES)), numbers.normal(0, 4, shape)
    return values.astype(dtype) if is_inexact(dtype) else values.astype(int).astype(dtype)


def random_function(seed, mesh, constrains):
    kind = type("Sharded", (ShardedProgram,), {"mesh": mesh, "constrains": constrains})

    def function(*inputs):
        rng = random.Random(seed)
        values = kind(rng, inputs, tiny=False).grow(rng.randint(4, 20))
        return [values[-1], *rng.sample(values, 3)]

    return function


def spread(x, sharding):
    return jax.make_array_from_callback(x.shape, sharding, lambda index: x[index])


def check_seed(seed):
    """Compares each shard here with the run on whole arrays, and counts those that are cut."""
    rng, numbers = random.Random(seed), np.random.default_rng(seed)
    mesh = random_mesh(rng)
    inputs = [random_input(rng, numbers) for _ in range(3)]
    with jax.enable_x64(True), np.errstate(invalid="ignore"):
        wholes = [np.asarray(x) for x in jax.jit(random_function(seed, mesh, False))(*inputs)]
        wanted = [rng.choice([None, random_sharding(rng, mesh, x.shape)]) for x in wholes]
        arguments = [spread(x, random_sharding(rng, mesh, x.shape)) for x in inputs]
        function = random_function(seed, mesh, True)
        results = jax.jit(function, out_shardings=wanted, keep_unused=True)(*arguments)
        for result, whole in zip(results, wholes, strict=True):
            for shard in result.addressable_shards:
                np.testing.assert_array_equal(
                    comparable(np.asarray(shard.data)), comparable(np.asarray(whole[shard.index]))
                )
    return sum(not result.is_fully_replicated for result in results)
