"""Decodes with the demo's model on Nybble, XLA:CPU and llama.cpp, and measures perplexities."""

import argparse
import importlib.util
import inspect
import itertools
import logging
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import ggml_peer
import gguf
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
from llama import Llama  # noqa: E402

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


def write_gguf(model: Llama, weights: Any, path: Path) -> None:
    """All in Q4_0. It is for timing only: llama.cpp pairs up the rotary dimensions otherwise."""
    words, width = weights["embedding"].shape
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(words)
    writer.add_context_length(model.positions)
    writer.add_embedding_length(width)
    writer.add_block_count(model.layers)
    writer.add_feed_forward_length(weights["layers"][0]["down"].shape[1])
    writer.add_head_count(model.heads)
    writer.add_head_count_kv(model.key_heads)
    writer.add_layer_norm_rms_eps(model.epsilon)
    tensors = {"token_embd": weights["embedding"], "output_norm": weights["norm"]}
    ends = np.cumsum([model.heads, model.key_heads]) * model.head_size
    names = [f"attn_{part}" for part in ("norm", "q", "k", "v", "output")]
    names += [f"ffn_{part}" for part in ("norm", "gate", "up", "down")]
    for index, layer in enumerate(weights["layers"]):
        attention = [layer["attention_norm"], *np.split(layer["qkv"], ends), layer["attention_out"]]
        mlp = [layer["mlp_norm"], *np.split(layer["gate_up"], 2), layer["down"]]
        tensors |= {f"blk.{index}.{n}": a for n, a in zip(names, attention + mlp, strict=True)}
    for name, array in tensors.items():
        kind = gguf.GGMLQuantizationType["Q4_0" if array.ndim == 2 else "F32"]
        writer.add_tensor(f"{name}.weight", gguf.quantize(array, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def llama_cpp_decoder(path: Path, words: int) -> Callable[[], Any]:
    import llama_cpp

    logging.getLogger("llama-cpp-python").setLevel(logging.ERROR)
    model = llama_cpp.llama_model_load_from_file(
        bytes(path), llama_cpp.llama_model_default_params()
    )
    parameters = llama_cpp.llama_context_default_params()
    parameters.n_ctx = POSITIONS
    parameters.n_threads = parameters.n_threads_batch = ggml_peer.THREADS
    context = llama_cpp.llama_init_from_model(model, parameters)

    def tokens() -> Iterator[int]:
        token = (llama_cpp.llama_token * 1)(1)
        for position in itertools.cycle(range(POSITIONS)):
            if position == 0:
                llama_cpp.llama_memory_clear(llama_cpp.llama_get_memory(context), False)
            if llama_cpp.llama_decode(context, llama_cpp.llama_batch_get_one(token, 1)) != 0:
                sys.exit("llama.cpp failed to decode")
            logits = np.ctypeslib.as_array(llama_cpp.llama_get_logits(context), [words])
            token[0] = int(logits.argmax())
            yield token[0]

    return partial(next, tokens())


def report_speed(source: checkpoint.Checkpoint, int4: Any, budget: float) -> None:
    model = source.model
    calls = {
        "Nybble, int4": decoder(model, int4, "nybble"),
        "Nybble, int4, 8-bit activations": decoder(model, int4, "nybble", eight_bit_activations=1),
        "XLA:CPU, f32": decoder(model, source.weights, "cpu"),
    }
    if importlib.util.find_spec("llama_cpp") and isinstance(model, Llama):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "model.gguf"
            write_gguf(model, source.weights, path)
            name = f"llama.cpp, Q4_0 ({ggml_peer.describe()})"
            calls[name] = llama_cpp_decoder(path, len(source.weights["embedding"]))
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
