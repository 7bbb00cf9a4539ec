"""Races Nybble against XLA:CPU on everyday programs, and checks that the results agree."""

import argparse
import json
import statistics
import sys
import time
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np
from programs import PROGRAMS, Program
from timing import BACKENDS, SETTLE_SECONDS, first_call, race


@dataclass
class Result:
    name: str
    # Nybble's figure, then XLA:CPU's.
    first_ms: list[float]
    steady_ms: list[float]


def check(program: Program, ours: Any, theirs: Any) -> None:
    for pair in zip(jax.tree.leaves(ours), jax.tree.leaves(theirs), strict=True):
        a, b = (np.asarray(x).astype(np.complex128) for x in pair)
        error = np.linalg.norm(a - b) / max(float(np.linalg.norm(b)), 1e-30)
        if not error <= program.tolerance:
            sys.exit(f"{program.name}: the results differ by {error:.2g}")


def measure(program: Program, budget: float) -> Result:
    first_ms, calls = [], {}
    for backend in BACKENDS:
        device = jax.devices(backend)[0]
        with jax.default_device(device):
            function, inputs = program.build(np.random.default_rng(0))
            arguments = jax.block_until_ready(jax.device_put(inputs, device))
            lowered = jax.jit(function).lower(*arguments)
        time.sleep(SETTLE_SECONDS)
        compiled, seconds = first_call(lowered, *arguments)
        first_ms.append(1e3 * seconds)
        calls[backend] = partial(compiled, *arguments)
    check(program, *(call() for call in calls.values()))
    return Result(program.name, first_ms, [1e3 * s for s in race(calls, budget).values()])


def speed_up(times: list[float]) -> float:
    return times[1] / times[0]


def row(result: Result) -> str:
    times = (
        f"{ms[0]:.3g} | {ms[1]:.3g} | {speed_up(ms):.1f}"
        for ms in (result.first_ms, result.steady_ms)
    )
    return f"| {result.name} | {' | '.join(times)} |"


def main(programs: list[Program], description: str | None) -> None:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("names", nargs="*", help="run the programs whose names hold one of these")
    parser.add_argument("--budget", type=float, default=0.4, help="seconds for each contestant")
    parser.add_argument("--json", type=Path, help="also write the figures to this file")
    options = parser.parse_args()
    chosen = [p for p in programs if any(name in p.name for name in options.names or [""])]
    if not chosen:
        parser.error("no program has such a name")

    # Neither backend's start-up is charged to the first program.
    for backend in BACKENDS:
        jax.jit(jax.numpy.cos)(jax.device_put(np.zeros(1 << 22), jax.devices(backend)[0]))

    print("| Program | First result, ms | XLA:CPU | Ratio | Steady, ms | XLA:CPU | Ratio |")
    print("|---" + "|--:" * 6 + "|")
    results = []
    for program in chosen:
        try:
            with jax.enable_x64(program.x64):
                results.append(measure(program, options.budget))
            print(row(results[-1]), flush=True)
        except ImportError as error:  # Libraries lag behind the newest JAX.
            print(f"{program.name} is left out: {error}", file=sys.stderr)
    for name, summary in (
        ("Geometric mean", statistics.geometric_mean),
        ("Median", statistics.median),
    ):
        first = summary([speed_up(result.first_ms) for result in results])
        steady = summary([speed_up(result.steady_ms) for result in results])
        print(f"| **{name}** | | | **{first:.1f}** | | | **{steady:.2f}** |")
    if options.json:
        options.json.write_text(json.dumps([asdict(result) for result in results]))


if __name__ == "__main__":
    main(PROGRAMS, __doc__)
