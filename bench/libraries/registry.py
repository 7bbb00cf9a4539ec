"""The list of programs."""

from functools import partial

from programs.registry import Program, program

LIBRARY_PROGRAMS: list[Program] = []

single = partial(program, tolerance=1e-3, among=LIBRARY_PROGRAMS)
double = partial(program, tolerance=1e-6, x64=True, among=LIBRARY_PROGRAMS)
