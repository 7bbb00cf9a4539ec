"""Everyday JAX programs, each with the NumPy inputs that it is timed on."""

from programs import data_movement, fused_math, loops, networks, products
from programs.registry import PROGRAMS, Program

__all__ = ["PROGRAMS", "Program", "data_movement", "fused_math", "loops", "networks", "products"]
