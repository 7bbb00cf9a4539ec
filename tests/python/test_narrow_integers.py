"""Generated code keeps 8- and 16-bit integers in lanes of their own width."""

import random

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from test_random_programs import SEEDS

TYPES = [np.int8, np.uint8, np.int16, np.uint16]
BINARY = [
    "add",
    "subtract",
    "multiply",
    "bitwise_and",
    "bitwise_or",
    "bitwise_xor",
    "minimum",
    "maximum",
]


def expression(xp, rng, leaves, depth):
    if depth == 0:
        return rng.choice(leaves)
    x = expression(xp, rng, leaves, depth - 1)
    y = expression(xp, rng, leaves, rng.randrange(depth)).astype(x.dtype)
    bits, number = 8 * x.dtype.itemsize, x.dtype.type
    amount = rng.choice([y & number(bits - 1), number(rng.randrange(bits))])
    divisor = rng.choice([(y & number(63)) + number(1), number(rng.randint(1, 100))])
    return rng.choice(
        [
            *[lambda: getattr(xp, rng.choice(BINARY))(x, y)] * 4,
            *[lambda: x.astype(rng.choice([*TYPES, np.int32, np.uint32]))] * 3,
            lambda: getattr(xp, rng.choice(BINARY))(x, number(rng.randrange(128))),
            lambda: x << amount,
            lambda: x >> amount,
            lambda: x // divisor,
            lambda: x % divisor,
            lambda: xp.where(x < y, x, ~y),
            lambda: (x == y).astype(x.dtype) - abs(x),
        ]
    )()


@pytest.mark.parametrize("seed", SEEDS)
def test_random_expressions(seed):
    def program(xp, *leaves):
        rng = random.Random(seed)
        x = expression(xp, rng, leaves, 5).astype(rng.choice(TYPES))
        if seed % 4 != 0:
            return x
        return rng.choice([x.max(1), x.min(0), x.sum(1, x.dtype), x.sum(0, np.int32)])

    numbers = np.random.default_rng(seed)
    leaves = [numbers.integers(0, 1 << 16, (37, 203)).astype(type_) for type_ in TYPES]
    native = jax.jit(lambda *xs: program(jnp, *xs), compiler_options={"nybble_tier": "native"})
    np.testing.assert_array_equal(native(*leaves), program(np, *leaves))
