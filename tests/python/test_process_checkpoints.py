"""What one process stores, others can use: Orbax's checkpoints, and compiled programs."""

import pickle
from pathlib import Path

import jax
import ml_dtypes
import numpy as np
import pytest
from jax.experimental import multihost_utils, serialize_executable
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P
from processes import run_job

VALUES = np.arange(64).reshape(8, 8)
ARRAYS = {
    "rows": VALUES.astype(np.float32),
    "columns": VALUES.astype(ml_dtypes.bfloat16),
    "packed": (VALUES % 15 - 7).astype(ml_dtypes.int4),
    "whole": VALUES.astype(np.int32),
}
SAVED = {"rows": P("x"), "columns": P(None, "x"), "packed": P("x"), "whole": P()}
RESTORED = {"rows": P(None, "x"), "columns": P(), "packed": P(None, "x"), "whole": P("x")}


def along(spec):
    return NamedSharding(Mesh(np.array(jax.devices()), ("x",)), spec)


def spread(array, spec):
    return jax.make_array_from_callback(array.shape, along(spec), array.__getitem__)


def save(folder):
    import orbax.checkpoint as ocp

    with ocp.StandardCheckpointer() as checkpointer:
        checkpointer.save(Path(folder, "saved"), jax.tree.map(spread, ARRAYS, SAVED))


def restore(folder):
    """The values of this process's shard of each array."""
    import orbax.checkpoint as ocp

    wanted = {
        name: jax.ShapeDtypeStruct(array.shape, array.dtype, sharding=along(RESTORED[name]))
        for name, array in ARRAYS.items()
    }
    with ocp.StandardCheckpointer() as checkpointer:
        arrays = checkpointer.restore(Path(folder, "saved"), wanted)
    assert {name: x.dtype for name, x in arrays.items()} == {n: x.dtype for n, x in ARRAYS.items()}
    return {name: np.int32(x.addressable_data(0)).tolist() for name, x in arrays.items()}


def compile_square():
    """Each process gathers the other's rows, and computes its own."""
    square = jax.jit(lambda x: x @ x, out_shardings=along(P("x")))
    return square.lower(spread(ARRAYS["rows"], P("x"))).compile()


def own_rows(square):
    return square(spread(ARRAYS["rows"], P("x"))).addressable_data(0).tolist()


def use_the_cache():
    """Only the first process writes to it."""
    own_rows(compile_square())
    multihost_utils.sync_global_devices("written")
    jax.clear_caches()
    events = []
    jax.monitoring.register_event_listener(lambda event, **_: events.append(event))
    square = compile_square()
    return events.count("/jax/compilation_cache/cache_hits"), own_rows(square)


def swap_executables(folder):
    own, other = (Path(folder, str(i)) for i in (jax.process_index(), 1 - jax.process_index()))
    own.write_bytes(pickle.dumps(serialize_executable.serialize(compile_square())))
    multihost_utils.sync_global_devices("serialised")
    return own_rows(serialize_executable.deserialize_and_load(*pickle.loads(other.read_bytes())))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return str(tmp_path_factory.mktemp("stored"))


@pytest.fixture(scope="module")
def pair(folder):
    return run_job(
        __name__,
        [["save", folder], ["use_the_cache"], ["swap_executables", folder]],
        devices=[1, 1],
        JAX_COMPILATION_CACHE_DIR=Path(folder, "cache"),
        JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS=0,
    )


def test_four_processes_restore_what_two_saved(pair, folder):
    pair.results("save", folder)
    shards = run_job(__name__, [["restore", folder]], devices=[1] * 4).results("restore", folder)
    for rank, found in enumerate(shards):
        own = slice(2 * rank, 2 * rank + 2)
        assert found == {
            "rows": VALUES[:, own].tolist(),
            "columns": VALUES.tolist(),
            "packed": (VALUES % 15 - 7)[:, own].tolist(),
            "whole": VALUES[own].tolist(),
        }


def test_every_process_runs_its_own_part_of_a_cached_program(pair):
    halves = [[1, half.tolist()] for half in np.split(VALUES @ VALUES, 2)]
    assert pair.results("use_the_cache") == halves


def test_a_process_runs_its_own_part_of_what_another_serialised(pair, folder):
    halves = [half.tolist() for half in np.split(VALUES @ VALUES, 2)]
    assert pair.results("swap_executables", folder) == halves
