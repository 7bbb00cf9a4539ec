"""What a new eager op costs beside XLA:CPU, how Nybble warms up, and how its costs grow."""

import statistics
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from timing import BACKENDS, elapsed, first_call, is_compiling, warm_up

EAGER_OPS = (jnp.tanh, jnp.cumsum, jnp.sum, jnp.transpose, jnp.argmax, jnp.square, jnp.flip)


def seconds(call: Callable[..., Any], *arguments: Any) -> float:
    return elapsed(partial(call, *arguments))


def ones(backend: str, *shape: int) -> Array:
    return jax.device_put(np.ones(shape, np.float32), jax.devices(backend)[0])


def eager_op_cost(backend: str) -> float:
    return statistics.median(
        seconds(op, ones(backend, rows, 33)) for op in EAGER_OPS for rows in (10, 20, 30)
    )


def eager_compile_cost(backend: str) -> float:
    inputs = [ones(backend, rows, 35) for rows in (10, 20, 30)]
    return statistics.median(
        first_call(jax.jit(op).lower(x), x)[1] for op in EAGER_OPS for x in inputs
    )


def many_ops(size: int) -> tuple[Callable[[Array], Array], Array]:
    def layers(x: Array) -> Array:
        for i in range(50 * size):
            x = jnp.tanh(x @ x.T * (1 + i / 1000)) + x
        return x

    return layers, ones("nybble", 32, 32)


def many_steps(size: int) -> tuple[Callable[[Array], Array], Array]:
    def recurrence(a: Array) -> Array:
        def step(i: Array, table: Array) -> Array:
            return table.at[i].set(jnp.sin(table[i - 1]) * 0.5 + a[i])

        return lax.fori_loop(1, len(a), step, jnp.zeros_like(a)).sum()

    return jax.grad(recurrence), ones("nybble", 100_000 * size)


def much_data(size: int) -> tuple[Callable[[Array], Array], Array]:
    return jax.nn.softmax, ones("nybble", 4000 * size, 1000)


def costs_at(build: Callable[[int], tuple[Any, Array]], size: int) -> tuple[float, ...]:
    function, x = build(size)
    compiled, first = first_call(jax.jit(function).lower(x), x)
    memory: Any = compiled.memory_analysis()
    warm_up(partial(compiled, x))
    steady = min(seconds(compiled, x) for _ in range(8))
    return first, steady, memory.temp_size_in_bytes + memory.output_size_in_bytes


def many_kernels(x: Array) -> Array:
    for i in range(60):
        x = jnp.tanh(x * (1 + i / 64)) - x.mean(axis=i % 2, keepdims=True)
    return x


def warming_up() -> dict[str, float]:
    x = ones("nybble", 24, 40)
    call = partial(jax.jit(many_kernels).lower(x).compile(), x)
    first = elapsed(call)
    start = time.perf_counter()
    later = [elapsed(call)]
    while is_compiling():
        later += [elapsed(call) for _ in range(10)]
    return {
        "The first call": first,
        "The slowest later call": max(later),
        "The median call meanwhile": statistics.median(later),
        "Until all is compiled": time.perf_counter() - start,
        "A steady call": min(elapsed(call) for _ in range(100)),
    }


def main() -> None:
    print("| Cost, ms | Nybble | XLA:CPU | Ratio |\n|---|--:|--:|--:|")
    for name, measure in (
        ("A new eager op: compile and run", eager_compile_cost),
        ("The same, with JAX's tracing and lowering", eager_op_cost),
    ):
        ours, theirs = (measure(backend) * 1e3 for backend in BACKENDS)
        print(f"| {name} | {ours:.3g} | {theirs:.3g} | {theirs / ours:.1f} |")

    print("\n| A program of many small kernels | ms |\n|---|--:|")
    for name, duration in warming_up().items():
        print(f"| {name} | {duration * 1e3:.3g} |")

    print("\n| Growth for ten times the | First result | Steady | Memory |\n|---|--:|--:|--:|")
    for name, build in (
        ("ops", many_ops),
        ("loop steps, with gradient", many_steps),
        ("data", much_data),
    ):
        small, large = costs_at(build, 1), costs_at(build, 10)
        print(
            f"| {name} | "
            + " | ".join(f"{b / a:.1f}" for a, b in zip(small, large, strict=True))
            + " |"
        )


if __name__ == "__main__":
    main()
