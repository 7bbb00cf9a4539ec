"""The list of models."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

Weights = dict[str, Any]


@dataclass
class Model:
    """`function(weights, *inputs)` computes what `module(*module_inputs)` does."""

    function: Callable[..., Any]
    weights: Any
    inputs: tuple[np.ndarray, ...]
    module: torch.nn.Module
    module_inputs: tuple[np.ndarray, ...] = ()  # If they differ.
    is_int8: bool = False  # The peers then quantise the module in their own way.
    family: str = ""  # Of a transformer, by ONNX Runtime's names.

    def __post_init__(self) -> None:
        self.module_inputs = self.module_inputs or self.inputs


MODELS: dict[str, Callable[[], Model]] = {}


def model(name: str) -> Callable[[Callable[[], Model]], Callable[[], Model]]:
    return lambda make: MODELS.setdefault(name, make)


def weights_of(module: torch.nn.Module) -> Weights:
    """By PyTorch's names, and in its layouts."""
    state = module.state_dict()
    return {name: array.numpy() for name, array in state.items() if array.is_floating_point()}


def normal(*shape: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal(shape, np.float32)
