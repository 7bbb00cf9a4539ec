"""Programs go on, with the same bits, while their kernels are compiled."""

import pytest

PROGRAM = """
    import os, time, jax, jax.numpy as jnp, numpy as np

    @jax.jit
    def layers(x):
        for i in range(30):
            x = jnp.tanh(x * (1 + i / 64)) - x.mean(axis=i % 2, keepdims=True)
        return x

    def machine_code():
        with open("/proc/self/maps") as maps:
            rows = [line.split() for line in maps]
        spans = [row[0].split("-") for row in rows if row[1] == "r-xp" and len(row) == 5]
        return sum(int(end, 16) - int(start, 16) for start, end in spans)

    x = np.linspace(-1, 1, 24 * 40, dtype=np.float32).reshape(24, 40)
    first = np.asarray(layers(x))
"""


def test_kernels_change_tier_under_a_busy_caller_on_one_core(run_python):
    result = run_python(
        """
    import os
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})"""
        + PROGRAM
        + """
    before = machine_code()
    while machine_code() < before + 20 * 4096:
        assert np.array_equal(layers(x), first)
    print(np.array_equal(layers(x), first))
    """
    )
    assert (result.stdout, result.returncode) == ("True\n", 0), result.stderr


@pytest.mark.parametrize("pause", [0, 0.02])
def test_a_process_may_exit_while_it_compiles(run_python, pause):
    result = run_python(
        PROGRAM
        + f"""
    import ctypes
    layers(x).block_until_ready()
    time.sleep({pause})
    ctypes.CDLL(None).exit(7)
    """
    )
    assert result.returncode == 7, result.stderr
