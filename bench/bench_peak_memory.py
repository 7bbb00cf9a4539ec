"""How far each everyday program raises a process's peak memory, compiling included."""

import argparse
import ctypes
import re
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
from programs import PROGRAMS, Program
from timing import BACKENDS

CALLS = 4


def status_mib(field: str) -> float:
    return int(re.findall(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def growth_mib(program: Program, backend: str) -> float:
    jax.config.update("jax_enable_x64", program.x64)
    function, inputs = program.build(np.random.default_rng(0))
    arguments = jax.block_until_ready(jax.device_put(inputs, jax.devices(backend)[0]))
    lowered = jax.jit(function).lower(*arguments)
    # Hands back what making the inputs left free, and restarts the kernel's high-water mark.
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before = status_mib("VmRSS")
    compiled = lowered.compile()
    for _ in range(CALLS):
        jax.block_until_ready(compiled(*arguments))
    return status_mib("VmHWM") - before


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="run the programs whose names hold one of these")
    parser.add_argument("--in-this-process", choices=BACKENDS, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.in_this_process:
        program = next(p for p in PROGRAMS if [p.name] == options.names)
        print(growth_mib(program, options.in_this_process))
        return

    print("| Program | Peak growth, MiB | XLA:CPU |\n|---|--:|--:|")
    for program in PROGRAMS:
        if any(name in program.name for name in options.names or [""]):
            command = [sys.executable, __file__, program.name, "--in-this-process"]
            ours, theirs = (float(subprocess.check_output([*command, b])) for b in BACKENDS)
            print(f"| {program.name} | {ours:.0f} | {theirs:.0f} |", flush=True)


if __name__ == "__main__":
    main()
