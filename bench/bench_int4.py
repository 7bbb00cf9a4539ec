"""Measures one int4 matrix-vector product in plain JAX: speed, error and memory."""

import re
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from timing import compiled_on, race

ROWS, COLUMNS, GROUP = 12288, 4096, 32


def product(x: jax.Array, w: jax.Array, s: jax.Array) -> jax.Array:
    return x @ (w.astype(jnp.float32).reshape(ROWS, -1, GROUP) * s[..., None]).reshape(ROWS, -1).T


def status_bytes(field: str) -> int:
    found = re.findall(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())
    return int(found[0]) * 1024


def main() -> None:
    rng = np.random.default_rng(0)
    x = rng.standard_normal((1, COLUMNS), np.float32)
    w = rng.integers(-8, 8, (ROWS, COLUMNS), np.int8).astype(jnp.int4)
    s = rng.random((ROWS, COLUMNS // GROUP), np.float32)

    arguments = jax.block_until_ready(jax.device_put((x, w, s), jax.devices("nybble")[0]))
    # Resets the peak of resident memory.
    Path("/proc/self/clear_refs").write_text("5")
    before = status_bytes("VmRSS")
    result = np.asarray(jax.jit(product)(*arguments))
    growth = status_bytes("VmHWM") - before

    sums = np.einsum(
        "ngk,gk->ng",
        w.astype(np.int8).reshape(ROWS, -1, GROUP),
        x.astype(np.float64).reshape(-1, GROUP),
    )
    exact = (sums * s).sum(1)
    error = np.linalg.norm(result[0] - exact) / np.linalg.norm(exact)
    seconds = race({name: compiled_on(name, product, x, w, s) for name in ("nybble", "cpu")}, 0.9)

    print(f"{ROWS} x {COLUMNS} int4 weights in groups of {GROUP}, times a vector")
    print(f"  bytes of the weights     {arguments[1].on_device_size_in_bytes()} for {w.size}")
    print(f"  Nybble                   {seconds['nybble'] * 1e3:.2f} ms")
    print(f"  XLA:CPU                  {seconds['cpu'] * 1e3:.0f} ms")
    print(f"  ratio                    {seconds['cpu'] / seconds['nybble']:.0f}")
    print(f"  error against float64    {error:.1e}")
    print(f"  growth of peak memory    {growth / 2**20:.1f} MiB, compiling included")


if __name__ == "__main__":
    main()
