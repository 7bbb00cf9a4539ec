"""What two processes run when one of them goes wrong. Each function gives the error that it met."""

import os
import signal

import jax
import numpy as np
from jax import lax
from jax.experimental import io_callback
from jax.sharding import PartitionSpec as P
from process_cases import along, line
from random_shardings import spread


def _error_of(function):
    x = spread(np.ones(8, np.float32), along("x"))
    try:
        np.asarray(jax.jit(function, out_shardings=along())(x))
    except Exception as error:
        return str(error)
    return None


def sum_of_ones():
    return float(jax.jit(lambda x: x.sum())(spread(np.ones(8, np.float32), along("x"))))


def different_ops():
    return _error_of(lambda x: x.max() if jax.process_index() else x.sum())


def different_constants():
    return _error_of(lambda x: (x * (2 + jax.process_index())).sum())


def failing_callback():
    def fail(x):
        raise ValueError("no luck")

    return _error_of(lambda x: io_callback(fail, jax.ShapeDtypeStruct((8,), x.dtype), x).sum())


def killed_between_sums():
    def die_at_third(step):
        if step == 3 and jax.process_index() == 1:
            os.kill(os.getpid(), signal.SIGKILL)

    def step(i, x):
        io_callback(die_at_third, None, i)
        return x + lax.psum(x, "x")

    def loop(x):
        return lax.fori_loop(0, 6, step, x)

    return _error_of(jax.shard_map(loop, mesh=line(), in_specs=P("x"), out_specs=P("x")))


def sum_with_the_dead():
    return _error_of(lambda x: x.sum())


def leave():
    """JAX's own shutdown would wait for the process that is gone."""
    os._exit(0)
