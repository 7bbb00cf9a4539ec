"""The list of programs, and seeded inputs for them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

# A function for jax.jit, and its arguments.
Case = tuple[Callable[..., Any], tuple[Any, ...]]


@dataclass(frozen=True)
class Program:
    name: str
    build: Callable[[np.random.Generator], Case]
    # The largest relative L2 distance from the peer's result.
    tolerance: float
    x64: bool


PROGRAMS: list[Program] = []


def program(
    name: str, tolerance: float = 1e-4, x64: bool = False, among: list[Program] = PROGRAMS
) -> Callable[[Callable[[np.random.Generator], Case]], None]:
    return lambda build: among.append(Program(name, build, tolerance, x64))


def normal(rng: np.random.Generator, *shape: int, scale: float = 1.0) -> np.ndarray:
    return rng.standard_normal(shape, np.float32) * np.float32(scale)
