"""Seeded random JAX programs whose results do not depend on how they are optimised.

Sums of floats may be grouped in any way, so they are only ever given small whole numbers. Nothing
reads the bits of a float, which may be a NaN with any payload.
"""

import math
import random

import jax.numpy as jnp
import ml_dtypes
import numpy as np
from jax import lax, vmap

PACKED = [ml_dtypes.int4, ml_dtypes.uint4, ml_dtypes.int2, ml_dtypes.uint2, ml_dtypes.float4_e2m1fn]
INTEGERS = [np.int8, np.uint8, np.int16, np.int32, np.uint32, np.int64]
FLOATS = [
    np.float32,
    np.float32,
    np.float64,
    ml_dtypes.bfloat16,
    np.float16,
    ml_dtypes.float8_e4m3fn,
]
TYPES = [*PACKED, *INTEGERS, *FLOATS, np.bool_, np.complex64]
MOST_ELEMENTS = 200_000
MAX_RANK = 12


def is_tiny(seed):
    """Loops over tiny arrays are compiled in a way of their own."""
    return seed % 3 == 2


def random_shape(rng, tiny):
    if tiny:
        return [rng.choice([1, 2, 3, 3, 4, 5, 6, 12]) for _ in range(rng.randint(0, 2))]
    rank = rng.choice([0, 1, 1, 2, 2, 2, 3, 3, 4, 5, 8, MAX_RANK])
    sizes = [1, 2, 3, 4, 5, 7, 8, 16, 17, 33, 64, 130, 1027] if rank < 5 else [1, 1, 2, 3]
    shape = [rng.choice(sizes) for _ in range(rank)]
    while math.prod(shape) > MOST_ELEMENTS // 2:
        shape[shape.index(max(shape))] //= 2
    if shape and rng.random() < 0.04:
        shape[rng.randrange(rank)] = 0
    return shape


def random_inputs(seed):
    rng, numbers = random.Random(seed), np.random.default_rng(seed)
    arrays = []
    for _ in range(3):
        dtype = np.dtype(rng.choice(TYPES))
        values = np.asarray(numbers.normal(0, 4, random_shape(rng, is_tiny(seed))))
        arrays.append(
            values.astype(dtype) if is_inexact(dtype) else values.astype(int).astype(dtype)
        )
    return arrays


def is_inexact(dtype):
    return jnp.issubdtype(dtype, jnp.inexact)


def comparable(array):
    """Tells the two zeros apart, but not one NaN from another."""
    if not is_inexact(array.dtype):
        return array.astype(np.int64)
    parts = np.stack([array.real, array.imag]) if array.dtype == np.complex64 else array
    parts = parts.astype(np.float64)
    return np.where(np.isnan(parts), np.nan, parts).view(np.int64)


def convert(x, dtype):
    if x.dtype == np.complex64 and dtype != np.complex64:
        x = x.real - x.imag
    return lax.convert_element_type(x, dtype)


