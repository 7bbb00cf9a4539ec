"""Decodes with the demo's model on Nybble and XLA:CPU, and measures perplexities."""

import argparse
import inspect
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from timing import race

import nybble

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT / "examples" / "llm"))

import checkpoint  # noqa: E402
import demo  # noqa: E402
import generation  # noqa: E402
from layers import stack_layers  # noqa: E402

POSITIONS = 128
PERPLEXITY_TOKENS = 512


def decoder(model: Any, weights: Any, backend: str, **settings: Any) -> Callable[[], Any]:
    """Each call decodes a token as the demo does, and starts again when the cache is full."""
    device = jax.devices(backend)[0]
    weights = jax.device_put(weights, device)
    options = {f"nybble_{name}": value for name, value in settings.items()} or None
    step = jax.jit(
        partial(inspect.unwrap(generation.step), model), donate_argnums=1, compiler_options=options
    )

    def tokens() -> Iterator[int]:
        cache = generation.empty_cache(model, POSITIONS, device)
        while True:
            token, start = jax.device_put((np.ones(1, np.int32), np.int32(0)), device)
            for _ in range(POSITIONS):
                latest = token
                cache, token, start = step(weights, cache, token, start)
                yield int(np.asarray(latest)[0])

    return partial(next, tokens())


def report_speed(source: checkpoint.Checkpoint, int4: Any, budget: float) -> None:
    model = source.model
    calls = {
        "Nybble, int4": decoder(model, int4, "nybble"),
        "Nybble, int4, 8-bit activations": decoder(model, int4, "nybble", eight_bit_activations=1),
        "XLA:CPU, f32": decoder(model, source.weights, "cpu"),
    }
    seconds = race(calls, budget, rounds=5)
    print("| Decoding | Tokens a second | Of XLA:CPU |\n|---|--:|--:|")
    for name, each in seconds.items():
        print(f"| {name} | {1 / each:.0f} | {seconds['XLA:CPU, f32'] / each:.1f} |", flush=True)


def all_logits(model: Any, weights: Any, tokens: jax.Array) -> jax.Array:
    cache = generation.empty_cache(model, len(tokens), None)
    return generation.logits_of(weights, model.forward(weights, cache, tokens, jnp.int32(0))[0])


def report_quality(source: checkpoint.Checkpoint, int4: Any) -> None:
    text = " ".join((ROOT / "LICENSE").read_text().split())
    tokens = np.array(source.tokenizer.encode(text).ids[:PERPLEXITY_TOKENS], np.int32)
    read = jax.jit(partial(all_logits, source.model))
    read_8_bit = jax.jit(read, compiler_options={"nybble_eight_bit_activations": True})

    def logits(weights: Any, run: Any = read, backend: str = "nybble") -> np.ndarray:
        return np.asarray(run(*jax.device_put((weights, tokens), jax.devices(backend)[0])))

    def report(name: str, values: np.ndarray) -> None:
        shifted = values[:-1] - values[:-1].max(-1, keepdims=True)
        losses = np.log(np.exp(shifted).sum(-1)) - shifted[np.arange(len(shifted)), tokens[1:]]
        print(f"| {name} | {np.exp(losses.mean()):.2f} |", flush=True)

    def rounded(format: str, array: np.ndarray) -> Any:
        device = jax.devices("nybble")[0]
        return (
            nybble.quantize(array, format, device=device).dequantize() if array.ndim > 1 else array
        )

    ours, theirs = logits(int4), logits(int4, backend="cpu")
    error = np.linalg.norm(ours - theirs) / np.linalg.norm(theirs)
    print(f"\nThe int4 model's logits differ from XLA:CPU's by {error:.1e}, in relative L2 norm")
    print(f"\n| Weights | Perplexity on {len(tokens)} tokens of the licence |\n|---|--:|")
    report("f32", logits(source.weights))
    report("int4", ours)
    report("int4, 8-bit activations", logits(int4, read_8_bit))
    for format in ("int8", "mxfp8", "nvfp4", "mxfp4", "int2"):
        report(format, logits(jax.tree.map(partial(rounded, format), source.weights)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["speed", "quality"])
    parser.add_argument("--model", type=Path, help="a local folder, instead of a download")
    parser.add_argument("--budget", type=float, default=3, help="seconds for each contestant")
    options = parser.parse_args()
    try:
        source = checkpoint.read(options.model or checkpoint.download())
    except ValueError as error:
        sys.exit(f"error: {error}")
    int4 = demo.quantize_matrices(source)
    if options.only != "quality":
        report_speed(source, stack_layers(int4), options.budget)
    if options.only != "speed":
        report_quality(source, int4)


if __name__ == "__main__":
    main()
