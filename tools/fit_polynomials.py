"""Fits the polynomials of the math functions and writes their C++ headers.

Each is the weighted minimax polynomial on a grid, found by Remez exchange in 50-digit arithmetic.
Run it from the root of the repository, then clang-format the headers.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

import mpmath as mp
import numpy as np

mp.mp.dps = 50
Real = Any  # mpmath has no type annotations.
GRID_POINTS = 600


@dataclass
class Fit:
    name: str
    comment: str
    target: Callable[[Real], Real]
    # Turns an error of the polynomial into the relative error of the function that uses it.
    weight: Callable[[Real], Real]
    # (low, high, number of coefficients) for f32, then for f64.
    single: tuple[float, float, int]
    double: tuple[float, float, int]


def horner(coefficients: list[Real], x: Real) -> Real:
    total = mp.mpf(0)
    for coefficient in reversed(coefficients):
        total = total * x + coefficient
    return total


def remez(fit: Fit, low: float, high: float, count: int) -> tuple[list[Real], Real]:
    """Returns the coefficients, lowest first, and the largest weighted error."""
    angles = [mp.pi * (i + 0.5) / GRID_POINTS for i in range(GRID_POINTS)]
    grid = [low + (high - low) * (1 - mp.cos(angle)) / 2 for angle in angles]
    targets = [fit.target(x) for x in grid]
    weights = [abs(fit.weight(x)) for x in grid]
    nodes = [int((i + 0.3) * GRID_POINTS / (count + 1)) for i in range(count + 1)]
    for _ in range(40):
        rows = [
            [grid[i] ** k for k in range(count)] + [(-1) ** row / weights[i]]
            for row, i in enumerate(nodes)
        ]
        *coefficients, level = mp.lu_solve(mp.matrix(rows), [targets[i] for i in nodes])
        errors = [
            (horner(coefficients, x) - target) * weight
            for x, target, weight in zip(grid, targets, weights, strict=True)
        ]
        sizes = [abs(error) for error in errors]
        if max(sizes) < 1.01 * abs(level):
            return coefficients, max(sizes)
        runs = groupby(range(GRID_POINTS), key=[error > 0 for error in errors].__getitem__)
        nodes = [max(run, key=sizes.__getitem__) for _, run in runs]
        while len(nodes) > count + 1:
            nodes.pop(0 if sizes[nodes[0]] < sizes[nodes[-1]] else -1)
    raise RuntimeError(f"{fit.name} does not converge")


def odd_tail(
    name: str, function: Callable[[Real], Real], limit: float, single: int, double: int
) -> Fit:
    """For an odd function with slope 1 at 0."""
    return Fit(
        f"k{name.title()}",
        f"{name}(x) = x + x^3 P(x^2) for |x| <= {limit}",
        lambda z: (function(mp.sqrt(z)) / mp.sqrt(z) - 1) / z,
        lambda z: z * mp.sqrt(z) / function(mp.sqrt(z)),
        (0, limit**2, single),
        (0, limit**2, double),
    )


def relative_fit(
    name: str,
    comment: str,
    target: Callable[[Real], Real],
    single: tuple[float, float, int],
    double: tuple[float, float, int],
) -> Fit:
    """For a polynomial that is a factor of its function."""
    return Fit(name, comment, target, lambda x: 1 / target(x), single, double)


def erf_inv_slope(w: Real) -> Real:
    x = mp.sqrt(-mp.expm1(-w))
    return mp.erfinv(x) / x


def scaled_erfc(u: Real) -> Real:
    x = 3 * u / (1 - u)
    return mp.erfc(x) * mp.exp(x * x) * (x + 0.5)


KERNEL_FITS = [
    Fit(
        "kExp",
        "exp(x) = 1 + x + x^2 P(x) for |x| <= 0.347",
        lambda x: (mp.expm1(x) - x) / x**2,
        lambda x: x**2 / mp.expm1(x),
        (-0.347, 0.347, 5),
        (-0.347, 0.347, 11),
    ),
    odd_tail("tanh", mp.tanh, 0.1735, 3, 6),
    Fit(
        "kLog",
        "2 atanh(x) = 2 x + x^3 P(x^2) for |x| <= 0.1716",
        lambda z: 2 * (mp.atanh(mp.sqrt(z)) / mp.sqrt(z) - 1) / z,
        lambda z: z / 2,
        (0, 0.1716**2, 3),
        (0, 0.1716**2, 7),
    ),
    Fit(
        "kPreciseLog",
        "atanh(x) = x + x^3 / 3 + x^5 P(x^2) for |x| <= 0.1716",
        lambda z: (mp.atanh(mp.sqrt(z)) / mp.sqrt(z) - 1 - z / 3) / z**2,
        lambda z: z**2,
        (0, 0.1716**2, 3),
        (0, 0.1716**2, 8),
    ),
    odd_tail("sin", mp.sin, 0.83, 3, 6),
    Fit(
        "kCos",
        "cos(x) = 1 + x^2 P(x^2) for |x| <= 0.83",
        lambda z: (mp.cos(mp.sqrt(z)) - 1) / z,
        lambda z: z / mp.cos(mp.sqrt(z)),
        (0, 0.83**2, 4),
        (0, 0.83**2, 7),
    ),
    odd_tail("tan", mp.tan, 0.83, 7, 15),
    odd_tail("atan", mp.atan, 1, 9, 20),
    Fit(
        "kErfNear",
        "erf(x) = x + x P(x^2) for |x| <= 1",
        lambda z: mp.erf(mp.sqrt(z)) / mp.sqrt(z) - 1,
        lambda z: mp.sqrt(z) / mp.erf(mp.sqrt(z)),
        (0, 1, 6),
        (0, 1, 12),
    ),
    Fit(
        "kErfFar",
        "erf(1 + x) = 1 - P(x)^4 from 0 to where that rounds to 1",
        lambda x: mp.erfc(1 + x) ** 0.25,
        lambda x: 4 * mp.erfc(1 + x) ** 0.75,
        (0, 3, 8),
        (0, 5, 20),
    ),
    Fit(
        "kErfc",
        "erfc(x) = exp(-x^2) (1/2 + u P(u - 3/8)) / (x + 1/2) for u = x / (x + 3) >= 0",
        lambda t: (scaled_erfc(t + 0.375) - 0.5) / (t + 0.375),
        lambda t: (t + 0.375) / scaled_erfc(t + 0.375),
        (-0.375, 0.397, 10),
        (-0.375, 0.527, 23),
    ),
    relative_fit(
        "kErfInvCenter",
        "erf_inv(x) = x P(w - 5/2) for w = -log(1 - x^2) <= 5",
        lambda t: erf_inv_slope(t + 2.5),
        (-2.5, 2.5, 10),
        (-2.5, 2.5, 22),
    ),
    relative_fit(
        "kErfInvTail",
        "erf_inv(x) = x P(8 / sqrt(w) - 5/2) for w >= 5",
        lambda t: erf_inv_slope((8 / (t + 2.5)) ** 2),
        (-0.5, 1.08, 10),
        (-1.17, 1.08, 30),
    ),
]


def bessel_i1e(x: Real) -> Real:
    return mp.besseli(1, x) * mp.exp(-x)


SPECIAL_FITS = [
    relative_fit(
        "kBesselNear",
        "bessel_i1e(x) = x P(x - 4) / (x^2 + x + 2) for x <= 8",
        lambda t: bessel_i1e(t + 4) * ((t + 4) ** 2 + t + 6) / (t + 4),
        (-4, 4, 18),
        (-4, 4, 30),
    ),
    relative_fit(
        "kBesselFar",
        "bessel_i1e(x) = P(8 / x) / sqrt(x) for x >= 8",
        lambda t: bessel_i1e(8 / t) * mp.sqrt(8 / t),
        (0, 1, 5),
        (0, 1, 22),
    ),
    relative_fit(
        "kLgamma",
        "lgamma(2 + x) = x P(x) for |x| <= 1/2",
        lambda x: mp.loggamma(2 + x) / x,
        (-0.5, 0.5, 8),
        (-0.5, 0.5, 18),
    ),
]


def declaration(fit: Fit) -> str:
    single, single_error = remez(fit, *fit.single)
    double, double_error = remez(fit, *fit.double)
    singles = ", ".join(str(np.float32(c)) for c in single)
    doubles = ", ".join(repr(float(c)) for c in double)
    return (
        f"// {fit.comment}. Errors: {float(single_error):.1e}, {float(double_error):.1e}.\n"
        f"inline constexpr Polynomial {fit.name} = {{{{{singles}}}, {{{doubles}}}}};\n"
    )


def write_header(path: str, namespace: str, fits: list[Fit]) -> None:
    parts = [
        "// Written by tools/fit_polynomials.py: weighted minimax fits by Remez exchange.\n"
        "// Errors are relative to the function, for f32 and f64, before any rounding.\n"
        "#pragma once\n",
        '#include "kernel/math/polynomial.h"\n',
        f"namespace {namespace} {{\n",
        "using kernel::math::Polynomial;\n" if "kernel" not in namespace else "",
        *map(declaration, fits),
        f"}}  // namespace {namespace}\n",
    ]
    Path(path).write_text("\n".join(parts))


if __name__ == "__main__":
    write_header("src/kernel/math/coefficients.h", "nybble::kernel::math", KERNEL_FITS)
    write_header("src/expand/math/coefficients.h", "nybble::expand::math", SPECIAL_FITS)
