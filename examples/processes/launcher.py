"""Starts the processes of a job on this machine, and joins a job however it was started."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Sequence

import jax

_PLACE = "EXAMPLE_JOB_PLACE"
# Set by srun and by Open MPI's mpirun, whose jobs JAX finds by itself.
_CLUSTER_VARIABLES = ("SLURM_STEP_NODELIST", "OMPI_COMM_WORLD_RANK")


def join_local_job() -> bool:
    """False if `run_job` did not start this process."""
    if _PLACE not in os.environ:
        return False
    address, count, index = os.environ[_PLACE].split()
    jax.distributed.initialize(
        address,
        int(count),
        int(index),
        local_device_ids=[0],  # Only GPUs heed it. Without it, older releases look for a cluster.
        cluster_detection_method="deactivate",
        coordinator_bind_address=address,
    )
    return True


def join_cluster_job() -> bool:
    """False if neither srun nor mpirun started this process."""
    if not any(name in os.environ for name in _CLUSTER_VARIABLES):
        return False
    jax.distributed.initialize()
    return True


def _free_address() -> str:
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        return f"127.0.0.1:{free.getsockname()[1]}"


def _first_failure(processes: Sequence[subprocess.Popen[bytes]]) -> int:
    while True:
        statuses = [process.poll() for process in processes]
        if any(statuses) or None not in statuses:
            return next(filter(None, statuses), 0)
        time.sleep(0.1)


def run_job(arguments: Sequence[str], count: int, cores_each: int = 0, **variables: str) -> int:
    """Runs Python on loopback, and gives the exit status of the first process to fail, or 0.

    By default the processes divide the cores between them. Keywords set variables.
    """
    address, cores = _free_address(), sorted(os.sched_getaffinity(0))
    share = cores_each or max(1, len(cores) // count)
    processes = []
    try:
        for index in range(count):
            # A child inherits the mask, and starts a thread for each core in it.
            os.sched_setaffinity(0, {cores[(index * share + i) % len(cores)] for i in range(share)})
            environment = os.environ | variables | {_PLACE: f"{address} {count} {index}"}
            processes.append(subprocess.Popen([sys.executable, *arguments], env=environment))
        os.sched_setaffinity(0, cores)
        return _first_failure(processes)
    finally:
        for process in processes:
            process.kill()
            process.wait()
