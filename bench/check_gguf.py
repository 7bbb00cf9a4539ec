"""Compares the demo's model with llama.cpp on a GGUF file: its perplexity and its peak memory."""

import argparse
import dataclasses
import resource
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT / "examples" / "llm"))

TOKENS = 512
NEW_TOKENS = 16


def perplexity(logits: np.ndarray, tokens: np.ndarray) -> float:
    """Of rows of tokens, each with the logits after each token."""
    shifted = logits[:, :-1] - logits[:, :-1].max(-1, keepdims=True)
    chosen = np.take_along_axis(shifted, tokens[:, 1:, None], -1)[..., 0]
    return float(np.exp(np.mean(np.log(np.exp(shifted).sum(-1)) - chosen, dtype=np.float64)))


def report_quality(path: Path, text: str) -> None:
    import generation
    import gguf_model
    import jax
    import llama_peer
    from gguf_tokenizer import read_tokenizer

    import nybble

    device, xla = jax.devices("nybble")[0], jax.devices("cpu")[0]
    model, weights = gguf_model.load(path, device)
    ids = read_tokenizer(nybble.gguf_metadata(path), weights["embedding"].shape[0]).encode(text)
    tokens = np.array(ids[: len(ids) // TOKENS * TOKENS], np.int32).reshape(-1, TOKENS)

    def logits(model: Any, weights: Any, **options: bool) -> np.ndarray:
        def read(weights: Any, row: jax.Array) -> jax.Array:
            cache = generation.empty_cache(model, TOKENS, None)
            return generation.logits_of(weights, model.forward(weights, cache, row, 0)[0])

        compiled = jax.jit(read, compiler_options=options or None)
        return np.stack([compiled(weights, row) for row in tokens])

    exact = dataclasses.replace(model, cache_dtype="float32")
    decoded = logits(exact, gguf_model.load(path, xla)[1])
    context = llama_peer.Context(llama_peer.load(path), 1, TOKENS, flash_attention=True)
    results = {
        "XLA:CPU, on the decoded weights": decoded,
        "Nybble, with a cache in f32": logits(exact, weights),
        "Nybble": logits(model, weights),
        "Nybble, 8-bit activations": logits(model, weights, nybble_eight_bit_activations=True),
        "llama.cpp": np.stack([context.read(row[None], 0, True).copy() for row in tokens]),
    }
    print(f"| {tokens.size} tokens | Perplexity | Logits differ by |\n|---|--:|--:|")
    for name, values in results.items():
        error = np.sqrt(np.square(values - decoded).sum() / np.square(decoded).sum())
        print(f"| {name} | {perplexity(values, tokens):.3f} | {error:.1e} |")


def run_llama_cpp(path: Path) -> None:
    import llama_peer

    context = llama_peer.Context(llama_peer.load(path), 1, TOKENS + NEW_TOKENS, True)
    context.read(np.ones((1, TOKENS), np.int32), 0)
    for position in range(TOKENS, TOKENS + NEW_TOKENS):
        context.read(np.ones((1, 1), np.int32), position)


def run_nybble(path: Path) -> None:
    import generation
    import gguf_model
    import jax

    device = jax.devices("nybble")[0]
    model, weights = gguf_model.load(path, device)
    list(generation.generate(model, weights, [1] * TOKENS, NEW_TOKENS, device, True))


def run_jax(_: Path) -> None:
    import jax

    jax.jit(lambda x: x + 1)(jax.device_put(1, jax.devices("cpu")[0])).block_until_ready()


RUNS = {"Nybble": run_nybble, "llama.cpp": run_llama_cpp, "JAX alone": run_jax}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--only", choices=["quality", "memory"])
    parser.add_argument("--text", type=Path, default=ROOT / "LICENSE")
    parser.add_argument("--in-this-process", choices=RUNS, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if name := options.in_this_process:
        RUNS[name](options.file)
        print(f"| {name} | {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} |")
        return
    if options.only != "quality":
        size = options.file.stat().st_size / 2**20
        print(f"| A file of {size:.0f} MiB | Peak, MiB |\n|---|--:|", flush=True)
        for name in RUNS:
            command = [sys.executable, __file__, options.file, "--in-this-process", name]
            subprocess.run(command, check=True)
    if options.only != "memory":
        report_quality(options.file, " ".join(options.text.read_text("utf-8-sig").split()))


if __name__ == "__main__":
    main()
