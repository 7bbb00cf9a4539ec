"""Whole programs whose shape, rather than any one op, is what could go wrong."""

import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

RNG = np.random.default_rng(0)


def normal(*shape):
    return RNG.standard_normal(shape, np.float32)


def softmax(x):
    e = np.exp(x - x.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True)


def attention(q, k, v):
    return jax.nn.softmax(q @ k.mT) @ v


def recurrence(a):
    def step(i, table):
        return table.at[i].set(table[i - 1] * 0.5 + a[i])

    return lax.fori_loop(1, len(a), step, jnp.zeros_like(a)).sum()


@pytest.mark.parametrize("shape", [(10007, 10), (7, 333, 520), (3, 70001)])
def test_tiled_softmax(shape):
    x = normal(*shape)
    np.testing.assert_allclose(jax.jit(jax.nn.softmax)(x), softmax(x.astype(float)), rtol=2e-6)


def test_a_tiled_chain_writes_over_a_donated_argument():
    x = normal(1024, 1000)
    donated = jnp.asarray(x) + 0
    address = donated.unsafe_buffer_pointer()
    result = jax.jit(jax.nn.softmax, donate_argnums=0)(donated)
    assert result.unsafe_buffer_pointer() == address
    np.testing.assert_allclose(result, softmax(x.astype(float)), rtol=2e-6)


@pytest.mark.parametrize(
    "finish",
    [
        lambda x, centred: centred + x,
        lambda x, centred: centred + x[::-1],
        lambda x, centred: centred + x[:, ::-1],
        lambda x, centred: centred + x.T,
        lambda x, centred: centred + x[7],
        lambda x, centred: (centred, (x * centred.sum(1, keepdims=True)).min(1)),
        lambda x, centred: (centred, x - centred.sum(1, keepdims=True)),
    ],
)
def test_a_tiled_chain_keeps_what_it_still_reads(finish):
    def chain(x):
        return finish(x, x - x.max(1, keepdims=True))

    x = RNG.integers(0, 99, (768, 768), np.int32)
    results = jax.jit(chain, donate_argnums=0)(jnp.asarray(x) + 0)
    jax.tree.map(np.testing.assert_array_equal, results, chain(x))


def test_attention_holds_one_head_at_a_time():
    q, k, v = (normal(4, 16, 192, 8) for _ in range(3))
    compiled = jax.jit(attention, compiler_options={"nybble_threads": 2}).lower(q, k, v).compile()
    expected = softmax(q.astype(float) @ k.mT) @ v
    np.testing.assert_allclose(compiled(q, k, v), expected, atol=2e-5)
    assert compiled.memory_analysis().temp_size_in_bytes < 64 * 192 * 192 * 4 / 8


def test_the_gradient_of_a_loop_touches_only_what_it_updates():
    a = normal(50_000)
    compiled = jax.jit(jax.grad(recurrence)).lower(a).compile()
    expected = 2 - 0.5 ** np.arange(len(a))[::-1]
    expected[0] = 0
    np.testing.assert_allclose(compiled(a), expected, rtol=1e-6)
    # A loop's body counts once, so one pass over the array in each step would show here.
    assert compiled.cost_analysis()["flops"] < len(a) / 10


def test_checkpointing_saves_memory():
    def block(x, w):
        for _ in range(6):
            x = jnp.tanh(x @ w)
        return x

    def gradient(block):
        def loss(w, x):
            for _ in range(6):
                x = block(x, w)
            return x.sum()

        return jax.jit(jax.grad(loss)).lower(w, x).compile()

    w, x = normal(64, 64) / 8, normal(512, 64)
    plain, saving = gradient(block), gradient(jax.checkpoint(block))
    np.testing.assert_allclose(saving(w, x), plain(w, x), rtol=1e-5, atol=1e-5)
    temporaries = [compiled.memory_analysis().temp_size_in_bytes for compiled in (plain, saving)]
    assert temporaries[1] < temporaries[0] / 2


def test_a_stencil_reads_the_old_array():
    def diffuse(_, u):
        return u.at[1:-1].add(u[2:] - 2 * u[1:-1] + u[:-2]).at[:300].set(u[100:400] + 1)

    u = RNG.integers(0, 9, 1000, np.int32)
    result = jax.jit(lambda u: lax.fori_loop(0, 5, diffuse, u))(u)
    for _ in range(5):
        old, u = u, u.copy()
        u[1:-1] += old[2:] - 2 * old[1:-1] + old[:-2]
        u[:300] = old[100:400] + 1
    np.testing.assert_array_equal(result, u)


def test_a_long_chain_of_irregular_views():
    def shuffle(x):
        for i in range(300):
            x = x.reshape((2, 3, 5, 7)[i % 4], -1).T
        return x

    x = np.arange(210, dtype=np.int32)
    np.testing.assert_array_equal(jax.jit(shuffle)(x), shuffle(x))


def test_an_endless_loop_inside_one_that_never_runs():
    def program(count, x):
        def body(_, total):
            return total + lax.while_loop(lambda y: y > 0, lambda y: y * 1.0 + 1, x)

        return lax.fori_loop(0, count, body, 7.0)

    assert jax.jit(program)(0, 1.0) == 7


@pytest.mark.parametrize("size", [3, 8, 12, 16, 17])
def test_a_loop_with_a_long_body_over_a_tiny_array(size):
    """Such arrays pass from kernel to kernel in registers."""

    def step(xp, x):
        for _ in range(8):
            x = xp.sin(x)
        return x - x.sum() / 32

    x = expected = np.arange(size, dtype=np.float32)
    for _ in range(3):
        expected = step(np, expected)
    np.testing.assert_allclose(
        lax.fori_loop(0, 3, lambda _, x: step(jnp, x), x), expected, atol=1e-6
    )


def test_a_loop_that_changes_tier_midway_keeps_its_bits():
    def orbit(count, x):
        return lax.fori_loop(0, count, lambda _, x: jnp.sin(3 * x) + 0.1 * x.sum(), x)

    x = normal(5)
    results = [
        jax.jit(orbit, compiler_options={"nybble_tier": tier})(100_000, x)
        for tier in ("interpreter", "auto", "quick", "native")
    ]
    assert len({np.asarray(result).tobytes() for result in results}) == 1


def test_the_profile_and_the_dump(run_python, tmp_path):
    name = 'a "quoted"\nname'
    run_python(
        f"import jax; jax.jit(jax.named_call(jax.numpy.tanh, name={name!r}))(jax.numpy.ones(9))",
        JAX_PLATFORMS="nybble",
        NYBBLE_PROFILE=str(tmp_path / "profile"),
        NYBBLE_DUMP=str(tmp_path / "dump"),
    )
    events = json.loads((tmp_path / "profile/trace.json").read_text())
    [tanh] = [event for event in events if event["name"] == "kernel tanh f32[9]"]
    assert tanh["ph"] == "X" and name in tanh["args"]["source"]
    rows = (tmp_path / "profile/profile.txt").read_text().splitlines()
    assert [row.split()[1] for row in rows if "kernel tanh" in row] == ["1"]
    assert any("kernel tanh" in file.read_text() for file in tmp_path.glob("dump/*schedule.txt"))
