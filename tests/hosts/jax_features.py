"""Each feature that needs a private name of JAX, in whichever JAX is installed.

Arguments name the checks to leave out.
"""

import sys
import tempfile
import warnings

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from numpy.testing import assert_allclose, assert_array_equal

X = np.float32([[2, 1], [1, 3]])
CHECKS = {}


def check(since=()):
    def register(function):
        if jax.__version_info__ >= since:
            CHECKS[function.__name__] = function

    return register


def sharded():
    return jax.device_put(X, NamedSharding(Mesh(jax.devices(), ("a",)), PartitionSpec("a")))


@check()
def builtin_cpu():
    assert jax.devices("cpu")[0].platform == "cpu"
    assert (jax.default_backend(), jax.config.jax_platforms) == ("nybble", "nybble")


@check()
def donation():
    x = jnp.ones(3) + 1
    jax.jit(jnp.negative, donate_argnums=0)(x)
    assert x.is_deleted()


@check(since=(0, 4, 35))
def persistent_cache():
    events = []
    jax.monitoring.register_event_listener(lambda name, **_: events.append(name))
    for _ in range(2):
        assert jax.jit(lambda x: x * 3)(2) == 6
    assert "/jax/compilation_cache/cache_hits" in events


@check(since=(0, 4, 35))
def lapack():
    assert_allclose(jnp.linalg.eigvalsh(X), np.linalg.eigvalsh(X), rtol=1e-6)
    assert_allclose(np.sort(jnp.linalg.eigvals(X)), np.linalg.eigvalsh(X), rtol=1e-6)
    t, z = map(np.asarray, jax.scipy.linalg.schur(X))  # An untyped call in JAX 0.4.35.
    assert_allclose(z @ t @ z.T, X, rtol=1e-5)


@check()
def cpu_branches():
    assert jax.jit(lambda x: lax.platform_dependent(x, tpu=jnp.sin, cpu=jnp.negative))(1.0) == -1
    assert lax.platform_dependent(1.0, cpu=jnp.negative, default=jnp.positive) == 1


@check(since=(0, 8))
def gpu_collectives():
    def swap(x):
        pairs = [(0, 1), (1, 0)]
        other = lax.precv(
            lax.psend(x, "a", pairs), jax.ShapeDtypeStruct(x.shape, x.dtype), "a", pairs
        )
        return other + 10 * lax.pbroadcast(x, "a", source=1)

    mesh, rows = sharded().sharding.mesh, PartitionSpec("a")
    swapped = jax.shard_map(swap, mesh=mesh, in_specs=rows, out_specs=rows, check_vma=False)
    assert_array_equal(jax.jit(swapped)(X), X[::-1] + 10 * X[1])


@check(since=(0, 12, 2))
def broadcast_from_a_traced_source():
    def spread(x, source):
        return lax.pbroadcast(x, "a", source)

    mesh, rows = sharded().sharding.mesh, PartitionSpec("a")
    specs = {"in_specs": (rows, PartitionSpec()), "out_specs": rows}
    result = jax.jit(jax.shard_map(spread, mesh=mesh, check_vma=False, **specs))(X, 1)
    assert_array_equal(result, X[[1, 1]])


@check(since=(0, 6))
def cpu_exports():
    from jax import export

    exported = export.export(jax.jit(jnp.negative), platforms=["cpu"])(X)
    assert_array_equal(exported.call(X), -X)


@check()
def callbacks():
    seen = []

    def step(_, x):
        jax.debug.callback(lambda x: seen.append(int(x)), x, ordered=True)
        return jax.pure_callback(lambda x: x * 2, x, x)

    assert lax.fori_loop(0, 3, step, np.int32(1)) == 8
    jax.effects_barrier()
    assert seen == [1, 2, 4]


@check(since=(0, 8))
def jax_within_callbacks():
    committed = jax.device_put(X, jax.devices()[0])
    assert_array_equal(jax.pure_callback(lambda x: x + committed, X, X), 2 * X)


@check(since=(0, 6, 2))
def buffer_callbacks():
    from jax.experimental.buffer_callback import buffer_callback

    def add_to(_context, out, _aliased, x):
        assert out.writeable and not x.writeable
        np.asarray(out)[...] += np.asarray(x)

    call = buffer_callback(add_to, X, input_output_aliases={0: 0})
    assert_array_equal(jax.jit(lambda x: call(call(x, x), x))(X), 3 * X)


@check(since=(0, 4, 35))
def custom_partitioning():
    from jax.experimental.custom_partitioning import custom_partitioning

    def partition(mesh, arguments, result):
        return mesh, jnp.negative, result.sharding, (arguments[0].sharding,)

    negative = custom_partitioning(lambda x: -x)
    rule = {"sharding_rule": "i j -> i j"} if jax.config.jax_use_shardy_partitioner else {}
    negative.def_partition(partition, lambda _, arguments, __: arguments[0].sharding, **rule)
    result = jax.jit(negative)(sharded())
    assert_array_equal(result, -X)
    assert result.sharding.is_equivalent_to(sharded().sharding, 2)


@check()
def inspect_array_sharding():
    seen = []
    jax.jit(lambda x: jax.debug.inspect_array_sharding(x, callback=seen.append))(sharded())
    assert [sharding.device_set for sharding in seen] == [set(jax.devices())]


@check(since=(0, 4, 35))
def dlpack():
    x = jnp.arange(1000.0)
    assert np.from_dlpack(x).ctypes.data == x.unsafe_buffer_pointer()
    assert jnp.from_dlpack(x).unsafe_buffer_pointer() == x.unsafe_buffer_pointer()
    assert jnp.from_dlpack(X).device == jax.devices()[0]
    assert jnp.from_dlpack(x, device=jax.devices()[1], copy=False).device == jax.devices()[1]


@check(since=(0, 8))
def asarray_without_copy():
    assert_array_equal(jnp.asarray(X, copy=False), X)


@check(since=(0, 4, 35))
def negative_polygamma():
    # At a half-integer it is pi^2 less its value at 1 - x, which is close to 1 / 41 here.
    assert abs(lax.polygamma(np.float32(1), np.float32(-40.5)) - (np.pi**2 - 1 / 41)) < 1e-5


@check(since=(0, 10))
def signed_int1():
    assert_array_equal(jax.device_put(np.array([-1, 0], jnp.int1)).astype(jnp.int32), [-1, 0])


@check()
def compiled_text():
    for x in (X, sharded()):
        assert "\nschedule (" in jax.jit(jnp.exp).lower(x).compile().as_text()


@check()
def lowered_costs():
    assert jax.jit(jnp.dot).lower(X, X).cost_analysis()["flops"] == 2 * 2 * 2 * 2


def main(left_out):
    with tempfile.TemporaryDirectory() as cache, warnings.catch_warnings(record=True) as caught:
        jax.config.update("jax_compilation_cache_dir", cache)
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
        chosen = [function for name, function in CHECKS.items() if name not in left_out]
        for function in chosen:
            function()
    lost = [str(warning.message) for warning in caught if "Nybble" in str(warning.message)]
    assert not lost or left_out or jax.__version_info__ < (0, 4, 35), lost
    print(*lost, f"{len(chosen)} features work", sep="\n")


if __name__ == "__main__":
    main(sys.argv[1:])
