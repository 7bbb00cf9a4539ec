"""Programs that scientists write with other people's libraries. Each imports its own."""

from libraries import equations, inference, optimisation, simulation
from libraries.registry import LIBRARY_PROGRAMS

__all__ = ["LIBRARY_PROGRAMS", "equations", "inference", "optimisation", "simulation"]
