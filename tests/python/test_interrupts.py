"""Ctrl-C ends a program that would never end, and the process goes on."""

import signal
import textwrap

import jax
import numpy as np
import pytest
from jax import lax

PRELUDE = """
import logging, os, signal, threading, time, jax, jax.numpy as jnp, numpy as np
from jax import lax, P

signal.signal(signal.SIGINT, signal.default_int_handler)
signal.alarm(100)
x = jnp.ones(8)

def press_ctrl_c(work_seconds=0.2):
    def press(end):
        while time.process_time() < end:
            time.sleep(0.01)
        os.kill(os.getpid(), signal.SIGINT)
    threading.Thread(target=press, args=[time.process_time() + work_seconds]).start()

def endless(x, step=jnp.cos):
    return lax.while_loop(lambda x: x.sum() > -1, step, x)

def ages(x):  # Known to be long, so it runs in the background.
    age = lambda _, x: lax.fori_loop(0, 2**30, lambda _, x: jnp.cos(x), x)
    return lax.fori_loop(0, 2**30, age, x)

def compiled(function, **options):
    return jax.jit(function, compiler_options=options or None).lower(x).compile()

def interrupt(work):
    try:
        press_ctrl_c()
        work()
    except KeyboardInterrupt:
        assert after_the_background(x)[0] == 2
        print("interrupted")

# A program with effects waits for all that are still running.
after_the_background = compiled(lambda x: (jax.debug.callback(lambda: None), x + 1)[1])
"""


@pytest.fixture
def interruptions(run_python):
    def run(code, **variables):
        result = run_python(PRELUDE + textwrap.dedent(code), **variables)
        assert (result.returncode, result.stderr) == (0, "")
        return result.stdout.count("interrupted")

    return run


@pytest.mark.parametrize("tier", ["interpreter", "native"])
def test_loops_that_are_not_interrupted_lose_no_step(tier):
    def count(outer, inner):
        def add_all(_, total):
            return lax.fori_loop(0, inner, lambda i, total: total + i % 3, total)

        return lax.fori_loop(0, outer, add_all, np.int32(0))

    counted = jax.jit(count, compiler_options={"nybble_tier": tier})
    assert counted(2, 1_500_000) == counted(1_000_000, 3) == 3_000_000


def test_every_kind_of_loop_ends(interruptions):
    code = """
        for program in (
            compiled(endless),
            compiled(endless, nybble_tier="interpreter"),
            compiled(endless, nybble_optimize=False),
            compiled(lambda x: endless(x, jnp.flip)),
            compiled(lambda x: endless(x, lambda x: jnp.sort(jnp.tile(x, 500))[::500])),
            compiled(lambda x: endless(x, lambda x: endless(x / 2, endless))),
            compiled(lambda x: endless(x, endless), nybble_tier="interpreter"),
            compiled(lambda x: lax.fori_loop(0, 3, lambda _, x: endless(x), x)),
            compiled(lambda x: endless(x, lambda x: lax.cond(x[0] > 0, endless, jnp.sin, x))),
        ):
            interrupt(lambda: program(x).block_until_ready())
    """
    assert interruptions(code) == 9


def test_a_program_in_the_background_ends_from_any_wait(interruptions):
    code = """
        program = compiled(ages)
        packed = compiled(lambda x: ages(x).astype(jnp.int4))
        printing = compiled(lambda x: jax.debug.print("interrupted too late", ordered=True))
        x[0], x + x
        interrupt(lambda: program(x).block_until_ready())
        interrupt(lambda: jax.block_until_ready([program(x), x]))
        interrupt(lambda: np.asarray(program(x)))
        interrupt(lambda: float(program(x)[0]))
        interrupt(lambda: packed(x).tolist())
        interrupt(lambda: [x + y for y in [program(x)] * 40])
        interrupt(lambda: (program(x), printing(x)))
    """
    assert interruptions(code) == 7


def test_all_devices_stop(interruptions):
    code = """
        mesh = jax.make_mesh((4,), ("i",), (jax.sharding.AxisType.Auto,))
        def only_on(device):
            return lambda x: lax.cond(lax.axis_index("i") == device, endless, jnp.sin, x)
        for body in (
            endless,
            lambda x: endless(x, lambda x: lax.pmean(x, "i")),
            lambda x: lax.psum(only_on(0)(x), "i"),
            lambda x: lax.psum(only_on(3)(x), "i"),
            only_on(2),
            lambda x: (jax.debug.callback(lambda: None), endless(x))[1],
        ):
            program = compiled(
                jax.shard_map(body, mesh=mesh, in_specs=P("i"), out_specs=P("i"), check_vma=False)
            )
            interrupt(lambda: program(np.ones(8, np.float32)).block_until_ready())
    """
    assert interruptions(code, NYBBLE_DEVICES="4") == 6


def test_ordered_effects_go_on_afterwards(interruptions):
    code = """
        def note():
            jax.debug.callback(lambda: None, ordered=True)
        program = compiled(lambda x: (note(), endless(x))[1])
        interrupt(lambda: program(x))
        jax.jit(note)()
        jax.effects_barrier()
    """
    assert interruptions(code) == 1


def test_an_interrupt_within_a_callback_reaches_the_program(interruptions):
    code = """
        def step(x):
            jax.debug.callback(lambda: signal.raise_signal(signal.SIGINT))
            return jnp.cos(x)
        logging.disable()  # JAX logs whatever a callback raises.
        try:
            compiled(lambda x: endless(x, step))(x)
        except KeyboardInterrupt:
            print("interrupted")
    """
    assert interruptions(code) == 1


def test_a_handler_that_does_not_raise_lets_the_program_go_on(interruptions):
    code = """
        seen = []
        def handler(*_):
            seen.append(int(jnp.arange(5).sum()))
            if len(seen) == 3:
                raise LookupError(seen)
            press_ctrl_c(0.01)
        signal.signal(signal.SIGINT, handler)
        program = compiled(lambda x: endless(x, endless))
        try:
            press_ctrl_c()
            program(x)
        except LookupError as error:
            assert error.args == ([10, 10, 10],)
            print("interrupted")
    """
    assert interruptions(code) == 1


def test_the_process_exits_while_a_program_runs(run_python):
    code = "y = compiled(ages)(x); press_ctrl_c(); threading.Event().wait()"
    assert run_python(PRELUDE + code).returncode == -signal.SIGINT
