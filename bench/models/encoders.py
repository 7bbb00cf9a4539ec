"""Transformer encoders in plain JAX, with the weights of the model hub."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import torch
import transformers
from jax import Array, lax

from models.registry import MODELS, Model, Weights, model, normal, weights_of


class LastState(torch.nn.Module):
    def __init__(self, encoder: torch.nn.Module) -> None:
        super().__init__()
        self.encoder = encoder

    def forward(self, *inputs: torch.Tensor) -> Any:
        return self.encoder(*inputs).last_hidden_state


def for_jax(module: torch.nn.Module) -> Weights:
    """With each dense layer's kernel as [in, out], as Flax and Keras keep it."""
    weights = weights_of(module)
    for name, layer in module.named_modules():
        if isinstance(layer, torch.nn.Linear):
            weights[f"{name}.kernel"] = weights.pop(f"{name}.weight").T.copy()
    return weights


def to_int8(x: Any, axis: int) -> tuple[Array, Array]:
    scale = jnp.abs(x).max(axis, keepdims=True) / 127
    return jnp.round(x / scale).astype(jnp.int8), scale


def dense(w: Weights, name: str, x: Array) -> Array:
    kernel = w[f"{name}.kernel"]
    if kernel.dtype == jnp.int8:
        codes, scale = to_int8(x, -1)
        y = jnp.dot(codes, kernel, preferred_element_type=jnp.int32) * scale * w[f"{name}.scale"]
    else:
        y = x @ kernel
    return y + w[f"{name}.bias"] if f"{name}.bias" in w else y


def layer_norm(w: Weights, name: str, x: Array, epsilon: float) -> Array:
    centred = x - x.mean(-1, keepdims=True)
    normed = centred * lax.rsqrt((centred**2).mean(-1, keepdims=True) + epsilon)
    return normed * w[f"{name}.weight"] + w[f"{name}.bias"]


def gelu(x: Array) -> Array:
    return jax.nn.gelu(x, approximate=False)


def projections(w: Weights, names: list[str], x: Array, heads: int) -> list[Array]:
    return [dense(w, name, x).reshape(*x.shape[:2], heads, -1) for name in names]


def bert(w: Weights, tokens: Array, mask: Array, *, layers: int, heads: int) -> Array:
    x = w["embeddings.word_embeddings.weight"][tokens]
    x += w["embeddings.position_embeddings.weight"][: tokens.shape[1]]
    x += w["embeddings.token_type_embeddings.weight"][0]
    x = layer_norm(w, "embeddings.LayerNorm", x, 1e-12)
    bias = jnp.where(mask[:, None, None, :] > 0, 0, jnp.finfo(x.dtype).min)
    for layer in (f"encoder.layer.{i}" for i in range(layers)):
        names = [f"{layer}.attention.self.{part}" for part in ("query", "key", "value")]
        q, k, v = projections(w, names, x, heads)
        scores = jnp.einsum("bqhd,bkhd->bhqk", q, k) / np.sqrt(q.shape[-1]) + bias
        mixed = jnp.einsum("bhqk,bkhd->bqhd", jax.nn.softmax(scores), v).reshape(x.shape)
        x += dense(w, f"{layer}.attention.output.dense", mixed)
        x = layer_norm(w, f"{layer}.attention.output.LayerNorm", x, 1e-12)
        hidden = gelu(dense(w, f"{layer}.intermediate.dense", x))
        x += dense(w, f"{layer}.output.dense", hidden)
        x = layer_norm(w, f"{layer}.output.LayerNorm", x, 1e-12)
    return x


def minilm(batch: int, length: int, *, is_int8: bool) -> Model:
    hub = transformers.AutoModel.from_pretrained(
        "sentence-transformers/all-MiniLM-L6-v2", add_pooling_layer=False
    )
    weights = for_jax(hub)
    for name in [name for name in weights if is_int8 and name.endswith(".kernel")]:
        weights[name], weights[name.replace(".kernel", ".scale")] = to_int8(weights[name], 0)
    rng = np.random.default_rng(0)
    tokens = rng.integers(1000, 20000, (batch, length), np.int32)
    mask = np.arange(length) < rng.integers(length * 3 // 4, length + 1, (batch, 1))
    function = functools.partial(bert, layers=6, heads=12)
    return Model(
        function, weights, (tokens, mask.astype(np.int32)), LastState(hub), (), is_int8, "bert"
    )


for _suffix in ("", ", int8"):
    for _shape in ((1, 16), (16, 128)):
        MODELS["MiniLM {} x {}".format(*_shape) + _suffix] = functools.partial(
            minilm, *_shape, is_int8=bool(_suffix)
        )


def pre_norm_layer(
    w: Weights, layer: str, parts: list[str], x: Array, heads: int, epsilon: float
) -> Array:
    """`parts` name a norm, three projections, the output, another norm and two dense layers."""
    norm, *qkv, output, second_norm, up, down = (f"{layer}.{part}" for part in parts)
    q, k, v = projections(w, qkv, layer_norm(w, norm, x, epsilon), heads)
    x += dense(w, output, jax.nn.dot_product_attention(q, k, v).reshape(x.shape))
    return x + dense(w, down, gelu(dense(w, up, layer_norm(w, second_norm, x, epsilon))))


def vit(w: Weights, images: Array) -> Array:
    name = "embeddings.patch_embeddings.projection"
    patches = lax.conv(images, w[f"{name}.weight"], (16, 16), "VALID")
    x = patches.reshape(*patches.shape[:2], -1).swapaxes(1, 2) + w[f"{name}.bias"]
    first = jnp.broadcast_to(w["embeddings.cls_token"], (len(x), 1, x.shape[2]))
    x = jnp.concatenate([first, x], 1) + w["embeddings.position_embeddings"]
    attention = [f"attention.{part}_proj" for part in "qkvo"]
    parts = ["layernorm_before", *attention, "layernorm_after", "mlp.fc1", "mlp.fc2"]
    for i in range(12):
        x = pre_norm_layer(w, f"layers.{i}", parts, x, 12, 1e-12)
    return layer_norm(w, "layernorm", x, 1e-12)


@model("ViT-base")
def vit_base() -> Model:
    hub = transformers.ViTModel.from_pretrained(
        "google/vit-base-patch16-224", add_pooling_layer=False
    )
    return Model(vit, for_jax(hub), (normal(1, 3, 224, 224),), LastState(hub), family="vit")


def whisper(w: Weights, spectrogram: Array) -> Array:
    x = spectrogram
    for name, stride in (("conv1", 1), ("conv2", 2)):
        x = lax.conv_general_dilated(x, w[f"{name}.weight"], (stride,), [(1, 1)])
        x = gelu(x + w[f"{name}.bias"][:, None])
    x = x.swapaxes(1, 2) + w["embed_positions.weight"]
    attention = [f"self_attn.{part}_proj" for part in ("q", "k", "v", "out")]
    parts = ["self_attn_layer_norm", *attention, "final_layer_norm", "fc1", "fc2"]
    for i in range(4):
        x = pre_norm_layer(w, f"layers.{i}", parts, x, 6, 1e-5)
    return layer_norm(w, "layer_norm", x, 1e-5)


@model("Whisper-tiny's encoder")
def whisper_encoder() -> Model:
    hub = transformers.WhisperModel.from_pretrained("openai/whisper-tiny").encoder
    return Model(whisper, for_jax(hub), (normal(1, 80, 3000) / 2,), LastState(hub), family="bart")
