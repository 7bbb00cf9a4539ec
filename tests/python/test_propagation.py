"""The shardings that arrays get when the program does not say."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P


def sharding(*spec):
    return NamedSharding(Mesh(np.reshape(jax.devices(), (4, 2)), ("x", "y")), P(*spec))


def ones(shape, *spec):
    return jax.device_put(np.ones(shape, np.float32), sharding(*spec))


def both(x):
    """Only its user says how the first result is cut."""
    counted = jnp.arange(32.0).reshape(8, 4) * 2
    return counted, counted + x


def in_a_loop(x):
    return lax.fori_loop(0, 3, lambda _, total: total + x, jnp.zeros_like(x))


@pytest.mark.parametrize(
    ("function", "inputs", "expected"),
    [
        (both, [((8, 4), "x", "y")], ("x", "y")),
        (in_a_loop, [((8, 4), None, "x")], (None, "x")),
        (lambda x: x.reshape(4, 2, 3), [((8, 3), ("x", "y"))], ("x", "y")),
        (lambda x: x.reshape(8, 3), [((4, 2, 3), "x", "y")], (("x", "y"),)),
        (lambda x: x.reshape(2, 4), [((8,), "x")], ()),  # Half of a mesh axis has no name.
        (lambda x: x[1:], [((8, 4), "x", "y")], (None, "y")),
        (jnp.matmul, [((16, 8), "x"), ((8, 4), "x", "y")], ("x", "y")),
        (lambda x, w, b: x @ w + b, [((16, 8), "x"), ((8, 4),), ((4,), "x")], ("x",)),
    ],
)
def test_the_first_result(function, inputs, expected):
    result = jax.tree.leaves(jax.jit(function)(*(ones(*given) for given in inputs)))[0]
    assert result.sharding.is_equivalent_to(sharding(*expected), result.ndim)


def test_shard_alike():
    module = pytest.importorskip("jax.experimental.shard_alike")
    result = jax.jit(lambda x: module.shard_alike(x, jnp.arange(8.0) * 2)[1])(ones(8, "x"))
    assert result.sharding.is_equivalent_to(sharding("x"), 1)


def test_inspection_hears_what_comes_from_later_ops():
    heard = []

    def function(x):
        jax.debug.inspect_array_sharding(both(x)[0], callback=heard.append)
        return both(x)[1]

    jax.jit(function)(ones((8, 4), None, "y"))
    assert [each.spec for each in heard] == [P(None, "y")]


@pytest.mark.parametrize(("version", "tile"), [(2, (8, 4)), (3, (2, 4))])
def test_a_stored_executable_keeps_the_shardings_of_its_format(version, tile):
    x = ones((8, 4), "x")
    executable = jax.jit(both).lower(x).compile().runtime_executable()
    stored = executable.client.serialize_executable(executable)
    stored = stored.replace(b"NYBBLEXE\3", b"NYBBLEXE" + bytes([version]))
    loaded = executable.client.deserialize_executable(stored, jax.devices())
    shards = loaded.execute_sharded([x]).disassemble_into_single_device_arrays()[0]
    np.testing.assert_array_equal(shards[0], 2 * np.arange(np.prod(tile)).reshape(tile))
