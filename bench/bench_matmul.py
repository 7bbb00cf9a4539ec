"""Races Nybble's dense matrix product against XLA:CPU and NumPy."""

import argparse
import os
from functools import partial

# A pinned OpenBLAS core type would slow the peer down.
os.environ.pop("OPENBLAS_CORETYPE", None)
os.environ.pop("OPENBLAS_L2_SIZE", None)
# Its threads would otherwise spin for a tenth of a second, into the next contestant's turn.
os.environ["OPENBLAS_THREAD_TIMEOUT"] = "22"

import jax
import jax.numpy as jnp
import numpy as np
from timing import compiled_on, race

# The name, the type, whether each operand is stored transposed, the batch, and m, k and n.
CASES = [
    ("1024 cubed", "float32", "nn", (), 1024, 1024, 1024),
    ("1024 cubed, f64", "float64", "nn", (), 1024, 1024, 1024),
    ("1024 cubed, bf16", "bfloat16", "nn", (), 1024, 1024, 1024),
    ("512 cubed, int8", "int8", "nn", (), 512, 512, 512),
    ("256 cubed", "float32", "nn", (), 256, 256, 256),
    ("64 cubed", "float32", "nn", (), 64, 64, 64),
    ("x @ w, 1 row", "float32", "nn", (), 1, 4096, 4096),
    ("x @ w.T, 1 row", "float32", "nt", (), 1, 4096, 4096),
    ("x @ w, 8 rows", "float32", "nn", (), 8, 4096, 4096),
    ("x @ w.T, 8 rows", "float32", "nt", (), 8, 4096, 4096),
    ("x @ w, 32 rows", "float32", "nn", (), 32, 4096, 4096),
    ("x @ w.T, 32 rows", "float32", "nt", (), 32, 4096, 4096),
    ("gradient of weights", "float32", "tn", (), 784, 256, 512),
    ("gradient of inputs", "float32", "nt", (), 256, 512, 784),
    ("10 columns", "float32", "nn", (), 8192, 512, 10),
    ("Gram matrix", "float32", "tn", (), 32, 100_000, 32),
    ("batch of 16 cubed", "float32", "nn", (4096,), 16, 16, 16),
    ("attention scores", "float32", "nt", (16,), 512, 64, 512),
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="run the cases whose names hold one of these")
    parser.add_argument("--budget", type=float, default=0.6, help="seconds for each contestant")
    options = parser.parse_args()
    jax.config.update("jax_enable_x64", True)
    rng = np.random.default_rng(0)

    print("| Product | Nybble, GFLOP/s | XLA:CPU | NumPy | Of the faster |\n|---|--:|--:|--:|--:|")
    for name, dtype, order, batch, m, k, n in CASES:
        if not any(part in name for part in options.names or [""]):
            continue
        a = 3 * rng.standard_normal((*batch, m, k) if order[0] == "n" else (*batch, k, m))
        b = 3 * rng.standard_normal((*batch, k, n) if order[1] == "n" else (*batch, n, k))
        inputs = a.astype(dtype), b.astype(dtype)
        calls = {
            backend: compiled_on(backend, partial(multiply, order), *inputs)
            for backend in ("nybble", "cpu")
        }
        if dtype.startswith("float"):
            calls["numpy"] = partial(multiply, order, *inputs)
        rates = {
            who: 2e-9 * np.prod(batch) * m * k * n / seconds
            for who, seconds in race(calls, options.budget).items()
        }
        ours = rates.pop("nybble")
        numpy = f"{rates['numpy']:.0f}" if "numpy" in rates else ""
        ratio = ours / max(rates.values())
        print(f"| {name} | {ours:.0f} | {rates['cpu']:.0f} | {numpy} | {ratio:.2f} |", flush=True)


def multiply(order: str, a: np.ndarray, b: np.ndarray) -> np.ndarray | jax.Array:
    a, b = (x if side == "n" else x.swapaxes(-1, -2) for x, side in zip((a, b), order, strict=True))
    return jnp.matmul(a, b, preferred_element_type=jnp.int32) if a.dtype == np.int8 else a @ b


if __name__ == "__main__":
    main()
