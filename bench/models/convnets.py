"""Convolutional networks: in Flax and Keras, which are NHWC, and ported from PyTorch in NCHW."""

import functools
import os
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import timm
import torch
import transformers
from flax.traverse_util import unflatten_dict
from jax import Array, lax

from models.encoders import dense, for_jax, gelu, layer_norm
from models.registry import Model, Weights, model, normal, weights_of

IMAGE = normal(1, 3, 224, 224)
IMAGE_NHWC = IMAGE.transpose(0, 2, 3, 1).copy()


class ResNet50(nn.Module):
    def layer(self, x: Array, names: tuple[str, str], width: int, side: int, stride: int) -> Array:
        conv = nn.Conv(width, (side, side), stride, side // 2, use_bias=False, name=names[0])
        return nn.BatchNorm(use_running_average=True, name=names[1])(conv(x))

    def bottleneck(self, x: Array, name: str, width: int, stride: int) -> Array:
        first, second, third = ((f"{name}.conv{i}", f"{name}.bn{i}") for i in (1, 2, 3))
        y = nn.relu(self.layer(x, first, width, 1, 1))
        y = nn.relu(self.layer(y, second, width, 3, stride))
        y = self.layer(y, third, 4 * width, 1, 1)
        if x.shape != y.shape:
            names = f"{name}.downsample.0", f"{name}.downsample.1"
            x = self.layer(x, names, 4 * width, 1, stride)
        return nn.relu(x + y)

    @nn.compact
    def __call__(self, x: Array) -> Array:
        x = nn.relu(self.layer(x, ("conv1", "bn1"), 64, 7, 2))
        x = nn.max_pool(x, (3, 3), (2, 2), ((1, 1), (1, 1)))
        for stage, blocks in enumerate((3, 4, 6, 3)):
            for i in range(blocks):
                stride = 2 if stage > 0 and i == 0 else 1
                x = self.bottleneck(x, f"layer{stage + 1}.{i}", 64 << stage, stride)
        return nn.Dense(1000, name="fc")(x.mean((1, 2)))


def kernel_last(weight: np.ndarray) -> np.ndarray:
    """From OIHW to HWIO, or from [out, in] to [in, out]."""
    return weight.transpose(*range(2, weight.ndim), 1, 0).copy()


@model("ResNet-50, Flax")
def resnet50() -> Model:
    hub = timm.create_model("resnet50.a1_in1k", pretrained=True)
    flat = {}
    for name, array in weights_of(hub).items():
        layer, part = name.rsplit(".", 1)
        if part.startswith("running_"):
            flat["batch_stats", layer, part.removeprefix("running_")] = array
        elif array.ndim > 1:
            flat["params", layer, "kernel"] = kernel_last(array)
        else:
            flat["params", layer, "scale" if part == "weight" else part] = array
    return Model(ResNet50().apply, unflatten_dict(flat), (IMAGE_NHWC,), hub, (IMAGE,))


def calibrated(module: torch.nn.Module) -> torch.nn.Module:
    """Gives random weights the batch statistics that keep their activations of ordinary size."""
    for layer in module.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
    with torch.no_grad():
        module.train()(torch.randn(4, *IMAGE.shape[1:]))
    return module


class Logits(torch.nn.Module):
    def __init__(self, classifier: torch.nn.Module) -> None:
        super().__init__()
        self.classifier = classifier

    def forward(self, images: torch.Tensor) -> Any:
        return self.classifier(images).logits


@model("MobileNetV2, Keras")
def mobilenet_v2() -> Model:
    os.environ["KERAS_BACKEND"] = "jax"
    import keras

    torch.manual_seed(0)
    config = transformers.MobileNetV2Config(num_labels=1000)
    module = calibrated(Logits(transformers.MobileNetV2ForImageClassification(config)))
    net = keras.applications.MobileNetV2(weights=None, classifier_activation=None)
    for variable, array in zip(net.weights, weights_of(module).values(), strict=True):
        variable.assign((kernel_last(array) if array.ndim > 1 else array).reshape(variable.shape))
    weights = [
        [np.asarray(variable.value) for variable in variables]
        for variables in (net.trainable_variables, net.non_trainable_variables)
    ]
    return Model(
        lambda w, x: net.stateless_call(*w, x)[0], weights, (IMAGE_NHWC,), module, (IMAGE,)
    )


def conv(w: Weights, name: str, x: Array, stride: int = 1, *, pads: bool = True) -> Array:
    kernel = w[f"{name}.weight"]
    padding = [(kernel.shape[2] // 2 * pads,) * 2] * 2
    groups = x.shape[1] // kernel.shape[1]
    y = lax.conv_general_dilated(x, kernel, (stride,) * 2, padding, feature_group_count=groups)
    return y + w[f"{name}.bias"][:, None, None] if f"{name}.bias" in w else y


def batch_norm(w: Weights, name: str, x: Array) -> Array:
    parts = ("running_mean", "running_var", "weight", "bias")
    mean, variance, scale, bias = (w[f"{name}.{part}"][:, None, None] for part in parts)
    return (x - mean) * lax.rsqrt(variance + 1e-5) * scale + bias


def mobile_block(w: Weights, name: str, x: Array, stride: int) -> Array:
    expands = f"{name}.conv_pwl.weight" in w
    norms = (f"{name}.bn{i}" for i in (1, 2, 3))
    y = jax.nn.silu(batch_norm(w, next(norms), conv(w, f"{name}.conv_pw", x))) if expands else x
    y = jax.nn.silu(batch_norm(w, next(norms), conv(w, f"{name}.conv_dw", y, stride)))
    squeezed = jax.nn.silu(conv(w, f"{name}.se.conv_reduce", y.mean((2, 3), keepdims=True)))
    y *= jax.nn.sigmoid(conv(w, f"{name}.se.conv_expand", squeezed))
    y = batch_norm(w, next(norms), conv(w, f"{name}.conv_pw" + "l" * expands, y))
    return x + y if x.shape == y.shape else y


def efficientnet(w: Weights, x: Array) -> Array:
    x = jax.nn.silu(batch_norm(w, "bn1", conv(w, "conv_stem", x, 2)))
    stages = ((1, 1), (2, 2), (2, 2), (3, 2), (3, 1), (4, 2), (1, 1))
    for stage, (blocks, stride) in enumerate(stages):
        for i in range(blocks):
            x = mobile_block(w, f"blocks.{stage}.{i}", x, 1 if i else stride)
    x = jax.nn.silu(batch_norm(w, "bn2", conv(w, "conv_head", x)))
    return dense(w, "classifier", x.mean((2, 3)))


@model("EfficientNet-B0, NCHW")
def efficientnet_b0() -> Model:
    hub = timm.create_model("efficientnet_b0.ra_in1k", pretrained=True)
    return Model(efficientnet, for_jax(hub), (IMAGE,), hub)


def convnext(w: Weights, x: Array) -> Array:
    norm = functools.partial(layer_norm, w, epsilon=1e-6)

    def norm_features(name: str, x: Array) -> Array:
        return jnp.moveaxis(norm(name, jnp.moveaxis(x, 1, 3)), 3, 1)

    x = norm_features("stem.1", conv(w, "stem.0", x, 4, pads=False))
    for stage, blocks in enumerate((3, 3, 9, 3)):
        if stage > 0:
            x = norm_features(f"stages.{stage}.downsample.0", x)
            x = conv(w, f"stages.{stage}.downsample.1", x, 2, pads=False)
        for name in (f"stages.{stage}.blocks.{i}" for i in range(blocks)):
            y = norm(f"{name}.norm", jnp.moveaxis(conv(w, f"{name}.conv_dw", x), 1, 3))
            y = dense(w, f"{name}.mlp.fc2", gelu(dense(w, f"{name}.mlp.fc1", y)))
            x += jnp.moveaxis(y * w[f"{name}.gamma"], 3, 1)
    return dense(w, "head.fc", norm("head.norm", x.mean((2, 3))))


@model("ConvNeXt-Tiny, NCHW")
def convnext_tiny() -> Model:
    torch.manual_seed(0)
    module = timm.create_model("convnext_tiny", ls_init_value=0.5)
    return Model(convnext, for_jax(module), (IMAGE,), module)
