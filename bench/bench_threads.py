"""What a second thread gains, and what it costs to ask for more threads than there are cores."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from programs.registry import Case, normal
from timing import compiled_on, elapsed

THREADS = (1, 2, 64)
ROUNDS = 3
SECONDS_PER_ROUND = 0.3


def six_loops(rng: np.random.Generator) -> Case:
    def relax(x: Array) -> Array:
        return lax.fori_loop(0, 5000, lambda _, y: jnp.sin(y) + 0.1 * x, x)

    return lambda *xs: [relax(x) for x in xs], tuple(normal(rng, 64) for _ in range(6))


def six_recurrences(rng: np.random.Generator) -> Case:
    def recur(w: Array) -> Array:
        return lax.fori_loop(0, 500, lambda _, h: jnp.tanh(h @ w), w).sum()

    return lambda *ws: sum(map(recur, ws)), tuple(normal(rng, 32, 32, scale=0.3) for _ in range(6))


def stencil(rng: np.random.Generator) -> Case:
    def smooth(_: Array, u: Array) -> Array:
        return (u + jnp.roll(u, 1, 0) + jnp.roll(u, -1, 0)) / 3

    return partial(lax.fori_loop, 0, 100, smooth), (normal(rng, 512, 512),)


def layers(rng: np.random.Generator) -> Case:
    def forward(x: Array, w: Array) -> Array:
        for _ in range(8):
            x = jax.nn.softmax(x @ w)
        return x

    return forward, (normal(rng, 256, 256), normal(rng, 256, 256))


CASES = {
    "six small loops": six_loops,
    "six loops of small products": six_recurrences,
    "100 steps of a stencil": stencil,
    "eight layers": layers,
}


def best_ms(call: Callable[[], Any]) -> float:
    times = [elapsed(call) for _ in range(3)]
    end = time.perf_counter() + SECONDS_PER_ROUND
    while time.perf_counter() < end:
        times.append(elapsed(call))
    return 1e3 * min(times)


def measure() -> list[float]:
    cases = (build(np.random.default_rng(0)) for build in CASES.values())
    return [best_ms(compiled_on("nybble", f, *inputs, tier="native")) for f, inputs in cases]


def measure_with(threads: int) -> Any:
    """In a process of its own, since a client has one pool."""
    environment = os.environ | {"NYBBLE_THREADS": str(threads)}
    command = [sys.executable, __file__, "--measure"]
    return json.loads(subprocess.check_output(command, env=environment))


def main() -> None:
    best = np.min([[measure_with(threads) for threads in THREADS] for _ in range(ROUNDS)], axis=0)
    print(f"{'Milliseconds on threads':30}{1:>8}{2:>8}{64:>8}{'1 / 2':>8}{'64 / 2':>8}")
    for name, (one, two, many) in zip(CASES, best.T, strict=True):
        print(f"{name:30}{one:8.2f}{two:8.2f}{many:8.2f}{one / two:8.2f}{many / two:8.2f}")


if __name__ == "__main__":
    if sys.argv[1:] == ["--measure"]:
        print(json.dumps(measure()))
    else:
        main()
