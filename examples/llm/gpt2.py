"""GPT-2, for where SmolLM2 cannot be had."""

import dataclasses
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from layers import LayerCache, Weights, attend, each_layer, embed, linear


@dataclasses.dataclass(frozen=True)
class Gpt2:
    layers: int
    key_heads: int
    head_size: int
    positions: int
    epsilon: float
    cache_dtype: str = "float32"

    # With these tables in int4, the model writes nonsense.
    kept_in_f32: ClassVar[tuple[str, ...]] = ("embedding", "positions")

    @staticmethod
    def from_config(config: dict[str, Any]) -> "Gpt2":
        return Gpt2(
            layers=config["n_layer"],
            key_heads=config["n_head"],
            head_size=config["n_embd"] // config["n_head"],
            positions=config["n_positions"],
            epsilon=config["layer_norm_epsilon"],
        )

    def arrange(self, tensors: dict[str, np.ndarray]) -> Weights:
        """Picks the weights from a checkpoint, whose matrices are [inputs, outputs]."""
        tensors = {name.removeprefix("transformer."): array for name, array in tensors.items()}

        def pair(name: str) -> tuple[np.ndarray, np.ndarray]:
            return np.ascontiguousarray(tensors[f"{name}.weight"].T), tensors[f"{name}.bias"]

        parts = ["ln_1", "attn.c_attn", "attn.c_proj", "ln_2", "mlp.c_fc", "mlp.c_proj"]
        return {
            "embedding": tensors["wte.weight"],
            "positions": tensors["wpe.weight"],
            "layers": [{part: pair(f"h.{i}.{part}") for part in parts} for i in range(self.layers)],
            "norm": pair("ln_f"),
            "head": None,
        }

    def forward(
        self, weights: Weights, cache: list[LayerCache], tokens: jax.Array, start: jax.Array
    ) -> tuple[jax.Array, list[LayerCache]]:
        """The final hidden state of each token, and the cache with those tokens in it."""
        count = len(tokens)

        def norm(x: jax.Array, pair: tuple[jax.Array, jax.Array]) -> jax.Array:
            centred = x - x.mean(-1, keepdims=True)
            variance = jnp.mean(centred * centred, -1, keepdims=True)
            return centred * jax.lax.rsqrt(variance + self.epsilon) * pair[0] + pair[1]

        def affine(x: jax.Array, pair: tuple[Any, jax.Array]) -> jax.Array:
            return linear(x, pair[0]) + pair[1]

        x = embed(tokens, weights["embedding"])
        x += embed(start + jnp.arange(count), weights["positions"])
        new_cache = []
        for layer, layer_cache in zip(each_layer(weights), cache, strict=True):
            qkv = affine(norm(x, layer["ln_1"]), layer["attn.c_attn"])
            q, k, v = jnp.split(qkv.reshape(count, -1, self.head_size), 3, axis=1)
            k, v = k.astype(layer_cache[0].dtype), v.astype(layer_cache[1].dtype)
            attended, layer_cache = attend(q, k, v, layer_cache, start)
            new_cache.append(layer_cache)
            x += affine(attended, layer["attn.c_proj"])

            hidden = jax.nn.gelu(affine(norm(x, layer["ln_2"]), layer["mlp.c_fc"]))
            x += affine(hidden, layer["mlp.c_proj"])
        return norm(x, weights["norm"]), new_cache
