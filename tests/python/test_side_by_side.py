"""Independent loops of one program run on several threads."""

SHORT_BESIDE_ENDLESS = """
import os, signal, threading, jax, jax.numpy as jnp
from jax import lax

signal.signal(signal.SIGINT, signal.default_int_handler)
signal.alarm(100)

def loops(x, y):
    short = lax.while_loop(lambda x: x[0] < 1e6, lambda x: x + 1, x)
    return short, lax.while_loop(lambda y: y.sum() > -1, jnp.cos, y)

x = jnp.ones(8)
program = jax.jit(loops).lower(x, x).compile()
assert "beside the next" in program.as_text()
try:
    threading.Timer(0.5, os.kill, [os.getpid(), signal.SIGINT]).start()
    jax.block_until_ready(program(x, x))
except KeyboardInterrupt:
    print("interrupted")
"""


def test_ctrl_c_ends_a_loop_that_a_worker_runs(run_python):
    result = run_python(SHORT_BESIDE_ENDLESS, NYBBLE_THREADS=2)
    assert (result.returncode, result.stdout) == (0, "interrupted\n"), result.stderr
