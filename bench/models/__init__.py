"""Neural networks as users write them in JAX, beside the PyTorch modules that they come from."""

from models import convnets, encoders
from models.registry import MODELS

__all__ = ["MODELS", "convnets", "encoders"]
