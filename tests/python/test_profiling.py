"""What jax.profiler.trace and NYBBLE_PROFILE show."""

import gzip
import inspect
import json
import re

import flax.linen as nn
import jax
import jax.numpy as jnp
import pytest


def traced_events(folder, function, *arguments):
    """Those with a source, as Perfetto reads them. A task has one on each thread that got to it."""
    jax.block_until_ready(function(*arguments))
    with jax.profiler.trace(folder, create_perfetto_trace=True):
        jax.block_until_ready(function(*arguments))
    (path,) = folder.rglob("perfetto_trace.json.gz")
    events = json.loads(gzip.decompress(path.read_bytes()))["traceEvents"]
    return [event for event in events if "source" in event.get("args", {})]


def counts(events, name):
    return {int(event["args"][name]) for event in events}


def test_a_trace_credits_a_librarys_op_to_the_users_line(tmp_path):
    layer, x = nn.Dense(96, use_bias=False), jnp.ones((64, 128))
    line = inspect.currentframe().f_lineno + 1
    function = jax.jit(lambda weights, x: jnp.cumsum(layer.apply(weights, x).ravel()))
    events = traced_events(tmp_path, function, layer.init(jax.random.key(0), x), x)
    assert {
        event["args"]["source"].split(":")[:2] == [__file__, str(line)] for event in events
    } == {True}
    product = next(event for event in events if event["name"].startswith("matmul"))
    assert int(product["args"]["operations"]) == 2 * 64 * 128 * 96
    assert int(product["args"]["bytes"]) == 4 * (64 * 128 + 128 * 96 + 64 * 96)


def test_a_trace_counts_only_what_a_slice_reads(tmp_path):
    events = traced_events(tmp_path, jax.jit(lambda x: (x * x)[:, ::8]), jnp.ones((16, 64)))
    assert counts(events, "operations") == {128}
    assert counts(events, "bytes") == {4 * 3 * 128}


def test_a_product_counts_only_its_own_matrix_of_a_stack(tmp_path):
    function = jax.jit(lambda x, stack: x @ stack[3])
    events = traced_events(tmp_path, function, jnp.ones((64, 128)), jnp.ones((5, 128, 96)))
    assert counts(events, "bytes") == {4 * (64 * 128 + 128 * 96 + 64 * 96)}
    assert len({event["tid"] for event in events}) == len(events)


def test_each_device_is_on_a_thread_of_its_own(tmp_path):
    function = jax.pmap(lambda x: jax.lax.psum(jnp.tanh(x), "i"), "i")
    events = traced_events(tmp_path, function, jnp.ones((4, 100)))
    assert len({event["tid"] for event in events if "tanh" in event["name"]}) == 4


@pytest.fixture
def rows(run_python, tmp_path):
    code = """
        import jax, jax.numpy as jnp
        def function(x, w):
            y = jax.nn.softmax(jnp.tanh(x @ w) @ w)
            return y, jax.lax.fori_loop(0, 999, lambda i, z: jnp.sin(jnp.cumsum(z)), x[0, :16])
        jax.jit(function)(jnp.ones((2048, 256)), jnp.ones((256, 256)))[0].block_until_ready()
    """
    assert run_python(code, NYBBLE_PROFILE=tmp_path).returncode == 0
    lines = (tmp_path / "profile.txt").read_text().splitlines()[1:]
    return [(line.split()[:5], *re.findall(r'"(.*?)"', line)) for line in lines]


def test_the_table_looks_inside_chains_and_loops(rows):
    products = [numbers for numbers, name, _ in rows if re.fullmatch("matmul.* in a chain", name)]
    for total, calls, _, rate, _ in products:
        flops = 2 * 2048 * 256 * 256 * int(calls)
        assert float(rate) == pytest.approx(flops / float(total) / 1e6, rel=0.01, abs=0.06)
    assert sum(int(calls) for _, calls, *_ in products) == 2
    inside = [(name, source) for _, name, source in rows if name.endswith("in a joined kernel")]
    assert any("cumulate" in name and source.startswith("<string>:5:") for name, source in inside)
