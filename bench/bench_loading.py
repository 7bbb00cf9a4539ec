"""Loads weight files from the page cache, beside a plain read of their bytes."""

import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import gguf
import jax
import numpy as np
import random_gguf
from timing import elapsed, wait_for_compiler

import nybble

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "python"))

import checkpoints

SHAPE = (4096, 2048)
LAYERS = [f"layer{index}" for index in range(24)]
ROUNDS = 4
SCHEMES = {
    "int8": partial(checkpoints.compressed_integers, SHAPE, bits=8, size=-1, packed=False),
    "FP8": partial(checkpoints.fp8, SHAPE, (128, 128)),
    "compressed-tensors int4": partial(checkpoints.compressed_integers, SHAPE, size=128),
    "NVFP4": partial(checkpoints.compressed_fp4, "nvfp4", SHAPE),
    "NF4": partial(checkpoints.bitsandbytes, SHAPE),
    "GPTQ": partial(checkpoints.gptq, SHAPE, size=128),
    "GPTQ with act-order": partial(checkpoints.gptq, SHAPE, size=128, desc_act=True),
    "GPTQ of 3 bits": partial(checkpoints.gptq, SHAPE, bits=3, size=128),
    "AWQ": partial(checkpoints.awq, SHAPE, 128),
}


def report(name: str, path: Path, loader: Callable[..., Any]) -> None:
    # What is kept makes each round touch new pages, as a real load does.
    kept = []

    def seconds(call: Callable[[], Any]) -> float:
        wait_for_compiler()
        return elapsed(lambda: kept.append(jax.block_until_ready(call())))

    calls = partial(loader, path, device=jax.devices("nybble")[0]), partial(np.fromfile, path, "u1")
    load, read = np.min([[seconds(call) for call in calls] for _ in range(ROUNDS)], axis=0)
    print(f"| {name} | {path.stat().st_size / load / 1e9:.1f} | {read / load:.2f} |", flush=True)


def main() -> None:
    # A virtual machine may get each page from its host only when that is first touched.
    np.ones(4 << 30, np.uint8)
    print("| Format | GB/s | Of a plain read |\n|---|--:|--:|")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for label in ("Q8_0", "Q4_0", "Q4_K", "Q6_K"):
            kind = gguf.GGMLQuantizationType[label]
            path = folder / "model.gguf"
            random_gguf.write_matrix(path, kind, random_gguf.blocks(kind, SHAPE), LAYERS)
            report(label, path, nybble.load_gguf)
        for label, make in SCHEMES.items():
            checkpoints.write(folder, dict.fromkeys(LAYERS, make()))
            report(label, folder / "model.safetensors", nybble.load_safetensors)


if __name__ == "__main__":
    main()
