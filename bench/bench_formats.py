"""Multiplies by a matrix of each GGUF block type, beside llama.cpp on the same bytes."""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import ggml_peer
import gguf
import jax
import numpy as np
import random_gguf
from timing import compiled_on, race

import nybble

KINDS = "Q4_0 Q4_1 Q5_0 Q5_1 Q8_0 Q2_K Q3_K Q4_K Q5_K Q6_K IQ4_NL IQ4_XS TQ2_0 MXFP4 NVFP4"
DEPTH = 2048
# The product is of this many weights in all, so that few rows read more than any cache holds.
WEIGHTS = {1: 2**28, 8: 2**26, 512: 2**22}


def load(kind: random_gguf.Kind, data: np.ndarray) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        random_gguf.write_matrix(Path(folder) / "matrix.gguf", kind, data)
        return nybble.load_gguf(folder, device=jax.devices("nybble")[0])["matrix"]


def cells(name: str, rows: int, depth: int, budget: float) -> list[str]:
    kind = gguf.GGMLQuantizationType[name]
    weights = next(count for most, count in WEIGHTS.items() if rows <= most)
    data = random_gguf.blocks(kind, (weights // depth // 64 * 64, depth))
    matrix = load(kind, data)
    x = np.random.default_rng(0).standard_normal((rows, depth), np.float32)
    calls = {
        label: compiled_on("nybble", lambda x, w: x @ w.T, x, matrix, eight_bit_activations=rounds)
        for label, rounds in (("8-bit", True), ("f32", False))
    }
    expected = x @ gguf.dequantize(data[:64], kind).T.astype(np.float64)
    for label, limit in (("8-bit", 2e-2), ("f32", 1e-5)):
        error = np.linalg.norm(np.asarray(calls[label]())[:, :64] - expected)
        assert error < limit * np.linalg.norm(expected), f"{name} is wrong at {label}"
    seconds = race(calls | ggml_peer.products(x, kind, data), budget)
    peer = ggml_peer.fastest(seconds)
    work = data.nbytes if rows == 1 else 2 * rows * len(data) * depth
    return [f"{work / seconds['8-bit'] / 1e9:.0f}", *(f"{peer / seconds[c]:.2f}" for c in calls)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kinds", nargs="*", default=KINDS.split())
    parser.add_argument("--rows", nargs="*", type=int, default=list(WEIGHTS))
    parser.add_argument("--depth", type=int, default=DEPTH)
    parser.add_argument("--budget", type=float, default=0.4, help="seconds for each contestant")
    options = parser.parse_args()
    print(f"llama.cpp: {ggml_peer.describe() or 'not installed'}; {ggml_peer.THREADS} threads")
    print("With 8-bit activations; then times llama.cpp, with those and at f32 accuracy")
    heads = [f"{n} rows, GOP/s" if n > 1 else "1 row, GB/s" for n in options.rows]
    print("| Type |", *(f"{head} | 8-bit | f32 |" for head in heads))
    print("|---" + "|--:" * 3 * len(heads) + "|")
    for name in options.kinds:
        row = [c for n in options.rows for c in cells(name, n, options.depth, options.budget)]
        print(f"| {name} |", " | ".join(row), "|", flush=True)


if __name__ == "__main__":
    main()
