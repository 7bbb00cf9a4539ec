"""What the processes of a job run for test_processes.py. Each function checks its own shards."""

import contextlib
import hashlib
import os
import re
import tempfile

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
from jax import lax
from jax.experimental import io_callback, multihost_utils
from jax.experimental.colocated_python import colocated_cpu_devices
from jax.experimental.custom_partitioning import custom_partitioning
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P
from random_shardings import check_seed, spread  # noqa: F401


def line():
    return Mesh(np.array(jax.devices()), ("x",))


def along(*spec):
    return NamedSharding(line(), P(*spec))


def numbers(*shape, dtype=np.float32, seed=0):
    """Small whole numbers, whose sums are exact."""
    return np.random.default_rng(seed).integers(-4, 5, shape).astype(dtype)


def assert_shards(array, expected, **tolerance):
    assert array.shape == expected.shape and array.dtype == expected.dtype
    for shard in array.addressable_shards:
        ours, theirs = (np.asarray(x).astype(complex) for x in (shard.data, expected[shard.index]))
        np.testing.assert_allclose(ours, theirs, **{"rtol": 0, **tolerance})


def topology():
    assert list(colocated_cpu_devices(jax.devices())) == jax.devices()
    everything = [[device.id, device.process_index] for device in jax.devices()]
    return everything, [device.id for device in jax.local_devices()]


def collectives(dtype_name, columns):
    dtype, count = np.dtype(getattr(ml_dtypes, dtype_name, dtype_name)), jax.device_count()
    x = (numbers(count, count, columns) % 2).astype(dtype)
    total = x.astype(np.float64).sum(0).astype(dtype)
    ring = [(i, (i + 1) % count) for i in range(count)]
    cases = [
        (lambda x: lax.psum(x, "x"), np.stack([total] * count)),
        (lambda x: lax.psum_scatter(x, "x", tiled=True), total[:, None]),
        (lambda x: lax.all_gather(x, "x"), np.stack([x] * count)),
        (lambda x: lax.all_to_all(x, "x", 0, 0, tiled=True), x.swapaxes(0, 1)),
        (lambda x: lax.ppermute(x, "x", ring), np.roll(x, 1, 0)),
        (lambda x: lax.pbroadcast(x, "x", 2), np.stack([x[2]] * count)),
    ]

    def on_each(x):
        return [function(x[0])[None] for function, _ in cases]

    mapped = jax.shard_map(on_each, mesh=line(), in_specs=P("x"), out_specs=P("x"), check_vma=False)
    for result, (_, expected) in zip(jax.jit(mapped)(spread(x, along("x"))), cases, strict=True):
        assert_shards(result, expected)
    return len(cases)


def bits_of_sums():
    """These sums round, so their order shows."""
    x = np.random.default_rng(0).normal(size=(jax.device_count() * 4, 70001)).astype(np.float32)
    psum = jax.shard_map(lambda x: lax.psum(x, "x"), mesh=line(), in_specs=P("x"), out_specs=P())
    sums = jax.jit(lambda x: (psum(x), x.sum(0), x.sum()))(spread(x, along("x")))
    assert_shards(sums[1], x.sum(0), atol=1e-5)
    return [
        sorted({hashlib.sha256(shard.data).hexdigest() for shard in total.addressable_shards})
        for total in sums
    ]


def pmap_and_utilities():
    rank, local = jax.process_index(), jax.local_device_count()
    offset = np.float32(rank)  # A constant may differ where code is written for each device.
    total = jax.pmap(lambda x: lax.psum(x + offset, "i"), "i")(np.ones(local, np.float32))
    multihost_utils.sync_global_devices("here")
    return [
        np.asarray(total).tolist(),
        multihost_utils.process_allgather(np.int32(10 + rank)).tolist(),
        int(multihost_utils.broadcast_one_to_all(np.int32(7 + rank))),
    ]


def put_on_other_process(dtype_name):
    x = numbers(8, 3, dtype=np.dtype(getattr(ml_dtypes, dtype_name, dtype_name)))
    first, second = (
        NamedSharding(Mesh(np.array(jax.local_devices(process)), ("x",)), P("x"))
        for process in (0, 1)
    )
    shards = [
        jax.device_put(x[i], d) for d, i in first.addressable_devices_indices_map(x.shape).items()
    ]
    source = jax.make_array_from_single_device_arrays(x.shape, first, shards, dtype=x.dtype)
    moved = jax.jit(lambda x: x[::-1], out_shardings=second)(jax.device_put(source, second))
    assert_shards(moved, x[::-1])
    return len(moved.addressable_shards)


def callbacks():
    heard = []

    def double(x):
        heard.append(x.tolist())
        return x * 2

    x = np.arange(8, dtype=np.float32)
    result = jax.jit(lambda x: io_callback(double, x, x) + x)(spread(x, along("x")))
    assert_shards(result, 3 * x)
    return heard


