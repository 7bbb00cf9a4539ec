"""Simulates machines with many cores: the real plans, timed task by task, and then replayed."""

import argparse
import json
import os
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import jax
import numpy as np
from programs.large import LARGE_PROGRAMS
from programs.registry import Case

# GB/s by cores: 2, 2 and 8 channels of DDR4-3200, and 12 of DDR5-4800.
BANDWIDTHS = {2: 51, 8: 51, 32: 205, 128: 461}
TOOL = Path(os.environ.get("NYBBLE_BUILD", "build"), "tests", "scaling")


def simulate(case: Case) -> Any:
    function, inputs = case
    arguments = jax.tree.leaves(jax.device_put(inputs))
    with tempfile.TemporaryDirectory() as folder:
        program, data = Path(folder, "program.mlir"), Path(folder, "arguments")
        traced = jax.jit(function, keep_unused=True).trace(*inputs)
        program.write_text(traced.lower(lowering_platforms=("nybble",)).as_text())
        data.write_bytes(b"".join(np.asarray(argument).tobytes() for argument in arguments))
        machines = [f"{cores}:{bandwidth}" for cores, bandwidth in BANDWIDTHS.items()]
        return json.loads(subprocess.check_output([TOOL, program, data, *machines]))


def row(name: str, result: Any) -> str:
    one, (two, *many) = result["one"], result["predictions"]
    times = [f"{1e3 * seconds:.1f}" for seconds in (one, result["two"], two["seconds"])]
    gains = [
        f"{one / each['seconds']:.1f} ({each['memory'] / each['seconds']:.0%})" for each in many
    ]
    hand_offs = f"{1e9 * result['line']:.0f} ns, {1e6 * result['wake']:.0f} us"
    return f"| {' | '.join([name, *times, *gains, hand_offs])} |"


def print_tasks(result: Any, cores: int) -> None:
    prediction = result["predictions"][list(BANDWIDTHS).index(cores)]
    print(f"{1e3 * prediction['seconds']:9.3f} ms, busy for {1e3 * prediction['busy']:.1f} in all")
    alone = result["predictions"][0]["tasks"]
    for name, seconds in sorted(prediction["tasks"].items(), key=lambda task: -task[1])[:25]:
        print(f"{1e3 * seconds:9.3f} ms, {1e3 * alone.get(name, np.nan):8.3f} on two  {name}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="run the programs whose names hold one of these")
    parser.add_argument("--tasks", type=int, choices=BANDWIDTHS, help="list this machine's slowest")
    options = parser.parse_args()
    print("Simulated: times faster than one core (and how busy the memory is).")
    print("| Program | 1 core, ms | 2 cores | Simulated | 8 | 32 | 128 | Cache line, waking |")
    print("|---" + "|--:" * 7 + "|")
    for name, build in LARGE_PROGRAMS.items():
        if any(part in name for part in options.names or [""]):
            result = simulate(build(np.random.default_rng(0)))
            print(row(name, result), flush=True)
            if options.tasks:
                print_tasks(result, options.tasks)


if __name__ == "__main__":
    main()
