"""Times products with low-bit weights, beside llama.cpp, our own f32, and the speed of memory."""

import argparse
from collections.abc import Callable
from functools import partial
from typing import Any

import ggml_peer
import gguf
import jax
import jax.numpy as jnp
import numpy as np
import random_gguf
from jax import lax
from timing import compiled_on, race

import nybble
from nybble.packing import bit_width

DEPTH, GROUP = 4096, 32
# Even int2 weights are then larger than a cache of 32 MiB.
VECTOR_COLUMNS = 49152
MATRIX_COLUMNS = 4096
rng = np.random.default_rng(0)


def random_weights(dtype: str, shape: tuple[int, int]) -> jax.Array:
    limit = 1 if dtype == "int2" else 6
    some = np.clip(2 * rng.standard_normal(1 << 16), -limit, limit).astype(dtype)
    device = jax.devices("nybble")[0]
    data = nybble.to_packed(jax.device_put(some, device)) * (shape[0] * shape[1] // some.size)
    return nybble.from_packed(data, dtype, shape, device=device)


def product(axis: int, x: jax.Array, w: jax.Array, s: jax.Array | None) -> jax.Array:
    numbers = w.astype(jnp.float32)
    if s is not None:
        numbers *= jnp.repeat(s.astype(jnp.float32), GROUP, axis)
    return lax.dot_general(x, numbers, (((1,), (axis,)), ((), ())))


def ours(x: np.ndarray, w: jax.Array, axis: int, **settings: Any) -> Callable[[], Any]:
    shape = [size // GROUP if i == axis else size for i, size in enumerate(w.shape)]
    scales = np.ones(shape, np.float16) if bit_width(w.dtype) <= 8 else None
    call: Callable[[], Any] = compiled_on(
        "nybble", partial(product, axis), x, w, scales, **settings
    )
    return call


def peer(x: np.ndarray, columns: int, name: str) -> dict[str, Callable[[], Any]]:
    kind = gguf.GGMLQuantizationType[name]
    return ggml_peer.products(x, kind, random_gguf.blocks(kind, (columns, DEPTH)))


def stored(dtype: str, columns: int, axis: int) -> jax.Array:
    return random_weights(dtype, (columns, DEPTH) if axis == 1 else (DEPTH, columns))


def one_row(formats: list[str], budget: float) -> None:
    x = rng.standard_normal((1, DEPTH), np.float32)
    count = VECTOR_COLUMNS * DEPTH
    # No loop of ours reads memory faster than the f32 product does.
    wide = stored("float32", VECTOR_COLUMNS // 4, 1)
    print("\nOne row, in billions of weights a second")
    print("| Weights | x @ w.T | x @ w | 8-bit x @ w.T | 8-bit x @ w | llama.cpp | f32 |", end="")
    print(" 8-bit, of f32's bytes a second |\n|---" + "|--:" * 7 + "|")
    for dtype in formats:
        weights = [stored(dtype, VECTOR_COLUMNS, axis) for axis in (0, 1)]
        calls = {f"{axis}": ours(x, weights[axis], axis) for axis in (1, 0)}
        if bit_width(dtype) <= 4:
            for axis in (1, 0):
                calls[f"8-bit {axis}"] = ours(x, weights[axis], axis, eight_bit_activations=True)
        if peer_format := {"int4": "Q4_0", "float4_e2m1fn": "MXFP4"}.get(dtype):
            calls |= peer(x, VECTOR_COLUMNS, peer_format)
        seconds = race({**calls, "f32": ours(x, wide, 1)}, budget)
        times = [seconds.get(name, np.nan) for name in ("1", "0", "8-bit 1", "8-bit 0")]
        cells = [
            f"{count / s / 1e9:.1f}"
            for s in (*times, ggml_peer.fastest(seconds), 4 * seconds["f32"])
        ]
        bytes_each = (bit_width(dtype) + 16 / GROUP) / 8
        cells.append(" and ".join(f"{bytes_each * seconds['f32'] / s:.0%}" for s in times[2:]))
        print(f"| {dtype} |", " | ".join("" if "nan" in c else c for c in cells), "|", flush=True)


def six_bits(budget: float) -> None:
    """JAX has no FP6 arrays, so a program makes its own, and is timed with and without a loop."""
    x = rng.standard_normal((1, DEPTH), np.float32)
    columns, repeats = VECTOR_COLUMNS // 4, 12

    def repeated(axis: int, count: jax.Array, x: jax.Array, row: jax.Array) -> jax.Array:
        shape = (columns, DEPTH) if axis == 1 else (DEPTH, columns)
        w = lax.optimization_barrier(jnp.resize(row.astype("float6_e2m3fn"), shape))
        s = jnp.ones([n // GROUP if i == axis else n for i, n in enumerate(shape)], jnp.float16)
        s = lax.optimization_barrier(s)
        result: jax.Array = lax.fori_loop(
            0, count, lambda _, x: jnp.tanh(product(axis, x, w, s)[:, :DEPTH]), x
        )
        return result

    calls = {
        f"{axis} {count}": compiled_on("nybble", partial(repeated, axis), count, x, x[0])
        for axis in (0, 1)
        for count in (0, repeats)
    }
    seconds = race({**calls, "f32": ours(x, stored("float32", columns, 1), 1)}, budget)
    times = [(seconds[f"{axis} {repeats}"] - seconds[f"{axis} 0"]) / repeats for axis in (1, 0)]
    cells = [f"{columns * DEPTH / s / 1e9:.1f}" for s in (*times, seconds["f32"])]
    print("| float6_e2m3fn | {} | {} | | | | {} | |".format(*cells), flush=True)


def more_rows(counts: list[int], budget: float) -> None:
    packed, wide = (stored(dtype, MATRIX_COLUMNS, 1) for dtype in ("int4", "float32"))
    print(f"\nRows times {MATRIX_COLUMNS} x {DEPTH} weights, in milliseconds")
    print("| Rows | int4 | f32 | int4, 8-bit | llama.cpp |\n|--:" + "|--:" * 4 + "|")
    for rows in counts:
        x = rng.standard_normal((rows, DEPTH), np.float32)
        calls = {
            "int4": ours(x, packed, 1),
            "f32": ours(x, wide, 1),
            "8-bit": ours(x, packed, 1, eight_bit_activations=True),
        }
        seconds = race(calls | peer(x, MATRIX_COLUMNS, "Q4_0"), budget)
        times = [*(seconds[name] for name in calls), ggml_peer.fastest(seconds)]
        print(f"| {rows} |", " | ".join(f"{s * 1e3:.2f}" for s in times), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    formats = ["int4", "float4_e2m1fn", "int2", "int8", "float8_e4m3fn", "bfloat16"]
    parser.add_argument("--formats", nargs="*", default=formats)
    parser.add_argument("--rows", nargs="*", type=int, default=[1, 2, 4, 8, 16, 32, 64, 256])
    parser.add_argument("--budget", type=float, default=0.4, help="seconds for each contestant")
    options = parser.parse_args()
    print(f"llama.cpp: {ggml_peer.describe() or 'not installed'}; {ggml_peer.THREADS} threads")
    one_row(options.formats, options.budget)
    six_bits(options.budget)
    more_rows(options.rows, options.budget)


if __name__ == "__main__":
    main()
