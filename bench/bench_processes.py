"""Several processes on loopback, with a core each, against XLA:CPU over Gloo."""

import argparse
import json
import os
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jobs.memory import MIB, TOKENS_EACH, measure_memory
from jobs.speed import BYTES, ROWS_EACH, SIZES, measure_speed
from jobs.traffic import NETWORKS, Traffic, measure_traffic
from timing import BACKENDS

# isort: split
from launcher import join_local_job, run_job  # Importing `jobs` puts it on the path.

MEASUREMENTS: dict[str, Callable[..., Any]] = {
    "speed": measure_speed,
    "memory": measure_memory,
    "traffic": measure_traffic,
}
MACHINES = (2, 4, 8, 16, 64)


def serve(folder: str, name: str, *arguments: str) -> None:
    from jaxlib import _jax

    gloo = _jax.make_gloo_tcp_collectives
    _jax.make_gloo_tcp_collectives = partial(gloo, hostname="127.0.0.1")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # Gloo would chatter amid the tables.
    result = MEASUREMENTS[name](*map(int, arguments))
    Path(folder, str(jax.process_index())).write_text(json.dumps(result))


def measure(name: str, count: int, platforms: str, *arguments: int, **variables: str) -> list[Any]:
    """The result of each process of a new job."""
    with tempfile.TemporaryDirectory() as folder:
        command = [__file__, folder, name, *map(str, arguments)]
        if status := run_job(command, count, 1, JAX_PLATFORMS=platforms, **variables):
            sys.exit(f"the job that measures {name} ended with status {status}")
        return [json.loads(Path(folder, str(index)).read_text()) for index in range(count)]


def table(title: str, heads: list[str], rows: list[list[str]], labels: int = 1) -> None:
    print(f"\n{title}\n\n| {' | '.join(heads)} |")
    print("|" + "---|" * labels + "--:|" * (len(heads) - labels))
    print("\n".join(f"| {' | '.join(row)} |" for row in rows), flush=True)


def size_name(size: int) -> str:
    power = min(2, (size.bit_length() - 1) // 10)
    return f"{size >> 10 * power} {('B', 'KiB', 'MiB')[power]}"


def compared(tcp: dict[str, float], shared: dict[str, float], scale: float) -> list[str]:
    cells = [f"{scale * tcp['cpu']:,.0f}"]
    for ours in (tcp["nybble"], shared["nybble"]):
        cells += [f"{scale * ours:,.0f}", f"{tcp['cpu'] / ours:.2f}"]
    return cells


def report_speed(largest: int) -> float:
    """Gives the seconds of a step without other processes."""
    # Gloo has only TCP, which is also what Nybble uses between machines without RDMA.
    tcp = measure("speed", 2, "nybble,cpu", largest, UCX_TLS="tcp")[0]
    shared = measure("speed", 2, "nybble", largest)[0]
    for name, losses in (*tcp["losses"].items(), *shared["losses"].items()):
        np.testing.assert_allclose(losses, tcp["losses"]["data on cpu"], rtol=1e-4, err_msg=name)

    heads = ["XLA:CPU", "Nybble, TCP", "Speed-up", "Nybble, shared memory", "Speed-up"]
    rows = [
        [size_name(size), *compared(over_tcp, over_memory, 1e6)]
        for (size, over_tcp), (_, over_memory) in zip(tcp["sums"], shared["sums"], strict=True)
    ]
    table("All-reduce of f32 on two processes, in microseconds", ["Size", *heads], rows)
    rows = [[k, *compared(tcp["steps"][k], shared["steps"][k], 1e3)] for k in tcp["steps"]]
    title = f"A step of Adam on two processes, in ms: {SIZES}, {ROWS_EACH} rows for each process"
    table(title, ["Parallelism", *heads], rows)
    return min(tcp["alone"], shared["alone"])


def report_memory() -> None:
    rows = []
    for tokens in TOKENS_EACH:
        ours, theirs = (measure("memory", 4, backend, tokens) for backend in BACKENDS)
        weights, layer = ours[0]["weights"], ours[0]["layer"]
        for name in ours[0]["peaks"]:
            found, expected = (run[0]["peaks"][name]["loss"] for run in (ours, theirs))
            np.testing.assert_allclose(found, expected, rtol=1e-3)
            columns = (ours, "heap"), (ours, "resident"), (theirs, "resident")
            peaks = [max(each["peaks"][name][field] for each in run) for run, field in columns]
            rows.append([name, *(f"{n:.0f}" for n in (tokens, weights / 4 + layer, *peaks))])
    title = (
        f"The highest peak of four processes that share {weights:.0f} MiB of weights, in MiB. "
        "The gradient recomputes each layer."
    )
    heads = ["A quarter and a layer", "Nybble's heap", "Growth of RSS", "XLA:CPU's growth"]
    table(title, ["Program", "Tokens each", *heads], rows)


def report_traffic() -> dict[str, Traffic]:
    """Gives that of four processes."""
    two, four = (
        {kind: max(Traffic(*each[kind]) for each in run) for kind in run[0]}
        for run in (measure("traffic", count, "nybble") for count in (2, 4))
    )
    # Two processes sum in one round, where the model takes two.
    modelled = {kind: each.on(kind, 2) for kind, each in four.items()}
    columns = {"Of 2": two, "Of 4": four, "Of 2, modelled from 4": modelled}
    rows = [
        [k, *(f"{c[k].bytes / MIB:.1f} MiB in {c[k].messages:.0f}" for c in columns.values())]
        for k in four
    ]
    table("Bytes and messages that a process receives in a step", ["Parallelism", *columns], rows)
    return four


def report_model(measured: dict[str, Traffic], alone: float) -> None:
    rows = []
    for kind, traffic in measured.items():
        for network in NETWORKS:
            waits = {n: network.seconds(traffic.on(kind, n)) for n in MACHINES}
            cells = [
                "too few heads"
                if kind == "tensor" and n > SIZES.heads
                else f"{1e3 * wait:.1f} ms, {alone / (alone + wait):.0%}"
                for n, wait in waits.items()
            ]
            rows.append([kind, network.name, *cells])
    title = (
        "MODELLED, not measured: a step's communication and its efficiency on more machines. "
        f"Each adds {ROWS_EACH} rows, computes for {1e3 * alone:.0f} ms as one core does here, "
        "and overlaps nothing."
    )
    table(title, ["Parallelism", "Network", *map(str, MACHINES)], rows, labels=2)
    print()
    for name, latency, overhead, _ in NETWORKS:
        print(f"{name}: assumes {1e6 * latency:g} us a round and {1e6 * overhead:g} us a message.")


def main() -> None:
    parts = ("speed", "memory", "traffic")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts, help="the model needs both speed and traffic")
    parser.add_argument("--largest", type=int, default=BYTES[-1], help="bytes of an all-reduce")
    options = parser.parse_args()
    chosen = [options.only] if options.only else parts
    alone = report_speed(options.largest) if "speed" in chosen else None
    if "memory" in chosen:
        report_memory()
    if "traffic" in chosen:
        traffic = report_traffic()
        if alone:
            report_model(traffic, alone)


if __name__ == "__main__":
    if join_local_job():
        serve(*sys.argv[1:])
    else:
        main()
