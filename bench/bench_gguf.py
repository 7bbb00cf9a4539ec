"""Runs whole GGUF models with the demo's code, beside llama.cpp on the same file."""

import argparse
import importlib.util
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import ggml_peer
import jax
import jax.numpy as jnp
import numpy as np
import random_gguf
from timing import compiled_on, race

sys.path.insert(0, str(Path(__file__).parents[1] / "examples" / "llm"))

import generation
import gguf_model

# Of each cache, whatever is filled.
POSITIONS = 2304


class Case(NamedTuple):
    sequences: int
    tokens: int
    start: int

    @property
    def steps(self) -> int:
        """Of each timed call."""
        return 8 if self.tokens == 1 else 1


CASES = {
    "prompt": Case(1, 512, 0),
    "decoding": Case(1, 1, 64),
    "long": Case(1, 1, 2048),
    "batch": Case(8, 1, 64),
}


def some_tokens(sequences: int, count: int) -> np.ndarray:
    return np.random.default_rng(0).integers(0, 1000, (sequences, count), np.int32)


def ours(model: Any, weights: Any, case: Case, rounds: bool) -> Callable[[], Any]:
    def read(weights: Any, cache: Any, tokens: jax.Array, start: jax.Array) -> Any:
        hidden, cache = model.forward(weights, cache, tokens, start)
        return cache, jnp.resize(generation.logits_of(weights, hidden[-1:]).argmax(), tokens.shape)

    step = jax.jit(
        jax.vmap(read, (None, 0, 0, 0)),
        donate_argnums=1,
        compiler_options={"nybble_eight_bit_activations": rounds},
    )
    shape = (case.sequences, model.key_heads, POSITIONS, model.head_size)
    filling = np.random.default_rng(0).standard_normal(shape, np.float32).astype(model.cache_dtype)
    cache = [(jnp.array(filling), jnp.array(filling)) for _ in range(model.layers)]
    tokens = jnp.array(some_tokens(case.sequences, case.tokens))
    start = jnp.full(case.sequences, case.start, jnp.int32)

    def call() -> Any:
        """As in the demo, a step starts before the token of the one before is read."""
        nonlocal cache
        latest = tokens
        for _ in range(case.steps):
            earlier = latest
            cache, latest = step(weights, cache, latest, start)
            np.asarray(earlier)
        return latest

    return call


def race_case(model: Any, weights: Any, peer: Any, case: Case, budget: float) -> dict[str, float]:
    import llama_peer

    calls = {"8-bit": ours(model, weights, case, True), "f32": ours(model, weights, case, False)}
    contexts = [llama_peer.Context(peer, case.sequences, POSITIONS, f) for f in (False, True)]

    def read(context: Any, tokens: np.ndarray) -> Any:
        return [context.read(tokens, case.start).argmax(-1) for _ in range(case.steps)]

    for index, context in enumerate(contexts):
        context.fill(some_tokens(case.sequences, case.start))
        calls[f"llama {index}"] = partial(read, context, some_tokens(case.sequences, case.tokens))
    # The f32 product stands for memory's speed, though one long stream may beat it.
    wide = np.ones((2**15, 2**12), np.float32)
    calls["memory"] = compiled_on("nybble", jnp.matmul, wide, wide[0])
    seconds = race(calls, budget)
    for context in contexts:
        context.close()
    each_step = {name: total / case.steps for name, total in seconds.items()}
    return each_step | {"byte": seconds["memory"] / wide.nbytes}


def report(name: str, path: Path, cases: list[str], budget: float) -> None:
    import llama_peer

    model, weights = gguf_model.load(path)
    peer = llama_peer.load(path)
    for label in cases:
        case = CASES[label]
        seconds = race_case(model, weights, peer, case, budget)
        cached = 4 * case.sequences * case.start * model.layers * model.key_heads * model.head_size
        share = (path.stat().st_size + cached) * seconds["byte"] / seconds["8-bit"]
        best = ggml_peer.fastest(seconds)
        print(
            f"| {name} | {label} | {case.sequences * case.tokens / seconds['8-bit']:.0f} "
            f"| {best / seconds['8-bit']:.2f} | {best / seconds['f32']:.2f} "
            f"| {f'{share:.0%}' if case.tokens == 1 else ''} |",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, help="instead of random models")
    parser.add_argument("--sizes", nargs="*", default=["170M"], choices=random_gguf.MODELS)
    parser.add_argument("--mixes", nargs="*", default=["Q4_0", "Q4_K_M", "Q8_0"])
    parser.add_argument("--cases", nargs="*", default=list(CASES), choices=CASES)
    parser.add_argument("--budget", type=float, default=1.5, help="seconds for each contestant")
    options = parser.parse_args()
    if not importlib.util.find_spec("llama_cpp"):
        print("llama-cpp-python is not installed")
        return
    jax.config.update("jax_default_device", jax.devices("nybble")[0])
    print(f"llama.cpp: {ggml_peer.describe()}; {ggml_peer.THREADS} threads")
    print(
        "| Model | Case | Tokens a second | Times llama.cpp | At f32 accuracy | Of memory's speed |"
    )
    print("|---|---|--:|--:|--:|--:|")
    for path in options.files:
        report(path.stem, path, options.cases, options.budget)
    for size in () if options.files else options.sizes:
        for mix in options.mixes:
            with tempfile.TemporaryDirectory() as folder:
                path = Path(folder) / "model.gguf"
                random_gguf.write_llama(path, random_gguf.MODELS[size], mix)
                report(f"{size} {mix}", path, options.cases, options.budget)


if __name__ == "__main__":
    main()
