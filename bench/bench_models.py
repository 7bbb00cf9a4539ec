"""Races whole networks against ONNX Runtime and PyTorch, and checks their outputs.

Under `taskset -c 0`, all have one core.
"""

import argparse
import os
import re
import statistics
import subprocess
import sys
from pathlib import Path

import numpy as np
from models import MODELS, peers
from timing import compiled_on, race

BUILD = Path(os.environ.get("NYBBLE_BUILD", "build"))
# Of the output's norm, against PyTorch in f32.
TOLERANCE = 1e-4
INT8_TOLERANCE = 0.2


def relative_error(result: np.ndarray, expected: np.ndarray) -> float:
    return float(np.linalg.norm(np.asarray(result) - expected) / np.linalg.norm(expected))


def run(name: str, options: argparse.Namespace, peak: float) -> float:
    """Prints a row, and returns the ratio to ONNX Runtime."""
    model = MODELS[name]()
    graphs = peers.in_onnx_runtime(model, options.onnx / re.sub(r"\W+", "_", name))
    calls = {
        "Nybble": compiled_on("nybble", model.function, model.weights, *model.inputs),
        "PyTorch": peers.in_pytorch(model),
        **graphs,
    }
    expected = calls["PyTorch"]()
    errors = {who: relative_error(call(), expected) for who, call in calls.items()}
    if not all(
        error < (INT8_TOLERANCE if model.is_int8 else TOLERANCE) for error in errors.values()
    ):
        sys.exit(f"{name} differs from PyTorch's output by these shares of its norm: {errors}")
    ours, pytorch, *of_graphs = race(calls, options.budget, rounds=5).values()
    onnx = min(of_graphs)
    speed = peers.count_flops(model) / ours / 1e9
    print(
        f"| {name} | {ours * 1e3:.3g} | {speed:.0f} | {speed / peak:.0%} | {onnx / ours:.2f} "
        f"| {pytorch / ours:.2f} | {errors['Nybble']:.0e} |",
        flush=True,
    )
    return onnx / ours


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="run only the models whose names have one")
    parser.add_argument("--budget", type=float, default=3, help="seconds for each contestant")
    parser.add_argument("--onnx", type=Path, default=BUILD / "onnx", help="keeps exported models")
    options = parser.parse_args()

    peak = peers.THREADS * float(subprocess.check_output(BUILD / "tests" / "fma_peak"))
    print(f"{peers.THREADS} threads, with a peak of {peak:.0f} GFLOP/s in f32\n")
    print("| Model | ms | GFLOP/s | Of the peak | Times ONNX Runtime | Times PyTorch | Error |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    names = [n for n in MODELS if not options.words or any(word in n for word in options.words)]
    ratios = [run(name, options, peak) for name in names]
    print(f"\nGeometric mean against ONNX Runtime: {statistics.geometric_mean(ratios):.2f}")


if __name__ == "__main__":
    main()