class Program:
    """Each step_ method makes a new value from x and any earlier ones."""

    def __init__(self, rng, values, tiny, depth=0):
        self.rng, self.values, self.tiny, self.depth = rng, list(values), tiny, depth

    def grow(self, count):
        steps = [name for name in dir(self) if name.startswith("step_")]
        steps += ["step_binary", "step_unary", "step_convert", "step_select"] * 2
        steps += ["step_loop", "step_long_chain", "step_reduce"] * (4 if self.tiny else 0)
        for _ in range(count):
            x = self.rng.choice(self.values[-2:] if self.rng.random() < 0.7 else self.values)
            result = getattr(self, self.rng.choice(steps))(x)
            if result is not None and result.size <= MOST_ELEMENTS and result.ndim <= MAX_RANK:
                self.values.append(result)
        return self.values

    def axes(self, x):
        return sorted(self.rng.sample(range(x.ndim), self.rng.randint(0, x.ndim)))

    def some(self, shape, dtype):
        """An earlier value, made to fit."""
        shape = tuple(shape)
        fitting = [x for x in self.values if x.shape == shape]
        x = convert(self.rng.choice(fitting or self.values), dtype)
        if x.shape == shape:
            return x
        if x.size == 0 or 0 in shape:
            return lax.full(shape, 1, dtype)
        spanned = sorted(
            self.rng.sample(range(len(shape)), self.rng.randint(len(shape) // 2, len(shape)))
        )
        part = [shape[axis] for axis in spanned]
        count = math.prod(part)
        repeated = lax.broadcast(x.ravel(), [-(-count // x.size)]).ravel()
        return lax.broadcast_in_dim(lax.slice(repeated, [0], [count]).reshape(part), shape, spanned)

    def summable(self, x, dtype=None):
        if dtype is None and jnp.issubdtype(x.dtype, jnp.integer) and x.dtype not in PACKED:
            return x
        dtype = dtype or self.rng.choice([np.float32, np.float64, np.int32])
        return convert(convert(convert(x, np.int32), ml_dtypes.int4), dtype)

    def ordered(self, x):
        return convert(x, np.float32) if x.dtype in (np.complex64, np.bool_, *PACKED) else x

    def indices(self, shape, size):
        """Some are out of range."""
        noise = lax.iota(np.int32, math.prod(shape)).reshape(shape) * np.int32(7)
        return (self.some(shape, np.int32) + noise) % np.int32(size + 2) - np.int32(1)

    def step_unary(self, x):
        if x.dtype == np.complex64:
            return self.rng.choice([lax.neg, lax.conj, lax.abs, lax.imag])(x)
        if is_inexact(x.dtype):
            return self.rng.choice([lax.neg, lax.abs, lax.floor, lax.tanh, lax.exp, lax.sqrt])(x)
        return lax.bitwise_not(x)

    def step_long_chain(self, x):
        x = convert(x, self.rng.choice([np.float32, np.float64]))
        for _ in range(self.rng.choice([3, 9])):
            x = self.rng.choice([lax.sin, lax.cos, lax.tanh])(x)
        return x

    def step_binary(self, x):
        choices = [] if x.dtype == np.bool_ else [lax.add, lax.sub, lax.mul, lax.div]
        if x.dtype != np.complex64:
            choices += [lax.max, lax.min, lax.lt]
        if not is_inexact(x.dtype):
            choices += [lax.bitwise_xor, lax.bitwise_and]
        if jnp.issubdtype(x.dtype, jnp.integer):
            choices += [lax.shift_left, lax.shift_right_logical, lax.rem]
        constant = lax.full(x.shape, self.rng.choice([0, 1, 2, 3]), x.dtype)
        operands = [x, constant if self.rng.random() < 0.25 else self.some(x.shape, x.dtype)]
        return self.rng.choice(choices)(*self.rng.sample(operands, 2))

    def step_select(self, x):
        return lax.select(self.some(x.shape, np.int32) % 2 == 0, x, self.some(x.shape, x.dtype))

    def step_convert(self, x):
        return convert(x, self.rng.choice(TYPES))

    def step_bitcast(self, x):
        if x.dtype in INTEGERS:
            return lax.bitcast_convert_type(x, self.rng.choice([np.uint8, *PACKED]))
        if x.dtype in PACKED[:2] and x.shape[-1:] in [(2,), (4,), (8,)]:
            return lax.bitcast_convert_type(x, np.dtype(f"uint{4 * x.shape[-1]}"))
        return None

    def step_iota(self, x):
        if x.ndim:
            return lax.broadcasted_iota(np.int32, x.shape, self.rng.randrange(x.ndim))
        return None

    def step_reshape(self, x):
        shape, left = [], x.size
        for _ in range(self.rng.randint(0, 4)):
            shape.append(self.rng.choice([n for n in range(1, 70) if left % n == 0]))
            left //= shape[-1]
        shape.insert(self.rng.randint(0, len(shape)), left)
        return lax.reshape(x, shape)

    def step_transpose(self, x):
        return lax.transpose(x, self.rng.sample(range(x.ndim), x.ndim))

    def step_reverse(self, x):
        return lax.rev(x, self.axes(x))

    def step_broadcast(self, x):
        axis = self.rng.randint(0, x.ndim)
        shape = [*x.shape[:axis], self.rng.choice([1, 2, 5, 16]), *x.shape[axis:]]
        return lax.broadcast_in_dim(x, shape, [i for i in range(x.ndim + 1) if i != axis])

    def step_slice(self, x):
        starts = [self.rng.randint(0, n // 3) for n in x.shape]
        limits = [n - self.rng.randint(0, n // 3) for n in x.shape]
        return lax.slice(x, starts, limits, [self.rng.choice([1, 1, 1, 2, 3]) for _ in x.shape])

    def step_pad(self, x):
        config = [(0, 0, 0)] * x.ndim
        for axis in self.axes(x)[-3:]:
            low, high = (self.rng.randint(-(x.shape[axis] // 2), 3) for _ in range(2))
            config[axis] = (low, high, self.rng.choice([0, 0, 1, 2]))
        return lax.pad(x, self.some([], x.dtype), config)

    def step_concatenate(self, x):
        if not x.ndim:
            return None
        axis = self.rng.randrange(x.ndim)
        parts = [x]
        for _ in range(self.rng.randint(1, 3)):
            size = self.rng.choice([0, 1, 3, x.shape[axis]])
            parts.append(self.some([*x.shape[:axis], size, *x.shape[axis + 1 :]], x.dtype))
        return lax.concatenate(self.rng.sample(parts, len(parts)), axis)

    def window(self, x):
        sizes = [self.rng.choice([n, self.rng.randint(min(n, 1), n)]) for n in x.shape]
        return [self.indices([], n) for n in x.shape], sizes

    def step_dynamic_slice(self, x):
        return lax.dynamic_slice(x, *self.window(x))

    def step_dynamic_update_slice(self, x):
        starts, sizes = self.window(x)
        return lax.dynamic_update_slice(x, self.some(sizes, x.dtype), starts)

    def numpy_index(self, x):
        shape = self.rng.choice([[1], [5], [3, 2], [19]])
        index = [slice(None)] * x.ndim
        for axis in self.axes(x)[:2]:
            index[axis] = self.indices(shape, x.shape[axis])
        return tuple(index)

    def step_gather(self, x):
        return x.at[self.numpy_index(x)].get(mode="clip") if x.size else None

    def step_scatter(self, x):
        if not x.size:
            return None
        method = self.rng.choice(["set", "add", "max"])
        x = {"set": x, "add": self.summable(x), "max": self.ordered(x)}[method]
        place = x.at[self.numpy_index(x)]
        updates = self.some(place.get().shape, x.dtype)
        if method == "add":
            updates = self.summable(updates, x.dtype)
        return getattr(place, method)(updates, mode="drop")

    def step_reduce(self, x):
        if x.dtype == np.bool_:
            return self.rng.choice([jnp.any, jnp.all])(x, self.axes(x))
        if x.size == 0 or self.rng.random() < 0.5:
            return lax.reduce_sum(self.summable(x), self.axes(x))
        return self.rng.choice([jnp.max, jnp.min])(self.ordered(x), self.axes(x))

    def step_along_axis(self, x):
        if not x.ndim or not x.size:
            return None
        function = self.rng.choice([lax.cumsum, lax.cummax, jnp.argmax, jnp.argmin, jnp.argsort])
        x = self.summable(x) if function is lax.cumsum else self.ordered(x)
        options = (
            {"reverse": self.rng.random() < 0.5} if function in (lax.cumsum, lax.cummax) else {}
        )
        return function(x, self.rng.randrange(x.ndim), **options)

    def step_reduce_window(self, x):
        x = self.summable(x)
        sizes, strides, padding = [1] * x.ndim, [1] * x.ndim, [(0, 0)] * x.ndim
        for axis in self.axes(x)[-2:]:
            sizes[axis], strides[axis] = self.rng.randint(1, 4), self.rng.randint(1, 3)
            padding[axis] = (self.rng.randint(0, 2), self.rng.randint(0, 2))
        return lax.reduce_window(x, np.zeros((), x.dtype), lax.add, sizes, strides, padding)

    def step_dot(self, x):
        paired = self.rng.sample(range(x.ndim), min(x.ndim, self.rng.randint(0, 3)))
        split = self.rng.randint(0, len(paired))
        shape = [x.shape[axis] for axis in paired] + [self.rng.choice([1, 3, 8, 33])]
        order = self.rng.sample(range(len(shape)), len(shape))
        dtype = self.rng.choice([np.float32, np.float32, ml_dtypes.bfloat16, np.int8, np.float64])
        y = self.summable(self.some([shape[i] for i in order], np.int32), dtype)
        theirs = [order.index(i) for i in range(len(paired))]
        numbers = ((paired[split:], theirs[split:]), (paired[:split], theirs[:split]))
        wide = {np.int8: np.int32, ml_dtypes.bfloat16: np.float32}.get(dtype, dtype)
        product = lax.dot_general(self.summable(x, dtype), y, numbers, preferred_element_type=wide)
        # A sum of zeros may have either sign.
        return lax.select(product == 0, jnp.zeros_like(product), product)

    def nested(self, carried, extra=()):
        inner = type(self)(self.rng, [*self.values, *extra, *carried], self.tiny, self.depth + 1)
        inner.grow(self.rng.randint(1, 8 if self.tiny else 4))
        inner.values = inner.values[-3:]
        return [inner.some(x.shape, x.dtype) for x in carried]

    def step_loop(self, x):
        if self.depth == 2:
            return None
        steps = self.rng.choice([np.int32(0), np.int32(1), np.int32(5), self.indices([], 3)])
        carried = [x, self.rng.choice(self.values)]
        results = lax.fori_loop(np.int32(0), steps, lambda i, c: self.nested(c, [i]), carried)
        self.values.append(results[1])
        return results[0]

    def step_case(self, x):
        if self.depth == 2:
            return None
        branches = [lambda x: x] + [lambda x: self.nested([x])[0] for _ in range(2)]
        return lax.switch(self.indices([], 2), branches, x)


def random_function(seed):
    def function(*inputs):
        rng = random.Random(seed)
        values = Program(rng, inputs, is_tiny(seed)).grow(rng.randint(4, 20))
        return [values[-1], *rng.sample(values, 3)]

    return function


def random_members(seed, steps=3000):
    """A function of a loop under vmap, and its inputs. Only the first steps do anything."""
    members = random.Random(seed).choice([64, 203, 256] if steps > 100 else [8, 24, 35])
    numbers = np.random.default_rng(seed)
    *inputs, shared = random_inputs(3 * seed + 2)
    inputs = [
        (x.real.astype(int) + numbers.integers(0, 9, (members, *x.shape))).astype(x.dtype)
        for x in inputs
    ]

    def member(x, y, shared):
        def step(i, carried):
            program = Program(random.Random(seed), [shared], tiny=True)
            return lax.cond(i < 3, lambda: program.nested(carried, [i]), lambda: carried)

        return lax.fori_loop(np.int32(0), np.int32(steps), step, [x, y])

    return vmap(member, (0, 0, None)), [*inputs, shared]
