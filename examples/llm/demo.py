"""Runs a language model on packed weights, on Nybble and on XLA:CPU."""

import argparse
import dataclasses
import itertools
import math
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import checkpoint
import gguf_model
import jax
from chat import encode_prompt
from generation import Model, generate
from gguf_tokenizer import read_tokenizer
from layers import GROUP, Weights, quantize, stack_layers

from nybble.gguf_parts import read_parts
from nybble.packing import packed_size

PROMPT = "Explain in a few sentences why the sky is blue."
# Each timing stops after this long, once it has two tokens.
TIMING_SECONDS = 2.0
# XLA:CPU widens the weights for each token, which takes a larger GGUF model minutes and gigabytes.
MOST_WEIGHTS_FOR_XLA = 200_000_000

# Each call starts the answer again.
Answer = Callable[[], Iterator[int]]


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
    return sum(packed_size(array.dtype, array.shape) for array in jax.tree.leaves(weights))


def stream(answer: Answer, decode: Callable[[list[int]], str], stop_tokens: list[int]) -> None:
    tokens: list[int] = []
    shown = ""
    for token in answer():
        if token in stop_tokens:
            break
        tokens.append(token)
        # A character can span several tokens, and decodes as U+FFFD until it is whole.
        text = decode(tokens).rstrip("\ufffd")
        print(text[len(shown) :], end="", flush=True)
        shown = text
    print("\n")


def measure(answer: Answer) -> Speed:
    """The speed once the prompt's program and the decoding program are both compiled."""
    list(itertools.islice(answer(), 3))
    times = [time.perf_counter()]
    for _ in answer():
        times.append(time.perf_counter())
        if len(times) > 2 and times[-1] - times[1] > TIMING_SECONDS:
            break
    first, *later = (after - before for before, after in itertools.pairwise(times))
    return Speed(first, 1 / statistics.median(later))


def timed_row(name: str, weights: Weights, answer: Answer) -> str:
    print(f"Timing {name}", flush=True)
    speed = measure(answer)
    return (
        f"{name:<22}{weight_bytes(weights) / 2**20:>10.0f} MiB"
        f"{speed.first_token_seconds * 1e3:>11.0f} ms{speed.tokens_per_second:>12.1f}"
    )


def print_table(rows: list[str], prompt: list[int]) -> None:
    print(f"\n{'':<22}{'weights':>14}{'first token':>14}{'tokens/s':>12}", *rows, sep="\n")
    print(f"\nThe first token follows a prompt of {len(prompt)} tokens. Compiling is not counted.")


def require_room(model: Model, prompt: list[int], count: int) -> None:
    if not prompt or count < 2 or len(prompt) + count > model.positions:
        raise ValueError(
            f"expected a prompt, and 2 or more tokens, within {model.positions} in all; "
            f"got {len(prompt)} and {count}"
        )


def run_folder(folder: Path, text: str, count: int, eight_bit: bool) -> None:
    source = checkpoint.read(folder)
    prompt = source.encode(text)
    require_room(source.model, prompt, count)
    print(f"Quantising to int4 in groups of {GROUP}", flush=True)
    int4 = quantize_matrices(source)
    nybble, xla = jax.devices("nybble")[0], jax.devices("cpu")[0]
    print(f"Compiling for Nybble\n\n> {text}\n", flush=True)
    packed = jax.device_put(stack_layers(int4), nybble)
    answer = partial(generate, source.model, packed, prompt, count, nybble, eight_bit)
    stream(answer, source.tokenizer.decode, source.stop_tokens)

    rows = [timed_row("Nybble, int4" + ", 8-bit" * eight_bit, packed, answer)]
    for name, weights in [("XLA:CPU, int4", int4), ("XLA:CPU, f32", source.weights)]:
        answer = partial(generate, source.model, jax.device_put(weights, xla), prompt, count, xla)
        rows.append(timed_row(name, weights, answer))
    print_table(rows, prompt)


def run_gguf(path: Path, text: str, count: int, eight_bit: bool) -> None:
    parts = read_parts(path)
    plan = gguf_model.Plan(parts)
    tokenizer = read_tokenizer(parts[0].metadata, plan.words)
    prompt = encode_prompt(text, tokenizer, parts[0].metadata.get("tokenizer.chat_template"))
    require_room(plan.model, prompt, count)
    nybble, xla = jax.devices("nybble")[0], jax.devices("cpu")[0]
    tensors = [tensor for part in parts for tensor in part.tensors]
    print(f"Loading {', '.join(sorted({tensor.kind for tensor in tensors}))}", flush=True)
    weights = plan.read(nybble)
    print(f"Compiling for Nybble\n\n> {text}\n", flush=True)
    answer = partial(generate, plan.model, weights, prompt, count, nybble, eight_bit)
    stream(answer, tokenizer.decode, tokenizer.stop_tokens)

    rows = [timed_row("Nybble" + ", 8-bit" * eight_bit, weights, answer)]
    if sum(math.prod(tensor.shape) for tensor in tensors) <= MOST_WEIGHTS_FOR_XLA:
        answer = partial(generate, plan.model, plan.read(xla), prompt, count, xla)
        rows.append(timed_row("XLA:CPU", weights, answer))
    else:
        print("Not timing XLA:CPU, which would widen all of these weights for each token")
    print_table(rows, prompt)


def is_gguf(path: Path) -> bool:
    if path.is_dir():
        return any(path.glob("*.gguf")) and not any(path.glob("*.safetensors"))
    return path.is_file() or path.suffix == ".gguf"


def run(path: Path | None, text: str, count: int, eight_bit_activations: bool = False) -> None:
    path = path or checkpoint.download()
    (run_gguf if is_gguf(path) else run_folder)(path, text, count, eight_bit_activations)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path, help="a GGUF file or a folder, instead of a download")
    parser.add_argument("--prompt", default=PROMPT)
    parser.add_argument("--tokens", type=int, default=100, help="the most to generate")
    parser.add_argument(
        "--eight-bit-activations",
        action="store_true",
        help="round activations to 8 bits on Nybble, as llama.cpp does",
    )
    options = parser.parse_args()
    try:
        run(options.model, options.prompt, options.tokens, options.eight_bit_activations)
    except (ValueError, OSError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
