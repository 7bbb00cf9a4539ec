"""Races single layers against PyTorch, or against what bounds them, and checks their results.

Under `taskset -c 0`, all have one core.
"""

import argparse
import sys

import jax
import numpy as np
from models import layers, training
from timing import race


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="run only the cases whose names have one")
    parser.add_argument("--budget", type=float, default=1, help="seconds for each contestant")
    options = parser.parse_args()
    print("| Case | Nybble, ms | Peer | Ratio |\n|---|--:|---|--:|")
    for name, make in (layers.CONTESTS | training.CONTESTS).items():
        if options.words and not any(word in name for word in options.words):
            continue
        contest = make()
        ours, theirs = jax.tree.leaves(contest.ours()), jax.tree.leaves(contest.expected())
        for result, expected in zip(ours, theirs, strict=True):
            error = np.linalg.norm(np.asarray(result) - expected) / np.linalg.norm(expected)
            if not error < 1e-4:
                sys.exit(f"{name} is wrong by {error:.2g} of its norm")
        seconds = race({"ours": contest.ours, "peer": contest.peer}, options.budget, rounds=5)
        ratio = seconds["peer"] / seconds["ours"]
        print(
            f"| {name} | {seconds['ours'] * 1e3:.3g} | {contest.peer_name} | {ratio:.2f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
