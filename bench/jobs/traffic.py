"""What a process receives in a training step, and a model of that step on many machines."""

import os
import re
import tempfile
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
from adam import initial_state, training_step
from parallelism import KINDS, Parallelism

from jobs.speed import ROWS_EACH, SIZES, batch_for


class Traffic(NamedTuple):
    processes: int
    bytes: float
    messages: float

    def on(self, kind: str, machines: int) -> "Traffic":
        """Each exchange brings one of as many equal parts from every other process. Its array is
        a weight or a gradient, but under tensor parallelism it grows with the batch."""
        peers = (machines - 1) / (self.processes - 1)
        part = 1 if kind == "tensor" else self.processes / machines
        return Traffic(machines, self.bytes * peers * part, self.messages * peers)


class Network(NamedTuple):
    name: str
    latency: float  # Seconds for each round, in which a process hears from every other.
    overhead: float  # Seconds for each message.
    bandwidth: float  # Bytes a second into one machine.

    def seconds(self, traffic: Traffic) -> float:
        rounds = traffic.messages / (traffic.processes - 1)
        waits = rounds * self.latency + traffic.messages * self.overhead
        return waits + traffic.bytes / self.bandwidth


NETWORKS = (
    Network("10 Gbit/s TCP", 50e-6, 5e-6, 10e9 / 8),
    Network("100 Gbit/s RDMA", 3e-6, 0.5e-6, 100e9 / 8),
)


def _standard_error_of(work: Callable[[], object]) -> str:
    with tempfile.TemporaryFile("w+") as file:
        saved = os.dup(2)
        os.dup2(file.fileno(), 2)
        try:
            work()
        finally:
            os.dup2(saved, 2)
            os.close(saved)
        file.seek(0)
        return file.read()


def measure_traffic() -> dict[str, Traffic]:
    """The step has no loop, so each exchange that the compiler explains happens once."""
    found = {}
    for kind in KINDS:
        plan = Parallelism(kind, SIZES, jax.devices())
        text = batch_for(plan, SIZES, ROWS_EACH * jax.device_count())
        lowered = training_step(plan).lower(initial_state(plan), text)
        lines = _standard_error_of(partial(lowered.compile, {"nybble_explain": True}))
        exchanges = re.findall(r"receives (\d+) bytes in (\d+) message", lines)
        assert exchanges, lines
        totals = (sum(map(int, column)) for column in zip(*exchanges, strict=True))
        found[kind] = Traffic(jax.process_count(), *totals)
    return found
