"""Times all-reduce and training steps in one job, on its backends in turns."""

import os
import statistics
import time
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import jax
import numpy as np
from adam import initial_state, training_step
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P
from parallelism import KINDS, Parallelism
from timing import SETTLE_SECONDS, elapsed, wait_for_compiler, warm_up
from transformer import Sizes

SIZES = Sizes(layers=4, width=256, heads=8, length=128)
ROWS_EACH = 8
ROUNDS = 3
BYTES = (8, 256, *(4 << 10 << 2 * i for i in range(9)))

Call = Callable[[], Any]


def _slowest(seconds: float) -> float:
    return float(multihost_utils.process_allgather(np.float32(seconds)).max())


def _race(calls: Mapping[str, Call], budget: float) -> dict[str, float]:
    """As `timing.race`, but the processes must agree on how many calls they make."""
    counts = {}
    for name, call in calls.items():
        warm_up(call)
        once = _slowest(elapsed(call))
        counts[name] = max(2, int(budget / ROUNDS / once))
    best = dict.fromkeys(calls, float("inf"))
    for _ in range(ROUNDS):
        for name, call in calls.items():
            wait_for_compiler()
            multihost_utils.sync_global_devices(name)
            time.sleep(SETTLE_SECONDS)
            median = statistics.median(elapsed(call) for _ in range(counts[name]))
            best[name] = min(best[name], _slowest(median))
    return best


def _all_reduce(backend: str, size: int) -> Call:
    mesh = Mesh(np.array(jax.devices(backend)), ("x",))
    ramp = np.resize(np.arange(1, 1000, dtype=np.float32), size // 4)
    own = ramp * (jax.process_index() + 1)
    x = jax.make_array_from_process_local_data(NamedSharding(mesh, P("x")), own)
    total = partial(jax.lax.psum, axis_name="x")
    call = partial(jax.jit(jax.shard_map(total, mesh=mesh, in_specs=P("x"), out_specs=P())), x)
    assert np.array_equal(call(), ramp * sum(range(mesh.size + 1))), (backend, size)
    return call


def batch_for(plan: Parallelism, sizes: Sizes, rows: int) -> jax.Array:
    shape = rows, sizes.length + 1
    return plan.batch(np.random.default_rng(0).integers(sizes.vocabulary, size=shape, dtype="i4"))


def _training(kind: str, devices: list[Any]) -> Call:
    plan = Parallelism(kind, SIZES, devices)
    state, step = initial_state(plan), training_step(plan)
    text = batch_for(plan, SIZES, ROWS_EACH * len(devices))

    def call() -> Any:
        nonlocal state
        state, loss = step(state, text)
        return loss

    return call


def measure_speed(largest: int) -> dict[str, Any]:
    """Seconds for each backend in JAX_PLATFORMS. "alone" is a step of one process on its rows."""
    backends = os.environ["JAX_PLATFORMS"].split(",")
    sums = [
        (size, _race({backend: _all_reduce(backend, size) for backend in backends}, 0.3))
        for size in BYTES
        if size <= largest
    ]
    steps, losses = {}, {}
    for kind in KINDS:
        calls = {backend: _training(kind, jax.devices(backend)) for backend in backends}
        for backend, call in calls.items():  # The second loss depends on every gradient.
            losses[f"{kind} on {backend}"] = [float(call()) for _ in range(2)]
        steps[kind] = _race(calls, 1.5)
    alone = _race({"nybble": _training("data", jax.local_devices())}, 1.5)["nybble"]
    return {"sums": sums, "steps": steps, "losses": losses, "alone": alone}
