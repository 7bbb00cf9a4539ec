"""The Llama architecture, which SmolLM2 and Mistral have, and which Qwen2 and Qwen3 extend."""

import dataclasses
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from layers import LayerCache, Weights, as_floats, attend, each_layer, embed, linear


@dataclasses.dataclass(frozen=True)
class Llama:
    layers: int
    heads: int
    key_heads: int
    head_size: int
    positions: int
    rope_base: float
    epsilon: float
    # Positions are divided by this.
    rope_scale: float = 1.0
    # Whether element 2i of a head turns with 2i + 1, and not i with i + head_size / 2.
    rope_interleaved: bool = False
    cache_dtype: str = "float32"

    kept_in_f32: ClassVar[tuple[str, ...]] = ()

    @staticmethod
    def from_config(config: dict[str, Any]) -> "Llama":
        if config.get("rope_scaling") or config.get("attention_bias") or config.get("mlp_bias"):
            raise ValueError("this example has neither RoPE scaling nor biases")
        heads = config["num_attention_heads"]
        return Llama(
            layers=config["num_hidden_layers"],
            heads=heads,
            key_heads=config.get("num_key_value_heads", heads),
            head_size=config.get("head_dim") or config["hidden_size"] // heads,
            positions=config["max_position_embeddings"],
            rope_base=config.get("rope_theta", 10000.0),
            epsilon=config["rms_norm_eps"],
        )

    def arrange(self, tensors: dict[str, np.ndarray]) -> Weights:
        """Picks the weights from a checkpoint, and joins the matrices that share an input."""

        def layer(index: int) -> Weights:
            def get(*names: str) -> np.ndarray:
                return np.concatenate([tensors[f"model.layers.{index}.{n}.weight"] for n in names])

            return {
                "attention_norm": get("input_layernorm"),
                "qkv": get("self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"),
                "attention_out": get("self_attn.o_proj"),
                "mlp_norm": get("post_attention_layernorm"),
                "gate_up": get("mlp.gate_proj", "mlp.up_proj"),
                "down": get("mlp.down_proj"),
            }

        return {
            "embedding": tensors["model.embed_tokens.weight"],
            "layers": [layer(index) for index in range(self.layers)],
            "norm": tensors["model.norm.weight"],
            "head": tensors.get("lm_head.weight"),
        }

    def forward(
        self, weights: Weights, cache: list[LayerCache], tokens: jax.Array, start: jax.Array
    ) -> tuple[jax.Array, list[LayerCache]]:
        """The final hidden state of each token, and the cache with those tokens in it."""
        count = len(tokens)
        frequencies = self.rope_base ** (-np.arange(0, self.head_size, 2) / self.head_size)
        frequencies = (frequencies / self.rope_scale).astype(np.float32)
        if "rope_divisors" in weights:
            frequencies = frequencies / as_floats(weights["rope_divisors"])
        angles = (start + jnp.arange(count))[:, None, None] * frequencies
        cos, sin = jnp.cos(angles), jnp.sin(angles)

        def rotate(x: jax.Array) -> jax.Array:
            # The order of the result is free, as queries and keys only meet in a sum.
            if self.rope_interleaved:
                a, b = jnp.unstack(x.reshape(*x.shape[:-1], -1, 2), axis=-1)
            else:
                a, b = jnp.split(x, 2, axis=-1)
            return jnp.concatenate([a * cos - b * sin, b * cos + a * sin], axis=-1)

        def norm(x: jax.Array, gain: Any) -> jax.Array:
            mean_square = jnp.mean(x * x, -1, keepdims=True)
            return x * jax.lax.rsqrt(mean_square + self.epsilon) * as_floats(gain)

        def project(x: jax.Array, layer: Weights, name: str) -> jax.Array:
            product, bias = linear(x, layer[name]), layer.get(f"{name}_bias")
            return product if bias is None else product + as_floats(bias)

        x = embed(tokens, weights["embedding"])
        new_cache = []
        for layer, layer_cache in zip(each_layer(weights), cache, strict=True):
            qkv = project(norm(x, layer["attention_norm"]), layer, "qkv")
            qkv = qkv.reshape(count, -1, self.head_size)
            q, k, v = jnp.split(qkv, [self.heads, self.heads + self.key_heads], axis=1)
            if "q_norm" in layer:
                q, k = norm(q, layer["q_norm"]), norm(k, layer["k_norm"])
            k, v = rotate(k).astype(layer_cache[0].dtype), v.astype(layer_cache[1].dtype)
            attended, layer_cache = attend(rotate(q), k, v, layer_cache, start)
            new_cache.append(layer_cache)
            x += project(attended, layer, "attention_out")

            gate, up = jnp.split(project(norm(x, layer["mlp_norm"]), layer, "gate_up"), 2, axis=-1)
            x += project(jax.nn.silu(gate) * up, layer, "down")
        return norm(x, weights["norm"]), new_cache
