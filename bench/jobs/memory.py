"""A process's peak memory when the weights are fully sharded."""

import ctypes
from pathlib import Path
from typing import Any

import jax
import numpy as np
from bench_peak_memory import status_mib
from parallelism import Parallelism
from transformer import Sizes, Weights, initial_weights, loss

from jobs.speed import batch_for

SIZES = Sizes(layers=12, width=512, heads=8, length=64)
# With few tokens it is cheaper to move activations. With many, the weights are gathered.
TOKENS_EACH = (64, 512)
MIB = 1 << 20


def _mib(arrays: Any) -> float:
    return sum(x.size * x.dtype.itemsize for x in jax.tree.leaves(arrays)) / MIB


def _drawn(like: Any, sharding: Any) -> jax.Array:
    """By NumPy, so that no third program is compiled."""
    rng = np.random.default_rng([jax.process_index(), *like.shape])
    part = (rng.random(sharding.shard_shape(like.shape), np.float32) - 0.5) / 16
    return jax.make_array_from_process_local_data(sharding, part)


def measure_memory(tokens: int) -> dict[str, Any]:
    """In MiB, weights included. The heap's peak never resets, so the smaller program is first."""
    plan = Parallelism("full", SIZES, jax.devices())
    text = batch_for(plan, SIZES, tokens // SIZES.length * jax.device_count())

    def forward(weights: Weights, text: jax.Array) -> tuple[Weights, jax.Array]:
        return weights, loss(weights, text, plan.rows)

    def descend(weights: Weights, text: jax.Array) -> tuple[Weights, jax.Array]:
        value, slopes = jax.value_and_grad(loss)(weights, text, plan.rows, recomputes=True)
        return jax.tree.map(lambda w, g: w - g / 64, weights, slopes), value

    shapes = jax.eval_shape(lambda: initial_weights(SIZES))

    def compiled(function: Any) -> Any:
        inputs, outputs = (plan.weights, plan.rows), (plan.weights, plan.whole)
        jitted = jax.jit(function, in_shardings=inputs, out_shardings=outputs, donate_argnums=0)
        return jitted.lower(shapes, text).compile()

    programs = {"Forward pass": compiled(forward), "Gradient descent": compiled(descend)}
    # Hands back what compiling left free.
    ctypes.CDLL(None).malloc_trim(0)
    before = status_mib("VmRSS")
    weights, peaks = jax.tree.map(_drawn, shapes, plan.weights), {}
    for name, program in programs.items():
        Path("/proc/self/clear_refs").write_text("5")  # Restarts the kernel's high-water mark.
        weights, value = jax.block_until_ready(program(weights, text))
        stats = jax.local_devices()[0].memory_stats() or {}
        peaks[name] = {
            "heap": stats.get("peak_bytes_in_use", 0) / MIB,
            "resident": status_mib("VmHWM") - before,
            "loss": float(value),
        }
    return {"weights": _mib(shapes), "layer": _mib(shapes["layers"][0]), "peaks": peaks}
