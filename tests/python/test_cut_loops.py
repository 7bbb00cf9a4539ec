"""A loop over independent members runs a piece of them at a time."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax


def run(function, *arguments, is_cut=True, **options):
    compiled = jax.jit(function, **options).lower(*arguments).compile()
    assert ("pieces" in compiled.as_text()) == is_cut
    return compiled(*arguments)


def numbers(*shape):
    return np.random.default_rng(0).integers(0, 1 << 32, shape, np.uint32)


def stir(x):
    return x * x + (x >> 7) + 1


def repeated(step, x, times):
    for _ in range(times):
        x = step(x)
    return x


@pytest.mark.parametrize("shape", [(4096,), (4099,), (1003, 3), (3, 1003), (5, 300, 2)])
def test_members_along_any_axis_in_pieces_of_any_size(shape):
    x = numbers(*shape)
    result = run(lambda x: lax.fori_loop(0, 2000, lambda _, x: stir(x), x), x)
    np.testing.assert_array_equal(result, repeated(stir, x, 2000))


@pytest.mark.parametrize("members", [4096, 4099])
def test_a_donated_array_that_the_loop_also_reads(members):
    x = numbers(members)
    function = lambda x: lax.fori_loop(0, 2000, lambda _, y: stir(y) ^ x, x)  # noqa: E731
    result = run(function, jnp.asarray(x), donate_argnums=0)
    np.testing.assert_array_equal(result, repeated(lambda y: stir(y) ^ x, x, 2000))


def test_a_loop_that_waits_for_its_own_results_stays_whole():
    x = numbers(64)
    function = lambda x: lax.fori_loop(0, 5000, lambda _, x: repeated(lambda x: x * x + 1, x, 9), x)  # noqa: E731
    result = run(function, x, is_cut=False)
    np.testing.assert_array_equal(result, repeated(lambda x: x * x + 1, x, 45_000))


@pytest.mark.parametrize(
    ("shape", "step"),
    [
        ((512, 512), lambda xp, u: stir(u) + xp.roll(u, 1, 0) * xp.roll(u, -1, 0)),
        ((300, 100), lambda xp, u: xp.sort(stir(u), 1)),
        ((40, 640), lambda xp, u: xp.cumsum(stir(u), 0, np.uint32)),
    ],
    ids=["columns", "sorted rows", "running totals"],
)
def test_members_that_take_a_lane_each_fill_a_vector(shape, step):
    x = numbers(*shape)
    function = jax.jit(lambda x: lax.fori_loop(0, 300, lambda _, u: step(jnp, u), x))
    compiled = function.lower(x).compile()
    assert int(re.search(r"pieces (\d+) of", compiled.as_text())[1]) >= 16
    np.testing.assert_array_equal(compiled(x), repeated(lambda u: step(np, u), x, 300))


def test_a_scan_keeps_each_step_of_each_member():
    def member(start, inputs, table):
        def step(x, term):
            x = repeated(stir, x + term, 80) + table[x % 16]
            return x, x

        return lax.scan(step, start, inputs)[1]

    starts, inputs, table = numbers(517), numbers(517, 1500), numbers(16)
    result = run(jax.vmap(member, (0, 0, None)), starts, inputs, table)
    x = starts
    for step in range(1500):
        x = repeated(stir, x + inputs[:, step], 80) + table[x % 16]
        np.testing.assert_array_equal(np.asarray(result)[:, step], x)


def test_members_of_a_while_loop_end_at_different_steps():
    def steps_to_one(n):
        def step(state):
            return jnp.where(state[0] % 2 == 0, state[0] // 2, 3 * state[0] + 1), state[1] + 1

        return lax.while_loop(lambda state: state[0] > 1, step, (n, 0))[1]

    starts = np.arange(1, 20_001, dtype=np.uint32)
    n, expected = starts, np.zeros(len(starts), int)
    while (n > 1).any():
        n, expected = (
            np.where(n == 1, n, np.where(n % 2 == 0, n // 2, 3 * n + 1)),
            expected + (n > 1),
        )
    np.testing.assert_array_equal(run(jax.vmap(steps_to_one), starts), expected)


def test_members_that_share_a_matrix():
    x, w = numbers(2048, 8), numbers(8, 8)
    result = run(lambda x, w: lax.fori_loop(0, 300, lambda _, x: stir(x @ w), x), x, w)
    np.testing.assert_array_equal(result, repeated(lambda x: stir(x @ w), x, 300))


@pytest.mark.parametrize(
    "mix",
    [
        lambda xp, x: xp.roll(x, 1),
        lambda xp, x: x[::-1],
        lambda xp, x: x.max(),
        lambda xp, x: x[7],
        lambda xp, x: x[x % 4096],
        lambda xp, x: x.cumsum(dtype=np.uint32),
        lambda xp, x: x.reshape(64, 64).T.ravel(),
    ],
)
def test_members_that_read_each_other_stay_together(mix):
    x = numbers(4096)
    function = lambda x: lax.fori_loop(0, 1000, lambda _, x: stir(x) + mix(jnp, x), x)  # noqa: E731
    expected = repeated(lambda x: stir(x) + mix(np, x), x, 1000)
    np.testing.assert_array_equal(run(function, x, is_cut=False), expected)


def test_a_loop_that_ends_when_any_member_is_done_stays_whole():
    def function(x):
        return lax.while_loop(lambda x: (x > 5000).all(), lambda x: repeated(stir, x, 8), x)

    expected = x = numbers(1 << 16) | 1 << 20
    while (expected > 5000).all():
        expected = repeated(stir, expected, 8)
    np.testing.assert_array_equal(run(function, x, is_cut=False), expected)


ENDLESS = """
import os, signal, threading, jax, jax.numpy as jnp
from jax import lax

signal.signal(signal.SIGINT, signal.default_int_handler)
signal.alarm(100)
x = jnp.ones(1 << 16).at[: 1 << 15].set(3)
member = lambda x: lax.while_loop(lambda x: x < 2, jnp.cos, x)
program = jax.jit(jax.vmap(member)).lower(x).compile()
assert "pieces" in program.as_text()
try:
    threading.Timer(0.5, os.kill, [os.getpid(), signal.SIGINT]).start()
    jax.block_until_ready(program(x))
except KeyboardInterrupt:
    print(program(x + 2).min())
"""


def test_ctrl_c_ends_endless_pieces(run_python):
    result = run_python(ENDLESS, NYBBLE_THREADS=2)
    assert (result.returncode, result.stdout) == (0, "3.0\n"), result.stderr
