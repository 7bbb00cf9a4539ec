"""Races Nybble against XLA:CPU on everyday programs, and checks that the results agree."""

import argparse
import json
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np
from programs import PROGRAMS, Program

BACKENDS = ("nybble", "cpu")
WARM_UP_CALLS = 3
ROUNDS = 3


@dataclass
class Result:
    name: str
    # Nybble's figure, then XLA:CPU's.
    first_ms: list[float]
    steady_ms: list[float]


def elapsed_ms(call: Callable[[], Any]) -> float:
    start = time.perf_counter()
    jax.block_until_ready(call())
    return (time.perf_counter() - start) * 1e3


def median_ms(call: Callable[[], Any], budget_ms: float) -> float:
    times = [elapsed_ms(call) for _ in range(3)]
    while sum(times) < budget_ms:
        times.append(elapsed_ms(call))
    return statistics.median(times)


def check(program: Program, ours: Any, theirs: Any) -> None:
    for pair in zip(jax.tree.leaves(ours), jax.tree.leaves(theirs), strict=True):
        a, b = (np.asarray(x).astype(np.complex128) for x in pair)
        error = np.linalg.norm(a - b) / max(float(np.linalg.norm(b)), 1e-30)
        if not error <= program.tolerance:
            sys.exit(f"{program.name}: the results differ by {error:.2g}")


def first_call(lowered: Any, arguments: Any) -> tuple[Any, float]:
    start = time.perf_counter()
    compiled = lowered.compile()
    jax.block_until_ready(compiled(*arguments))
    return compiled, (time.perf_counter() - start) * 1e3


def race(program: Program, budget_ms: float) -> Result:
    function, inputs = program.build(np.random.default_rng(0))
    result = Result(program.name, [], [])
    calls = []
    for backend in BACKENDS:
        arguments = jax.block_until_ready(jax.device_put(inputs, jax.devices(backend)[0]))
        compiled, first_ms = first_call(jax.jit(function).lower(*arguments), arguments)
        result.first_ms.append(first_ms)
        calls.append(partial(compiled, *arguments))
        for _ in range(WARM_UP_CALLS):
            elapsed_ms(calls[-1])
    check(program, *(call() for call in calls))
    # The backends take turns, so that a noisy moment cannot favour one.
    rounds = [[median_ms(call, budget_ms / ROUNDS) for call in calls] for _ in range(ROUNDS)]
    result.steady_ms = [min(times) for times in zip(*rounds, strict=True)]
    return result


def speed_up(times: list[float]) -> float:
    return times[1] / times[0]


def row(result: Result) -> str:
    times = (
        f"{ms[0]:.3g} | {ms[1]:.3g} | {speed_up(ms):.1f}"
        for ms in (result.first_ms, result.steady_ms)
    )
    return f"| {result.name} | {' | '.join(times)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="run the programs whose names hold one of these")
    parser.add_argument("--budget-ms", type=float, default=600, help="for each program and backend")
    parser.add_argument("--json", type=Path, help="also write the figures to this file")
    options = parser.parse_args()
    chosen = [p for p in PROGRAMS if any(name in p.name for name in options.names or [""])]
    if not chosen:
        parser.error("no program has such a name")

    # Neither backend's start-up is charged to the first program.
    for backend in BACKENDS:
        jax.jit(jax.numpy.cos)(jax.device_put(np.zeros(1 << 22), jax.devices(backend)[0]))

    print("| Program | First result, ms | XLA:CPU | Ratio | Steady, ms | XLA:CPU | Ratio |")
    print("|---" + "|--:" * 6 + "|")
    results = []
    for program in chosen:
        with jax.enable_x64(program.x64):
            results.append(race(program, options.budget_ms))
        print(row(results[-1]), flush=True)
    first = statistics.geometric_mean(speed_up(result.first_ms) for result in results)
    steady = statistics.geometric_mean(speed_up(result.steady_ms) for result in results)
    print(f"| **Geometric mean** | | | **{first:.1f}** | | | **{steady:.2f}** |")
    if options.json:
        options.json.write_text(json.dumps([asdict(result) for result in results]))


if __name__ == "__main__":
    main()
