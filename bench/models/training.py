"""Training steps with Adam, against PyTorch's with its fused optimiser."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
import torch
from jax import Array, lax
from torch.nn import functional

from models.layers import Contest, normals

Loss = Callable[..., Any]
RATE = 1e-4


def training(ours: Loss, theirs: Loss, weights: dict[str, np.ndarray], *batch: Any) -> Contest:
    """Each step gives its loss, and the first two steps' are compared."""
    optimiser = optax.adam(RATE)

    def step(state: Any, *batch: Array) -> Any:
        loss, gradients = jax.value_and_grad(ours)(state[0], *batch)
        updates, moments = optimiser.update(gradients, state[1])
        return (optax.apply_updates(state[0], updates), moments), loss

    compiled = jax.jit(step, donate_argnums=0)
    tensors = {name: torch.tensor(array, requires_grad=True) for name, array in weights.items()}
    state, arrays = jax.device_put(
        ((weights, optimiser.init(weights)), batch), jax.devices("nybble")[0], may_alias=False
    )
    adam = torch.optim.Adam(tensors.values(), RATE, fused=True)

    def our_step() -> Any:
        nonlocal state
        state, loss = compiled(state, *arrays)
        return loss

    def their_step() -> Any:
        adam.zero_grad()
        loss = theirs(tensors, *map(torch.from_numpy, batch))
        loss.backward()
        adam.step()
        return loss.detach().numpy()

    our_step()
    their_step()
    return Contest(our_step, their_step, their_step)


def initial(shapes: dict[str, tuple[int, ...]]) -> dict[str, np.ndarray]:
    arrays = zip(shapes, normals(*shapes.values()), strict=True)
    return {name: 0.03 * array + name.startswith("scale") for name, array in arrays}


def gpt() -> Contest:
    layers, width, heads, length, words, batch = 4, 256, 4, 256, 2048, 8
    shapes: dict[str, Any] = {"words": (words, width), "places": (length, width)}
    for i in range(layers):
        shapes |= {f"qkv{i}": (width, 3 * width), f"out{i}": (width, width)}
        shapes |= {f"up{i}": (width, 4 * width), f"down{i}": (4 * width, width)}
    for i in range(2 * layers + 1):
        shapes |= {f"scale{i}": (width,), f"shift{i}": (width,)}

    def ours(w: Any, tokens: Array) -> Array:
        def norm(x: Array, i: int) -> Array:
            return jax.nn.standardize(x, epsilon=1e-5) * w[f"scale{i}"] + w[f"shift{i}"]

        x = w["words"][tokens[:, :-1]] + w["places"]
        for i in range(layers):
            qkv = (norm(x, 2 * i) @ w[f"qkv{i}"]).reshape(batch, length, 3, heads, -1)
            mixed = jax.nn.dot_product_attention(*jnp.unstack(qkv, axis=2), is_causal=True)
            x += mixed.reshape(x.shape) @ w[f"out{i}"]
            x += jax.nn.gelu(norm(x, 2 * i + 1) @ w[f"up{i}"]) @ w[f"down{i}"]
        logits = norm(x, 2 * layers) @ w["words"].T
        return optax.softmax_cross_entropy_with_integer_labels(logits, tokens[:, 1:]).mean()

    def theirs(w: Any, tokens: torch.Tensor) -> torch.Tensor:
        def norm(x: torch.Tensor, i: int) -> torch.Tensor:
            return functional.layer_norm(x, (width,), w[f"scale{i}"], w[f"shift{i}"])

        x = functional.embedding(tokens[:, :-1], w["words"]) + w["places"]
        for i in range(layers):
            qkv = (norm(x, 2 * i) @ w[f"qkv{i}"]).view(batch, length, 3, heads, -1)
            q, k, v = qkv.transpose(1, 3).unbind(2)
            mixed = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
            x = x + mixed.transpose(1, 2).reshape(x.shape) @ w[f"out{i}"]
            hidden = functional.gelu(norm(x, 2 * i + 1) @ w[f"up{i}"], approximate="tanh")
            x = x + hidden @ w[f"down{i}"]
        logits = norm(x, 2 * layers) @ w["words"].T
        return functional.cross_entropy(logits.flatten(0, 1), tokens[:, 1:].flatten())

    tokens = np.random.default_rng(0).integers(0, words, (batch, length + 1))
    return training(ours, theirs, initial(shapes), tokens)


def cnn() -> Contest:
    """On 64 images of 32 x 32, with batch norm and max pooling. Both store them channels last."""
    widths, batch = (3, 32, 32, 64, 64, 128, 128), 64
    shapes: dict[str, Any] = {"head": (widths[-1], 10)}
    for i in range(6):
        shapes[f"conv{i}"] = (3, 3, widths[i], widths[i + 1])
        shapes |= {f"scale{i}": (widths[i + 1],), f"shift{i}": (widths[i + 1],)}

    def ours(w: Any, x: Array, labels: Array) -> Array:
        for i in range(6):
            numbers = ("NHWC", "HWIO", "NHWC")
            x = lax.conv_general_dilated(x, w[f"conv{i}"], (1, 1), "SAME", None, None, numbers)
            x = jax.nn.standardize(x, (0, 1, 2), epsilon=1e-5)
            x = jax.nn.relu(x * w[f"scale{i}"] + w[f"shift{i}"])
            if i % 2:
                x = lax.reduce_window(x, -np.inf, lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID")
        logits = x.mean((1, 2)) @ w["head"]
        return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()

    def theirs(w: Any, x: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        x = x.permute(0, 3, 1, 2)
        for i in range(6):
            kernel = w[f"conv{i}"].permute(3, 2, 0, 1).contiguous(memory_format=torch.channels_last)
            x = functional.conv2d(x, kernel, padding=1)
            x = functional.batch_norm(x, None, None, w[f"scale{i}"], w[f"shift{i}"], training=True)
            x = functional.max_pool2d(x.relu_(), 2) if i % 2 else x.relu_()
        return functional.cross_entropy(x.mean((2, 3)) @ w["head"], labels)

    labels = np.random.default_rng(0).integers(0, 10, batch)
    return training(ours, theirs, initial(shapes), *normals((batch, 32, 32, 3)), labels)


CONTESTS = {"training step, GPT of 4 layers": gpt, "training step, CNN of 6 layers": cnn}