def partitioned_by_hand():
    offered, inspected = [], []

    @custom_partitioning
    def product(x, w):
        return x @ w

    def partition(mesh, operands, result):
        offered.extend(list(x.sharding.spec) for x in (*operands, result))

        def local(x, w):
            return lax.psum(x @ w, "x") + x.shape[1]  # Only this adds the width of a tile.

        return mesh, local, along(), (along(None, "x"), along("x"))

    product.def_partition(partition=partition, sharding_rule="i k, k j -> i j")

    def function(x, w):
        doubled = w * 2
        jax.debug.inspect_array_sharding(doubled, callback=lambda s: inspected.append(list(s.spec)))
        return product(x, doubled)

    x, w = numbers(3, 8), numbers(8, 5)
    result = jax.jit(function)(spread(x, along(None, "x")), spread(w, along()))
    assert_shards(result, x @ w * 2 + 8 // jax.device_count())
    return offered, inspected


@contextlib.contextmanager
def _standard_error():
    lines = []
    with tempfile.TemporaryFile("w+") as file:
        saved = os.dup(2)
        os.dup2(file.fileno(), 2)
        try:
            yield lines
        finally:
            os.dup2(saved, 2)
            os.close(saved)
            file.seek(0)
            lines.extend(file)


def _loss(weights, x):
    for up, down in weights:
        x = x + jax.nn.relu(x @ up) @ down
    return (x * x).mean()


def _step(weights, x):
    return jax.tree.map(lambda w, g: w - g / 8, weights, jax.grad(_loss)(weights, x))


def _training(batch, up, down, rows):
    weights = [[numbers(128, 512, seed=i) / 64, numbers(512, 128, seed=i) / 64] for i in range(4)]
    return _step, [weights, numbers(rows, 128)], [[[up, down]] * 4, batch]


def _stencil(x):
    for _ in range(2):
        x = x.at[1:-1, 1:-1].set((x[:-2, 1:-1] + x[2:, 1:-1]) / 2)
    return x


def _convolve(x, kernel):
    return lax.conv(x, kernel, (1, 1), "SAME")


def _pool(x):
    return lax.reduce_window(x, -np.inf, lax.max, (1, 3, 3, 1), (1, 2, 2, 1), "SAME").sum()


def _shared_input_gradient(x, a, b, c):
    return jax.grad(lambda x: ((x @ a) * (x @ b) * (x @ c)).sum())(x)


def _dequantised_product(x, codes, scales):
    return x @ (codes.astype(x.dtype).reshape(256, -1, 32) * scales).reshape(256, -1).T


PROGRAMS = {
    "data": lambda: _training(P("x"), P(), P(), 1024),
    "tensor": lambda: _training(P(), P(None, "x"), P("x"), 64),
    "full": lambda: _training(P("x"), P("x"), P("x"), 4096),
    "shared input": lambda: (
        _shared_input_gradient,
        [numbers(8, 16), *(numbers(16, 64, seed=i) for i in range(3))],
        [P(), *[P(None, "x")] * 3],
    ),
    "stencil": lambda: (_stencil, [numbers(512, 100)], [P("x")]),
    "convolution": lambda: (
        _convolve,
        [numbers(1, 2, 64, 10), numbers(3, 2, 3, 3)],
        [P(None, None, "x"), P()],
    ),
    "embedding": lambda: (
        lambda t, i: t[i],
        [numbers(4096, 16), np.arange(5) * 999],
        [P("x"), P()],
    ),
    "argmax": lambda: (lambda x: x.argmax(1), [numbers(3, 4096)], [P(None, "x")]),
    "packed": lambda: (lambda x: x[::-1], [numbers(64, 64, dtype=ml_dtypes.int4)], [P("x")]),
    "quantised": lambda: (
        _dequantised_product,
        [numbers(4096, 64), numbers(256, 64, dtype=ml_dtypes.int4), numbers(256, 2, 1)],
        [P("x")] * 3,
    ),
    "pooling": lambda: (jax.grad(_pool), [numbers(4, 8, 8, 3)], [P("x")]),
    "top_k": lambda: (lambda x: lax.top_k(x, 2), [numbers(4, 128)], [P("x")]),
    "batches": lambda: (
        lambda x: (jnp.fft.fft(x), jnp.linalg.svd(x)[1], jnp.linalg.inv(x), jnp.sort(x)),
        [numbers(8, 40, 40) + 50 * np.eye(40, dtype=np.float32)],
        [P("x")],
    ),
    "no rule": lambda: (jnp.fft.fft, [numbers(64)], [P("x")]),
}


def traffic(name):
    """The bytes that come here, what is gathered for lack of a rule, and the order of steps."""
    function, inputs, specs = PROGRAMS[name]()
    expected = jax.jit(function)(*inputs)
    arguments = jax.tree.map(lambda x, spec: spread(x, along(*spec)), inputs, specs)
    with _standard_error() as lines:
        lowered = jax.jit(function).lower(*arguments)
        compiled = lowered.compile({"nybble_explain": True})
    for result, whole in zip(*map(jax.tree.leaves, (compiled(*arguments), expected)), strict=True):
        assert_shards(result, np.asarray(whole), rtol=1e-5, atol=1e-5)
    schedule = compiled.as_text().partition("schedule (")[2]
    return {
        "bytes": sum(map(int, re.findall(r"receives (\d+) bytes", "".join(lines)))),
        "gathered": [text for text in lines if "has no rule" in text],
        "order": re.findall(r"= (?:collective )?(send|receive|matmul)", schedule),
    }
