"""Greedy decoding with a key-value cache."""

from collections.abc import Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from gpt2 import Gpt2
from layers import LayerCache, Weights, linear
from llama import Llama

Model = Llama | Gpt2
# A prompt is read so many tokens at a time, which bounds the memory that it takes.
PROMPT_PIECE = 256


def empty_cache(model: Model, positions: int, device: Any) -> list[LayerCache]:
    def zeros() -> jax.Array:
        shape = (model.key_heads, positions, model.head_size)
        return jnp.zeros(shape, model.cache_dtype, device=device)

    return [(zeros(), zeros()) for _ in range(model.layers)]


def logits_of(weights: Weights, hidden: jax.Array) -> jax.Array:
    return linear(hidden, weights["embedding"] if weights["head"] is None else weights["head"])


def _step(
    model: Model, weights: Weights, cache: list[LayerCache], tokens: jax.Array, start: jax.Array
) -> tuple[list[LayerCache], jax.Array, jax.Array]:
    """Reads some tokens, and gives the next step its cache, likeliest token and position."""
    hidden, cache = model.forward(weights, cache, tokens, start)
    return cache, logits_of(weights, hidden[-1:]).argmax(-1), start + len(tokens)


def _compiled_step(**options: bool) -> Any:
    return jax.jit(
        _step, static_argnames="model", donate_argnames="cache", compiler_options=options or None
    )


step = _compiled_step()
eight_bit_step = _compiled_step(nybble_eight_bit_activations=True)


def generate(
    model: Model,
    weights: Weights,
    prompt: Sequence[int],
    most_tokens: int,
    device: Any,
    eight_bit_activations: bool = False,
) -> Iterator[int]:
    advance = eight_bit_step if eight_bit_activations else step
    cache = empty_cache(model, len(prompt) + most_tokens, device)
    start = jax.device_put(np.int32(0), device)
    for first in range(0, len(prompt), PROMPT_PIECE):
        piece = jax.device_put(np.array(prompt[first : first + PROMPT_PIECE], np.int32), device)
        cache, tokens, start = advance(model, weights, cache, piece, start)
    for left in reversed(range(most_tokens)):
        latest = tokens
        # The next step starts before this token is read, so the device never waits for Python.
        if left > 0:
            cache, tokens, start = advance(model, weights, cache, tokens, start)
        yield int(np.asarray(latest)[0])
