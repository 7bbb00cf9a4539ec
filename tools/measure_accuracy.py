"""Prints the worst error of each math function, in ULP, as a Markdown table.

    python tools/measure_accuracy.py

Half the arguments are random bit patterns, which reach subnormals and huge numbers. The others lie
where the function varies. References are NumPy's in extended precision, or mpmath's.
"""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import mpmath as mp
import numpy as np

# mpmath is about this many times slower than NumPy, and gets as many times fewer arguments.
MPMATH_COST = 200


@dataclass
class Function:
    name: str
    reference: Callable[..., Any]
    scale: float
    arity: int = 1
    uses_mpmath: bool = False
    # Arguments are cut to this range.
    domain: tuple[float, float] = (-np.inf, np.inf)


def special(
    name: str, reference: Callable[..., Any], scale: float, domain: tuple[float, float]
) -> Function:
    return Function(f"chlo.{name}", reference, scale, 1, True, domain)


FUNCTIONS = [
    Function("stablehlo.sqrt", np.sqrt, 4),
    Function("stablehlo.rsqrt", lambda x: 1 / np.sqrt(x), 4),
    Function("stablehlo.cbrt", np.cbrt, 8),
    Function("stablehlo.exponential", np.exp, 800),
    Function("stablehlo.exp2", np.exp2, 1100),
    Function("stablehlo.exponential_minus_one", np.expm1, 100),
    Function("stablehlo.log", np.log, 4),
    Function("stablehlo.log2", np.log2, 4),
    Function("stablehlo.log_plus_one", np.log1p, 4),
    Function("stablehlo.logistic", lambda x: 1 / (1 + np.exp(-x)), 800),
    Function("stablehlo.tanh", np.tanh, 20),
    Function("stablehlo.sine", np.sin, 1000),
    Function("stablehlo.cosine", np.cos, 1000),
    Function("stablehlo.tan", np.tan, 1000),
    Function("stablehlo.power", np.power, 300, arity=2),
    Function("stablehlo.atan2", np.arctan2, 2, arity=2),
    Function("chlo.asin", np.arcsin, 1),
    Function("chlo.acos", np.arccos, 1),
    Function("chlo.atan", np.arctan, 10),
    Function("chlo.sinh", np.sinh, 800),
    Function("chlo.cosh", np.cosh, 800),
    Function("chlo.asinh", np.arcsinh, 10),
    Function("chlo.acosh", np.arccosh, 10),
    Function("chlo.atanh", np.arctanh, 1),
    special("erf", mp.erf, 7, (-30, 30)),
    special("erfc", mp.erfc, 30, (-30, 30)),
    special("erf_inv", mp.erfinv, 1, (-1, 1)),
    special("bessel_i1e", lambda x: mp.besseli(1, x) * mp.exp(-abs(x)), 30, (-1e30, 1e30)),
    special("lgamma", mp.loggamma, 30, (0, 1e30)),
]


def arguments(function: Function, dtype: type[np.floating], count: int, seed: int) -> np.ndarray:
    random = np.random.default_rng(seed)
    patterns = np.frombuffer(random.bytes(count // 2 * np.dtype(dtype).itemsize), dtype)
    varied = np.ldexp(random.uniform(-1, 1, count // 2), -random.integers(10, size=count // 2))
    return np.concatenate([patterns, (varied * function.scale).astype(dtype)])


def run_op(op: str, operands: list[np.ndarray]) -> np.ndarray:
    """Through the command, because JAX would replace some ops by formulas of its own."""
    tensor = f"tensor<{operands[0].size}xf{8 * operands[0].itemsize}>"
    names = [f"%x{i}" for i in range(len(operands))]
    program = f"""func.func @main({", ".join(f"{name}: {tensor}" for name in names)}) -> {tensor} {{
      %y = "{op}"({", ".join(names)}) : ({", ".join([tensor] * len(names))}) -> {tensor}
      return %y : {tensor}
    }}"""
    with tempfile.TemporaryDirectory() as folder:
        *inputs, output = (Path(folder, f"{i}.npy") for i in range(len(operands) + 1))
        for path, operand in zip(inputs, operands, strict=True):
            np.save(path, operand)
        command = [sys.executable, "-m", "nybble", "run", "-", *map(str, inputs), "-o", str(output)]
        subprocess.run(command, input=program.encode(), check=True)
        return np.asarray(np.load(output))


def exact_values(function: Function, operands: list[np.ndarray]) -> np.ndarray:
    if not function.uses_mpmath:
        return np.asarray(function.reference(*(x.astype(np.longdouble) for x in operands)))
    with mp.workdps(25):
        digits = [mp.nstr(function.reference(mp.mpf(float(x))), 25) for x in operands[0]]
    return np.array(digits).astype(np.longdouble)


def worst_error(function: Function, dtype: type[np.floating], count: int) -> float:
    count //= MPMATH_COST if function.uses_mpmath else 1
    operands = [arguments(function, dtype, count, seed) for seed in range(function.arity)]
    inside = (operands[0] > function.domain[0]) & (operands[0] < function.domain[1])
    operands = [x[inside] for x in operands]
    actual = run_op(function.name, operands)
    exact = exact_values(function, operands)
    rounded = exact.astype(dtype)
    finite = np.isfinite(rounded)
    if not np.array_equal(actual[~finite], rounded[~finite], equal_nan=True):
        return np.inf
    limits = np.finfo(dtype)
    _, exponent = np.frexp(np.maximum(np.abs(exact[finite]), limits.tiny))
    return float(
        np.ldexp(np.abs(actual[finite] - exact[finite]), limits.nmant + 1 - exponent).max()
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=2_000_000, help="for each function and type")
    count = parser.parse_args().samples
    np.seterr(all="ignore")
    print("| Function | f32 | f64 |\n|---|---|---|")
    for function in FUNCTIONS:
        error = partial(worst_error, function, count=count)
        print(f"| `{function.name}` | {error(np.float32):.2f} | {error(np.float64):.2f} |")


if __name__ == "__main__":
    main()
