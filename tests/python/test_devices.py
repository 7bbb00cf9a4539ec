"""Collectives and sharded programs on eight devices, more than most test machines have cores."""

import functools

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
from jax import lax
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

X = np.arange(8 * 16, dtype=np.float32).reshape(8, 16)


@pytest.fixture(params=["shardy", "older annotations"])
def mesh(request):
    before = jax.config.jax_use_shardy_partitioner
    jax.config.update("jax_use_shardy_partitioner", request.param == "shardy")
    devices = np.array(jax.devices())[[3, 0, 1, 2, 7, 6, 5, 4]]
    yield Mesh(devices.reshape(4, 2), ("a", "b"))
    jax.config.update("jax_use_shardy_partitioner", before)


def per_device(mesh, function, in_specs, out_specs, **options):
    return jax.jit(
        jax.shard_map(
            function, mesh=mesh, in_specs=in_specs, out_specs=out_specs, check_vma=False, **options
        )
    )


def assert_sharded(array, expected, mesh, spec):
    assert array.sharding.is_equivalent_to(NamedSharding(mesh, spec), array.ndim)
    for shard in array.addressable_shards:
        np.testing.assert_array_equal(shard.data, expected[shard.index])


@pytest.mark.parametrize(
    ("function", "spec", "expected"),
    [
        (lambda x: lax.psum(x, "a"), P(None, "b"), X.reshape(4, 2, 16).sum(0)),
        (lambda x: lax.pmax(x, ("a", "b")), P(), X[6:, 8:]),
        (lambda x: lax.all_gather(x, "b", axis=1, tiled=True), P("a"), X),
        (
            lambda x: lax.psum_scatter(x, "b", scatter_dimension=1, tiled=True),
            P("a", "b"),
            X[:, :8] + X[:, 8:],
        ),
        (lambda x: lax.all_to_all(x, "a", 1, 0, tiled=True), P(None, ("b", "a")), X),
        (
            lambda x: lax.ppermute(x, "a", [(0, 1), (1, 2), (2, 3)]),
            P("a", "b"),
            np.pad(X[:6], [(2, 0), (0, 0)]),
        ),
        (lambda x: x * 0 + lax.axis_index("a"), P("a", "b"), X // 32),
    ],
    ids=["psum", "pmax", "all_gather", "psum_scatter", "all_to_all", "ppermute", "axis_index"],
)
def test_collective(mesh, function, spec, expected):
    assert_sharded(per_device(mesh, function, P("a", "b"), spec)(X), expected, mesh, spec)


@pytest.mark.parametrize("dtype", [np.int32, np.complex64, ml_dtypes.bfloat16])
def test_large_sum(mesh, dtype):
    x = (np.arange(4 << 16).reshape(4, -1) % 7).astype(dtype)
    total = per_device(mesh, lambda x: lax.psum(x, "a"), P("a"), P())(x)
    np.testing.assert_array_equal(total, x.sum(0, keepdims=True))


def test_ragged_all_to_all(mesh):
    rng = np.random.default_rng(0)
    x = rng.integers(1, 100, (4, 6, 3))
    # By sender, and then by run: two for each receiver.
    starts, lengths = rng.integers(0, 5, (4, 8)), rng.integers(0, 3, (4, 8))
    landings = 4 * np.arange(4)[:, None] + np.tile([2, 0], 4)
    expected = np.full((4, 17, 3), -1)
    for (sender, run), length in np.ndenumerate(lengths):
        rows = x[sender, starts[sender, run] :][:length]
        expected[run // 2, landings[sender, run] :][:length] = rows

    def function(x, *runs):
        starts, lengths, landings = (vector[0] for vector in runs)
        received = lax.all_to_all(lengths, "a", 0, 0, tiled=True)
        vectors = (starts, lengths, landings, received)
        return lax.ragged_all_to_all(x[0], jnp.full((17, 3), -1), *vectors, axis_name="a")[None]

    result = per_device(mesh, function, P("a"), P("a"))(x, starts, lengths, landings)
    np.testing.assert_array_equal(result, expected)


def test_packed_tiles_that_start_within_a_byte(mesh):
    x = (np.arange(12) - 6).astype(ml_dtypes.int4)
    gathered = per_device(mesh, lambda x: lax.all_gather(x, "a", tiled=True), P("a"), P())(x)
    np.testing.assert_array_equal(gathered, x)


def test_collectives_in_loops(mesh):
    def rotate(_, x):
        return lax.ppermute(x, "a", [(i, (i + 1) % 4) for i in range(4)])

    inside = per_device(mesh, lambda x: lax.fori_loop(0, 101, rotate, x), P("a"), P("a"))
    np.testing.assert_array_equal(inside(X), np.roll(X, 2, 0))
    step = per_device(mesh, functools.partial(rotate, 0), P("a"), P("a"))
    around = jax.jit(lambda x: lax.fori_loop(0, 7, lambda _, x: step(x) + 1, x))
    np.testing.assert_array_equal(around(X), np.roll(X, 14, 0) + 7)


def test_nested_and_partly_manual(mesh):
    inner = jax.shard_map(
        lambda x: lax.psum(x, "b"), in_specs=P(None, "b"), out_specs=P(None, "b"), axis_names={"b"}
    )
    outer = per_device(mesh, lambda x: inner(2 * x), P("a"), P("a"), axis_names={"a"})
    np.testing.assert_array_equal(outer(X), 2 * np.tile(X[:, :8] + X[:, 8:], 2))


def test_gradient_through_collectives(mesh):
    loss = per_device(mesh, lambda x: lax.psum(jnp.sum(x * x), ("a", "b")), P("a", "b"), P())
    np.testing.assert_array_equal(jax.grad(loss)(X), 2 * X)


@pytest.mark.parametrize(
    ("function", "spec"),
    [
        (lambda x: x + 1, P("a", "b")),
        (lambda x: x.T, P("b", "a")),
        (lambda x: x.sum(0), P("b")),
        (lambda x: x @ np.ones((16, 3), np.float32), P("a")),
        (lambda x: x.reshape(8, 4, 4), P("a", "b")),
        (lambda x: x.sum(), P()),
    ],
)
def test_results_inherit_shardings(mesh, function, spec):
    x = jax.device_put(X, NamedSharding(mesh, P("a", "b")))
    assert_sharded(jax.jit(function)(x), function(X), mesh, spec)


def test_requested_shardings_and_donation(mesh):
    def function(x):
        return x + 1, lax.with_sharding_constraint(x * 2, NamedSharding(mesh, P(None, "a")))

    x = jax.device_put(X, NamedSharding(mesh, P("b")))
    wanted = (NamedSharding(mesh, P(("b", "a"))), None)
    first, second = jax.jit(function, out_shardings=wanted, donate_argnums=0)(x)
    assert_sharded(first, X + 1, mesh, P(("b", "a")))
    assert_sharded(second, X * 2, mesh, P(None, "a"))
    assert x.is_deleted()


def test_an_unconstrained_dimension_keeps_its_sharding(mesh):
    wanted = NamedSharding(mesh, P(P.UNCONSTRAINED, "b"))
    x = jax.device_put(X, NamedSharding(mesh, P("a")))
    result = jax.jit(lambda x: lax.with_sharding_constraint(x, wanted) + 1)(x)
    assert_sharded(result, X + 1, mesh, P("a", "b"))


def test_a_constraint_on_an_automatic_axis_reaches_the_result(mesh):
    def function(x):
        return lax.with_sharding_constraint(x + 1, NamedSharding(mesh, P(None, "b")))

    result = per_device(mesh, function, P("a"), P("a"), axis_names={"a"})(X)
    assert_sharded(result, X + 1, mesh, P("a", "b"))


def test_analyses_are_those_of_one_device(mesh):
    function = per_device(
        mesh, lambda x, w: jnp.sort(x @ w) @ w, (P(("a", "b")), P()), P(("a", "b"))
    )
    alone = jax.jit(lambda x, w: jnp.sort(x @ w) @ w)
    x, w = np.ones((8 * 32, 64), np.float32), np.ones((64, 64), np.float32)
    rows = jax.device_put(x, NamedSharding(mesh, P(("a", "b"))))
    shared, single = function.lower(rows, w).compile(), alone.lower(x[:32], w).compile()
    assert shared.cost_analysis() == single.cost_analysis()
    assert single.cost_analysis()["flops"] >= 2 * 2 * 32 * 64 * 64
    for size in ("argument_size_in_bytes", "output_size_in_bytes", "temp_size_in_bytes"):
        assert (
            getattr(shared.memory_analysis(), size) == getattr(single.memory_analysis(), size) > 0
        )
    assert "argsort rows=32 length=64" in shared.as_text()


def test_a_program_without_results(mesh, capsys):
    per_device(mesh, lambda x: jax.debug.print("{}", x[0, 0]), P(("a", "b")), None)(X)
    jax.effects_barrier()
    assert sorted(map(float, capsys.readouterr().out.split())) == X[:, 0].tolist()


def test_unreduced_arrays_keep_their_parts():
    mesh = jax.make_mesh((8,), ("a",), axis_types=(jax.sharding.AxisType.Explicit,))
    with jax.set_mesh(mesh):
        parts = per_device(mesh, lambda x: x, P("a"), P(unreduced={"a"}))(jax.device_put(X, P("a")))
        np.testing.assert_array_equal(np.vstack([s.data for s in parts.addressable_shards]), X)
        np.testing.assert_array_equal(jax.reshard(parts, P()), X.sum(0, keepdims=True))


def test_callbacks_do_not_inherit_the_mesh(mesh):
    with jax.set_mesh(mesh):
        add_one = per_device(
            mesh, lambda x: jax.pure_callback(lambda x: x + 1, x, x), P("a"), P("a")
        )
        np.testing.assert_array_equal(add_one(X), X + 1)


def test_pmap():
    centred = jax.pmap(lambda x: x - lax.pmean(x, "i"), axis_name="i")(X)
    np.testing.assert_array_equal(centred, X - X.mean(0))


def test_a_failing_device_releases_the_others(mesh):
    def refuse_one(x):
        if x[0, 0] == 32:
            raise ValueError("not this one")
        return x

    def function(x):
        return lax.psum(jax.pure_callback(refuse_one, x, x), "a")

    with pytest.raises(jax.errors.JaxRuntimeError, match="not this one"):
        per_device(mesh, function, P("a"), P())(X).block_until_ready()


def test_a_collective_that_some_devices_skip_is_an_error(mesh):
    def function(x):
        return lax.cond(lax.axis_index("a") == 0, lambda: lax.psum(x, "a"), lambda: x)

    with pytest.raises(jax.errors.JaxRuntimeError, match="deadlock"):
        per_device(mesh, function, P("a"), P("a"))(X).block_until_ready()
