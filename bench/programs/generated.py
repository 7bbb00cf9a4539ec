"""Random programs of the idioms that users write, at the sizes that they write them."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy import linalg, special

from programs.registry import Case

MOST_ELEMENTS = 1 << 21
SIZES = (1, 2, 3, 4, 5, 7, 8, 12, 16, 25, 32, 50, 64, 100, 128, 200, 333, 512, 1000, 4096, 30_000)


class Draw:
    """The choices of one step. The arrays that it asks for become arguments of the program."""

    def __init__(self, seed: int, supply: Callable[[np.ndarray], Array]) -> None:
        self.rng = np.random.default_rng(seed)
        self.supply = supply

    def one(self, *options: Any) -> Any:
        return options[self.rng.integers(len(options))]

    def axis(self, x: Array) -> int:
        return int(self.rng.integers(x.ndim))

    def size(self, beside: int) -> int:
        return int(self.one(1, *(n for n in SIZES if n * beside <= MOST_ELEMENTS)))

    def like(self, x: Array, *shape: int) -> Array:
        return self.supply(self.rng.standard_normal(shape).astype(x.dtype))

    def indices(self, limit: int, *shape: int) -> Array:
        return self.supply(self.rng.integers(0, limit, shape, np.int32))


Step = Callable[[Array, Draw], Array]
STEPS: dict[str, Step] = {}


def step(function: Step) -> Step:
    STEPS[function.__name__] = function
    return function


def along(x: Array, axis: int, vector: Array) -> Array:
    return jnp.expand_dims(vector, [i for i in range(x.ndim) if i != axis])


@step
def function(x: Array, draw: Draw) -> Array:
    options = (jnp.tanh, jnp.sin, jax.nn.softplus, jax.nn.gelu, special.erf, jnp.arctan, jnp.abs)
    powers = (lambda x: x**3, lambda x: (1 + x * x) ** -0.3, lambda x: jnp.exp(-x * x))
    return jnp.asarray(draw.one(*options, *powers, lambda x: jnp.sqrt(1 + x * x))(x))


@step
def arithmetic(x: Array, draw: Draw) -> Array:
    axis = draw.axis(x)
    other = (
        draw.like(x, *x.shape) if draw.one(0, 1) else along(x, axis, draw.like(x, x.shape[axis]))
    )
    options = (jnp.add, jnp.multiply, jnp.maximum, jnp.hypot, lambda x, y: x / (2 + y * y))
    return jnp.asarray(draw.one(*options, lambda x, y: jnp.where(x > y, x, 0.5 * y))(x, other))


@step
def reduction(x: Array, draw: Draw) -> Array:
    reduce = draw.one(jnp.mean, jnp.max, jnp.var, jnp.linalg.norm, special.logsumexp)
    reduced = reduce(x, axis=draw.axis(x), keepdims=True)
    return jnp.asarray(draw.one(x - reduced, reduced))


@step
def cumulation(x: Array, draw: Draw) -> Array:
    scan = draw.one(
        lax.cumsum, lax.cummax, lambda x, axis: lax.associative_scan(jnp.add, x, axis=axis)
    )
    axis = draw.axis(x)
    return jnp.asarray(scan(x, axis) / x.shape[axis])


@step
def transposition(x: Array, draw: Draw) -> Array:
    return jnp.transpose(x, draw.rng.permutation(x.ndim).tolist())


@step
def slicing(x: Array, draw: Draw) -> Array:
    part = draw.one(slice(None, None, 2), slice(None, None, -1), slice(-3, None), slice(-1, 0, -3))
    result = x[(slice(None),) * draw.axis(x) + (part,)]
    return result if result.size else x


@step
def stencil(x: Array, draw: Draw) -> Array:
    axis = draw.axis(x)
    if draw.one(0, 1):
        return x + 0.2 * (jnp.roll(x, 1, axis) + jnp.roll(x, -1, axis) - 2 * x)
    widths = [(int(i == axis),) * 2 for i in range(x.ndim)]
    return jnp.diff(jnp.pad(x, widths, draw.one("constant", "edge", "wrap")), 2, axis)


@step
def joining(x: Array, draw: Draw) -> Array:
    if x.size * 3 > MOST_ELEMENTS:
        return x
    join = draw.one(jnp.concatenate, jnp.stack) if x.ndim < 4 else jnp.concatenate
    return jnp.asarray(join([x, x * x, -x][: draw.one(2, 3)], draw.one(-1, draw.axis(x))))


@step
def lookup(x: Array, draw: Draw) -> Array:
    axis = draw.axis(x)
    length = x.shape[axis]
    if draw.one(0, 1):
        return jnp.take_along_axis(x, draw.indices(length, *x.shape), axis)
    return jnp.take(x, draw.indices(length, draw.size(x.size // length)), axis)


@step
def update(x: Array, draw: Draw) -> Array:
    axis = draw.axis(x)
    count = draw.size(x.size // x.shape[axis])
    places = x.at[(slice(None),) * axis + (draw.indices(x.shape[axis], count),)]
    values = draw.like(x, *x.shape[:axis], count, *x.shape[axis + 1 :])
    return jnp.asarray(draw.one(places.add, places.max)(values / count))


@step
def product(x: Array, draw: Draw) -> Array:
    axis = draw.axis(x)
    depth = x.shape[axis]
    columns = min(draw.size(max(x.size // depth, depth)), 1 + (1 << 27) // x.size)
    if draw.one(0, 1):
        y = jnp.tensordot(x, draw.like(x, depth, columns), (axis, 0))
    else:
        y = jnp.moveaxis(jnp.tensordot(draw.like(x, columns, depth), x, (1, axis)), 0, axis)
    return y / math.sqrt(depth)


@step
def gram(x: Array, draw: Draw) -> Array:
    if x.ndim < 2 or x.size * max(x.shape[-2:]) > 8 * MOST_ELEMENTS:
        return x
    y = x @ x.mT if draw.one(0, 1) else x.mT @ x
    return y / max(x.shape[-2:]) if y.size <= MOST_ELEMENTS else x


@step
def pairs(x: Array, draw: Draw) -> Array:
    others = draw.like(x, draw.size(x.size // 4 + x.shape[-1]), x.shape[-1])
    return jnp.exp(-jnp.mean((x[..., None, :] - others) ** 2, -1)).mean(-1, keepdims=True) + x


@step
def window(x: Array, draw: Draw) -> Array:
    axis = draw.axis(x)
    size, stride = draw.one(2, 3, 9, 31), draw.one(1, 1, 2)
    sizes, strides = ([n if i == axis else 1 for i in range(x.ndim)] for n in (size, stride))
    initial, combine = draw.one((-np.inf, lax.max), (0.0, lax.add))
    return jnp.asarray(lax.reduce_window(x, initial, combine, sizes, strides, "SAME") / size)


@step
def ordering(x: Array, draw: Draw) -> Array:
    axis = draw.axis(x)
    if draw.one(0, 1):
        return jnp.sort(x, axis)
    return jnp.take_along_axis(x, jnp.argmax(x, axis, keepdims=True), axis) - x


@step
def spectrum(x: Array, draw: Draw) -> Array:
    axis = draw.axis(x)
    waves = jnp.fft.fft(x, axis=axis)
    return jnp.fft.ifft(waves * along(x, axis, draw.like(x, x.shape[axis])), axis=axis).real


@step
def solving(x: Array, draw: Draw) -> Array:
    order = x.shape[-1]
    if order > 200:
        return x
    is_batched = draw.one(0, 1) and x.size * order <= MOST_ELEMENTS
    b = x[..., None] if is_batched else x.reshape(-1, order).T
    a = b @ b.mT / b.shape[-1] + (1 + jnp.mean(x * x)) * jnp.eye(order, dtype=x.dtype)
    y = jnp.linalg.solve(a, b) if draw.one(0, 1) else linalg.cho_solve(linalg.cho_factor(a), b)
    return jnp.asarray(y.mT.reshape(x.shape))


@step
def recurrence(x: Array, draw: Draw) -> Array:
    def advance(state: Array, term: Array) -> tuple[Array, Array]:
        return (0.5 * jnp.tanh(state) + term,) * 2

    rows = jnp.moveaxis(x, draw.axis(x), 0)
    return lax.scan(advance, rows[0], rows)[1]


@step
def branching(x: Array, draw: Draw) -> Array:
    row = draw.indices(len(x))
    return jnp.asarray(lax.cond(x.ravel()[0] > 0, lambda: x.at[row].mul(0.5), lambda: x))


@dataclass(frozen=True)
class Recipe:
    shape: tuple[int, ...]
    dtype: str
    steps: tuple[tuple[str, int], ...]  # Each with its seed.
    form: str  # "once", "gradient", "loop" or "vmapped loop".

    def apply(self, x: Array, supply: Callable[[np.ndarray], Array]) -> Array:
        for name, seed in self.steps:
            x = STEPS[name](x, Draw(seed, supply))
        return x

    def build(self) -> Case:
        start = np.random.default_rng(0).standard_normal(self.shape).astype(self.dtype)
        extras: list[np.ndarray] = []

        def record(array: np.ndarray) -> Array:
            extras.append(array)
            return jnp.asarray(array)

        jax.eval_shape(lambda x: self.apply(x, record), start)

        def once(x: Array, *arrays: Array) -> Array:
            remaining = iter(arrays)
            return self.apply(x, lambda _: next(remaining))

        def loop(x: Array, *arrays: Array) -> Array:
            def advance(_: Array, x: Array) -> Array:
                y = once(x, *arrays)
                return 0.9 * x + 0.01 * jnp.tanh(y if y.shape == x.shape else y.mean())

            return jnp.asarray(lax.fori_loop(0, 20, advance, x))

        if self.form == "vmapped loop":
            batch = np.stack([start * (1 + i / 16) for i in range(16)])
            return jax.vmap(loop, (0, *[None] * len(extras))), (batch, *extras)
        gradient = jax.grad(lambda *arrays: jnp.sum(once(*arrays) ** 2))
        return {"once": once, "gradient": gradient, "loop": loop}[self.form], (start, *extras)


def random_recipe(seed: int) -> Recipe:
    rng = np.random.default_rng(seed)
    form = str(rng.choice(["once", "once", "gradient", "loop", "vmapped loop"]))
    least, most = {"loop": (8, 1 << 16), "vmapped loop": (2, 1 << 12)}.get(form, (4096, 1 << 20))
    shape: tuple[int, ...] = ()
    while not least <= math.prod(shape) <= most:
        shape = tuple(rng.choice(SIZES, rng.integers(1, 5)).tolist())
    names = rng.choice(list(STEPS), rng.integers(1, 5))
    steps = tuple((str(name), int(rng.integers(1000))) for name in names)
    return Recipe(shape, str(rng.choice(["float32", "float64"])), steps, form)
