"""Jobs of real processes, on loopback.

A job runs functions of a module in turn. Each process writes a line for each: its result, or what
it raised. Starting takes seconds, so one job serves many tests.
"""

import importlib
import json
import os
import socket
import subprocess
import sys
import tempfile
import traceback
from pathlib import Path

MARK = "outcome "


class Job:
    """`devices` has the count of each process. Keywords set variables."""

    def __init__(self, module, calls, devices, **variables):
        with socket.socket() as free:
            free.bind(("127.0.0.1", 0))
            address = f"127.0.0.1:{free.getsockname()[1]}"
        self.logs = [tempfile.TemporaryFile("w+") for _ in devices]  # noqa: SIM115
        self.processes = []
        for rank, count in enumerate(devices):
            order = json.dumps([address, len(devices), rank, module, calls])
            settings = {"NYBBLE_DEVICES": count, **variables}
            environment = os.environ | {name: str(value) for name, value in settings.items()}
            self.processes.append(
                subprocess.Popen(
                    [sys.executable, Path(__file__), order],
                    env=environment,
                    stdout=self.logs[rank],
                    stderr=subprocess.STDOUT,
                )
            )

    def wait(self, ranks=None, timeout=600):
        """For all, or for some; the others are then killed."""
        try:
            for rank in range(len(self.processes)) if ranks is None else ranks:
                self.processes[rank].wait(timeout)
        finally:
            for process in self.processes:
                process.kill()
                process.wait()
        return self

    def log(self, rank):
        self.logs[rank].seek(0)
        return self.logs[rank].read()

    def outcome(self, rank, call):
        """A dictionary with a "result" or an "error"."""
        for line in self.log(rank).splitlines():
            if line.startswith(MARK) and (found := json.loads(line[len(MARK) :]))["call"] == call:
                return found
        raise AssertionError(f"process {rank} did not finish {call}:\n{self.log(rank)[-4000:]}")

    def results(self, *call):
        """Of each process. It fails if one raised."""
        outcomes = [self.outcome(rank, list(call)) for rank in range(len(self.processes))]
        errors = [outcome["error"] for outcome in outcomes if "error" in outcome]
        assert not errors, "\n".join(errors)
        return [outcome["result"] for outcome in outcomes]


def run_job(module, calls, devices, **variables):
    """Each call is a list: a function's name, then its arguments."""
    return Job(module, calls, devices, **variables).wait()


def _serve(address, count, rank, module, calls):
    import jax

    jax.distributed.initialize(
        address,
        count,
        rank,
        local_device_ids=[0],  # Without it, older releases look for a cluster.
        cluster_detection_method="deactivate",
        coordinator_bind_address=address,
    )
    functions = importlib.import_module(module)
    for call in calls:
        try:
            outcome = {"result": getattr(functions, call[0])(*call[1:])}
        except Exception:
            outcome = {"error": traceback.format_exc()}
        print(f"\n{MARK}{json.dumps({'call': call, **outcome})}", flush=True)


if __name__ == "__main__":
    _serve(*json.loads(sys.argv[1]))
