"""The fixed cost of calls and transfers, against XLA:CPU, and what the bridge adds to a call."""

import os
import subprocess
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from timing import BACKENDS

import nybble

Case = Callable[[Any], Callable[[], Any]]


def unaligned(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """An array that neither backend can borrow, as most of NumPy's are."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    room = np.ones(size + 128, np.uint8)
    return room[-room.ctypes.data % 64 + 16 :][:size].view(dtype).reshape(shape)


def call(function: Callable[..., Any], count: int) -> Case:
    def prepare(device: Any) -> Callable[[], Any]:
        jitted = jax.jit(function)
        arguments = [jax.device_put(np.ones(4, np.float32), device) for _ in range(count)]
        return lambda: jitted(*arguments)

    return prepare


def put(array: np.ndarray) -> Case:
    return lambda device: lambda: jax.device_put(array, device)


def round_trip(array: np.ndarray) -> Case:
    return lambda device: lambda: np.asarray(jax.device_put(array, device))


CASES: dict[str, Case] = {
    "x + 1": call(lambda x: x + 1, 1),
    "300 arguments, 1 result": call(lambda *xs: sum(xs), 300),
    "300 arguments, 300 results": call(lambda *xs: [x + 1 for x in xs], 300),
    "device_put, 16 bytes": put(unaligned((4,), np.float32)),
    "put and read, 16 bytes": round_trip(unaligned((4,), np.float32)),
    "device_put, 16 MiB": put(unaligned((2048, 2048), np.float32)),
    "device_put, 16 MiB transposed": put(unaligned((2048, 2048), np.float32).T),
    "put and read, 16 Mi int4": round_trip(unaligned((4096, 4096), jnp.int4)),
}


def warm_timer(work: Callable[[], Any]) -> timeit.Timer:
    timer = timeit.Timer(lambda: jax.block_until_ready(work()))
    timer.timeit(3)
    return timer


def race(case: Case) -> list[float]:
    """The best microseconds for a call on each backend, from alternating rounds."""
    timers = [warm_timer(case(jax.devices(backend)[0])) for backend in BACKENDS]
    count = max(1, int(0.01 / min(timers[1].repeat(3, 1))))
    rounds = [[timer.timeit(count) / count * 1e6 for timer in timers] for _ in range(9)]
    return [min(times) for times in zip(*rounds, strict=True)]


def main() -> None:
    print(f"{'Microseconds':32}{'Nybble':>10}{'XLA:CPU':>10}{'speed-up':>10}")
    for name, case in CASES.items():
        ours, theirs = race(case)
        print(f"{name:32}{ours:10.1f}{theirs:10.1f}{theirs / ours:10.2f}")

    print("\nNanoseconds that the bridge adds for a host of the newest version")
    print(f"{'plugin':8} {'Buffer_Dimensions':>18} {'Buffer_ToHostBuffer':>20} {'Execute':>10}")
    program = Path(os.environ.get("NYBBLE_BUILD", "build")) / "tests" / "bridge_calls"
    for version in ("0.23", "0.70", "0.122"):
        command = [str(program), nybble.library_path(), nybble.bridge_path(), version]
        print(subprocess.check_output(command, text=True), end="")


if __name__ == "__main__":
    main()
