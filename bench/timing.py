"""Times calls against each other, on a machine whose speed drifts."""

import contextlib
import statistics
import time
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import jax

BACKENDS = ("nybble", "cpu")
# Long enough for the threads of the last contestant to stop spinning.
SETTLE_SECONDS = 0.03


def elapsed(call: Callable[[], Any]) -> float:
    start = time.perf_counter()
    jax.block_until_ready(call())
    return time.perf_counter() - start


def first_call(lowered: Any, *arguments: Any) -> tuple[Any, float]:
    """The compiled function, and the seconds that compiling and running it once took."""
    start = time.perf_counter()
    compiled = lowered.compile()
    jax.block_until_ready(compiled(*arguments))
    return compiled, time.perf_counter() - start


def is_compiling() -> bool:
    """Whether Nybble is generating machine code in the background."""
    for name in Path("/proc/self/task").glob("*/comm"):
        with contextlib.suppress(OSError):  # The thread has ended.
            if name.read_text() == "nybble-compiler\n":
                return True
    return False


def wait_for_compiler() -> None:
    while is_compiling():
        time.sleep(0.005)


def warm_up(call: Callable[[], Any]) -> None:
    """Reaches the steady state. The second call is the one that asks for machine code."""
    for _ in range(2):
        elapsed(call)
    wait_for_compiler()


def median_seconds(call: Callable[[], Any], budget: float) -> float:
    times = [elapsed(call)]
    while sum(times) < budget:
        times.append(elapsed(call))
    return statistics.median(times)


def race(
    calls: Mapping[str, Callable[[], Any]], budget: float = 0.3, rounds: int = 3
) -> dict[str, float]:
    """The seconds that each call takes: its best median of some rounds, taken in turns."""
    for call in calls.values():
        warm_up(call)
    best = dict.fromkeys(calls, float("inf"))
    for _ in range(rounds):
        for name, call in calls.items():
            wait_for_compiler()  # More calls make more kernels worth compiling.
            time.sleep(SETTLE_SECONDS)
            best[name] = min(best[name], median_seconds(call, budget / rounds))
    return best


def compiled_on(backend: str, function: Callable[..., Any], *inputs: Any, **options: Any) -> Any:
    """A call of a function whose inputs are already on a backend. `options` are Nybble settings."""
    arguments = jax.block_until_ready(jax.device_put(inputs, jax.devices(backend)[0]))
    settings = {f"nybble_{name}": value for name, value in options.items()}
    return partial(jax.jit(function, compiler_options=settings or None), *arguments)
