"""Trains a small transformer on several processes, to predict the bytes of a text.

It starts its own processes on this machine. Under srun or mpirun it joins that job instead.
"""

import argparse
import os
import sys
import time
from pathlib import Path

import jax
import numpy as np
from adam import initial_state, training_step
from launcher import join_cluster_job, join_local_job, run_job
from parallelism import KINDS, Parallelism
from transformer import Sizes

SIZES = Sizes(layers=2, width=128, heads=8, length=64)
REPORTS = 10


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--processes", type=positive, default=2, help="how many to start")
    ways = "; ".join(f"{kind}: {meaning}" for kind, meaning in KINDS.items())
    add("--parallelism", choices=KINDS, default="data", help=ways)
    add("--steps", type=positive, default=100)
    add("--batch", type=positive, default=16, help="rows in a step, for all processes together")
    add("--text", type=Path, default=Path(argparse.__file__), help="a file that every process has")
    options = parser.parse_args()
    if not options.text.is_file() or options.text.stat().st_size <= SIZES.length:
        parser.error(f"{options.text} is not a file of more than {SIZES.length} bytes")
    return options


def say(line: str) -> None:
    if jax.process_index() == 0:
        print(line, flush=True)


def train(options: argparse.Namespace) -> None:
    kind, devices = options.parallelism, jax.devices()
    parts = {"rows of a batch": options.batch} if kind != "tensor" else {}
    parts |= {"heads": SIZES.heads} if kind != "data" else {}
    for name, count in parts.items():
        if count % len(devices):
            sys.exit(f"{len(devices)} devices cannot share the {count} {name} evenly")

    plan = Parallelism(kind, SIZES, devices)
    state, step = initial_state(plan), training_step(plan)
    say(f"{jax.process_count()} processes, {len(devices)} {jax.default_backend()} devices")
    say(f"{kind}: {KINDS[kind]}")

    corpus = np.fromfile(options.text, np.uint8)
    windows = np.lib.stride_tricks.sliding_window_view(corpus, SIZES.length + 1)
    rng = np.random.default_rng(0)  # Every process draws the same batches, and keeps its part.
    start = time.perf_counter()
    for number in range(1, options.steps + 1):
        text = windows[rng.integers(len(windows), size=options.batch)].astype(np.int32)
        state, loss = step(state, plan.batch(text))
        if number in (1, options.steps) or number % max(1, options.steps // REPORTS) == 0:
            say(f"step {number:4}  loss {float(loss):.4f}  {time.perf_counter() - start:5.1f} s")


def main() -> None:
    options = parse_options()
    jax.config.update("jax_platforms", os.environ.get("JAX_PLATFORMS") or "nybble")
    if join_local_job() or join_cluster_job():
        train(options)
    else:
        sys.exit(run_job(sys.argv, options.processes))


if __name__ == "__main__":
    main()
