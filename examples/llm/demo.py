"""Runs a language model on packed int4 weights, on Nybble and on XLA:CPU."""

import argparse
import dataclasses
import itertools
import statistics
import sys
import time
from pathlib import Path
from typing import Any

import checkpoint
import jax
import jax.numpy as jnp
from generation import generate
from layers import GROUP, Weights, quantize, stack_layers

PROMPT = "Explain in a few sentences why the sky is blue."
# Each timing stops after this long, once it has two tokens.
TIMING_SECONDS = 2.0


@dataclasses.dataclass(frozen=True)
class Speed:
    first_token_seconds: float
    tokens_per_second: float


def quantize_matrices(source: checkpoint.Checkpoint) -> Weights:
    kept = {name: source.weights[name] for name in source.model.kept_in_f32}
    leaves, structure = jax.tree.flatten(source.weights | dict.fromkeys(kept))
    for index, leaf in enumerate(leaves):
        if leaf.ndim == 2 and leaf.shape[1] % GROUP == 0:
            leaves[index] = quantize(leaf)
        if sys.stdout.isatty():
            print(f"  {index + 1} of {len(leaves)}", end="\r", flush=True)
    return jax.tree.unflatten(structure, leaves) | kept


def weight_bytes(weights: Weights) -> int:
    """Both backends pack int4, although JAX's `nbytes` counts a byte for each."""
    leaves = jax.tree.leaves(weights)
    return sum((a.size + 1) // 2 if a.dtype == jnp.int4 else a.nbytes for a in leaves)


def stream(
    source: checkpoint.Checkpoint, weights: Weights, prompt: list[int], count: int, device: Any
) -> None:
    tokens: list[int] = []
    shown = ""
    for token in generate(source.model, weights, prompt, count, device):
        if token in source.stop_tokens:
            break
        tokens.append(token)
        # A character can span several tokens, and decodes as U+FFFD until it is whole.
        text = source.tokenizer.decode(tokens).rstrip("\ufffd")
        print(text[len(shown) :], end="", flush=True)
        shown = text
    print("\n")


def measure(
    source: checkpoint.Checkpoint, weights: Weights, prompt: list[int], count: int, device: Any
) -> Speed:
    """The speed once the prompt's program and the decoding program are both compiled."""
    list(itertools.islice(generate(source.model, weights, prompt, count, device), 3))
    times = [time.perf_counter()]
    for _ in generate(source.model, weights, prompt, count, device):
        times.append(time.perf_counter())
        if len(times) > 2 and times[-1] - times[1] > TIMING_SECONDS:
            break
    first, *later = (after - before for before, after in itertools.pairwise(times))
    return Speed(first, 1 / statistics.median(later))


def run(folder: Path | None, text: str, count: int) -> None:
    source = checkpoint.read(folder or checkpoint.download())
    prompt = source.encode(text)
    if not prompt or count < 2 or len(prompt) + count > source.model.positions:
        raise ValueError(
            f"expected a prompt, and 2 or more tokens, within {source.model.positions} in all; "
            f"got {len(prompt)} and {count}"
        )
    print(f"Quantising to int4 in groups of {GROUP}", flush=True)
    int4 = quantize_matrices(source)
    nybble, xla = jax.devices("nybble")[0], jax.devices("cpu")[0]
    print(f"Compiling for Nybble\n\n> {text}\n", flush=True)
    packed = jax.device_put(stack_layers(int4), nybble)
    stream(source, packed, prompt, count, nybble)

    rows = []
    for name, weights, device in [
        ("Nybble, int4", packed, nybble),
        ("XLA:CPU, int4", int4, xla),
        ("XLA:CPU, f32", source.weights, xla),
    ]:
        print(f"Timing {name}", flush=True)
        speed = measure(source, jax.device_put(weights, device), prompt, count, device)
        rows.append(
            f"{name:<15}{weight_bytes(weights) / 2**20:>10.0f} MiB"
            f"{speed.first_token_seconds * 1e3:>11.0f} ms{speed.tokens_per_second:>12.1f}"
        )
    print(f"\n{'':<15}{'weights':>14}{'first token':>14}{'tokens/s':>12}", *rows, sep="\n")
    print(f"\nThe first token follows a prompt of {len(prompt)} tokens. Compiling is not counted.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path, help="a local folder, instead of a download")
    parser.add_argument("--prompt", default=PROMPT)
    parser.add_argument("--tokens", type=int, default=100, help="the most to generate")
    options = parser.parse_args()
    try:
        run(options.model, options.prompt, options.tokens)
    except ValueError as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
