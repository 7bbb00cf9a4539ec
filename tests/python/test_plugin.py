"""Nybble as JAX meets it: registration, transfers, donation and the persistent cache."""

import subprocess
import threading

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest

import nybble

TYPES = [
    np.bool_,
    np.int16,
    np.float32,
    np.complex64,
    ml_dtypes.bfloat16,
    ml_dtypes.float8_e4m3fn,
    ml_dtypes.int2,
    ml_dtypes.uint2,
    ml_dtypes.int4,
    ml_dtypes.uint4,
    ml_dtypes.float4_e2m1fn,
]
VIEWS = {
    "dense": lambda a: a,
    "transposed": lambda a: a.T,
    "permuted": lambda a: a.transpose(1, 0, 2),
    "reversed": lambda a: a[::-1, ::-2],
    "broadcast": lambda a: np.broadcast_to(a[0, :, 1], (5, a.shape[1])),
    "scalar": lambda a: a[1, 2, 1, ...],
    "empty": lambda a: a[:, :0],
}


def aligned(values):
    """A copy at the alignment that a device array borrows rather than copies."""
    room = np.empty(values.nbytes + 64, np.uint8)
    copy = room[-room.ctypes.data % 64 :][: values.nbytes].view(values.dtype)
    copy[:] = values
    return copy


@pytest.mark.parametrize("dtype", TYPES, ids=lambda dtype: dtype.__name__)
def test_arrays_survive_a_round_trip(dtype):
    # Large enough to be split between threads, and odd in every dimension.
    source = np.random.default_rng(0).integers(-2, 6, (301, 333, 3)).astype(dtype)
    for name, view in VIEWS.items():
        back = np.asarray(jax.device_put(view(source)))
        assert back.dtype == dtype
        np.testing.assert_array_equal(back, view(source), name)


@pytest.mark.parametrize(
    ("dtype", "size"), [(jnp.int4, 501), (jnp.float4_e2m1fn, 501), (jnp.uint2, 251)]
)
def test_narrow_types_stay_packed(dtype, size):
    assert jax.device_put(np.zeros((7, 143), dtype)).on_device_size_in_bytes() == size
    assert jnp.zeros((7, 143), dtype).on_device_size_in_bytes() == size


def test_numpy_reads_in_place():
    x = jnp.arange(1000.0)
    assert np.asarray(x).ctypes.data == x.unsafe_buffer_pointer()


def test_results_do_not_follow_the_numpy_array_that_they_came_from():
    source = aligned(np.arange(64, dtype=np.float32))
    results = [jax.jit(lambda x: x.reshape(8, 8))(source), jax.jit(lambda x: x[16:])(source)]
    jax.block_until_ready(results)
    source[:] = 0
    np.testing.assert_array_equal(results[0].ravel(), np.arange(64))
    np.testing.assert_array_equal(results[1], np.arange(16, 64))


def test_donation_updates_in_place():
    x = jnp.arange(1000.0) + 1
    address = x.unsafe_buffer_pointer()
    y = jax.jit(lambda x: x.at[3].set(0), donate_argnums=0)(x)
    assert x.is_deleted()
    assert y.unsafe_buffer_pointer() == address
    np.testing.assert_array_equal(y[2:5], [3, 0, 5])


def test_donation_spares_memory_that_numpy_can_see():
    double = jax.jit(lambda x: x * 2, donate_argnums=0)
    x = jnp.arange(4.0) + 1
    seen = np.asarray(x)
    lent = aligned(np.ones(16, np.float32))
    jax.block_until_ready([double(x), double(jax.device_put(lent))])
    np.testing.assert_array_equal(seen, [1, 2, 3, 4])
    np.testing.assert_array_equal(lent, 1)


def test_donating_a_buffer_twice_is_refused_and_loses_nothing():
    x = jnp.arange(4.0)
    with pytest.raises(Exception, match="donate"):
        jax.jit(lambda a, b: (a + b, a - b), donate_argnums=(0, 1))(x, x)
    np.testing.assert_array_equal(x, [0, 1, 2, 3])


def test_memory_kinds():
    sharding = jnp.zeros(4).sharding.with_memory_kind("pinned_host")
    x = jax.device_put(jnp.arange(4.0), sharding)
    assert x.sharding.memory_kind == "pinned_host"
    np.testing.assert_array_equal(x, [0, 1, 2, 3])


def test_threads_share_a_program():
    step = jax.jit(lambda x: x + 1, donate_argnums=0)
    totals = {}

    def count(start):
        x = jnp.full(100, start)
        for _ in range(200):
            x = step(x)
        totals[start] = int(x.sum())

    threads = [threading.Thread(target=count, args=(start,)) for start in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert totals == {start: (start + 200) * 100 for start in range(4)}


def test_analyses():
    compiled = jax.jit(jnp.dot).lower(jnp.ones((8, 16)), jnp.ones((16, 4))).compile()
    assert compiled.cost_analysis()["flops"] == 2 * 8 * 16 * 4
    assert compiled.memory_analysis().argument_size_in_bytes == 4 * (128 + 64)


def test_a_slice_accesses_only_its_own_bytes():
    compiled = jax.jit(lambda x: x[:100] + 1).lower(np.ones(100_000, np.float32)).compile()
    assert compiled.cost_analysis()["bytes accessed"] == 2 * 400


def test_a_product_accesses_only_its_own_layer_of_a_stack():
    x, stack = np.ones((64, 256), np.float32), np.ones((8, 256, 256), np.float32)
    compiled = jax.jit(lambda x, stack: x @ stack[3]).lower(x, stack).compile()
    assert compiled.cost_analysis()["bytes accessed"] == 2 * x.nbytes + stack[3].nbytes


def test_memory_analysis_is_what_a_run_takes(run_python):
    code = """
        import jax, numpy as np
        x = jax.device_put(np.ones((256, 64), np.float32))
        compiled = jax.jit(lambda x: (jax.numpy.tanh(x @ x.T) @ x, x)).lower(x).compile()
        before = x.device.memory_stats()["bytes_in_use"]
        product, _ = jax.block_until_ready(compiled(x))
        taken = x.device.memory_stats()["peak_bytes_in_use"] - before - product.nbytes
        print(taken, compiled.memory_analysis().temp_size_in_bytes)
    """
    result = run_python(code)
    assert result.stdout.split() == [str(256 * 256 * 4)] * 2, result.stderr


def test_compiler_options():
    assert jax.jit(jnp.negative, compiler_options={"nybble_fold": False})(1) == -1
    with pytest.raises(Exception, match="unknown compiler option nybble_flod"):
        jax.jit(jnp.negative, compiler_options={"nybble_flod": False})(1)


def test_installing_leaves_the_default_backend(run_python):
    code = """
        import sys, nybble
        assert "jax" not in sys.modules
        import jax
        x = jax.device_put(2.0, jax.devices("nybble")[0])
        print(jax.default_backend(), (x * x).device.platform, x * x)
    """
    result = run_python(code, JAX_PLATFORMS=None)
    assert (result.stdout, result.stderr) == ("cpu nybble 4.0\n", "")


@pytest.mark.parametrize("listed", [None, "cpu", "nybble", "nybble,cpu"])
def test_replacing_the_builtin_cpu(run_python, listed):
    code = "import jax; print(jax.default_backend(), (jax.numpy.ones(()) + 1).device)"
    result = run_python(code, JAX_PLATFORMS=listed, NYBBLE_PLATFORM="cpu")
    assert result.stdout == "cpu NybbleDevice(id=0)\n", result.stderr


def test_naming_the_library_by_hand(run_python):
    code = "import jax; print((jax.numpy.ones(()) + 1).device)"
    result = run_python(code, PJRT_NAMES_AND_LIBRARY_PATHS=f"nybble:{nybble.library_path()}")
    assert result.stdout == "NybbleDevice(id=0)\n", result.stderr


def test_a_bad_setting_is_named(run_python):
    result = run_python("import jax; jax.devices()", NYBBLE_THREADS="many")
    assert 'NYBBLE_THREADS is "many"' in result.stderr


def test_a_second_process_hits_the_persistent_cache(run_python, tmp_path):
    code = """
        import jax
        events = []
        jax.monitoring.register_event_listener(lambda name, **_: events.append(name))
        print(jax.jit(lambda x: x * 3)(2), "/jax/compilation_cache/cache_hits" in events)
    """
    cache = {"JAX_COMPILATION_CACHE_DIR": tmp_path, "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": 0}
    assert [run_python(code, **cache).stdout for _ in range(2)] == ["6 False\n", "6 True\n"]


@pytest.mark.parametrize("library", [nybble.library_path(), nybble.bridge_path()])
def test_a_library_shows_one_symbol_and_needs_only_the_system(library):
    symbols = subprocess.check_output(["nm", "-D", "--defined-only", library], text=True)
    assert [line.split()[-1] for line in symbols.splitlines()] == ["GetPjrtApi"]
    headers = subprocess.check_output(["objdump", "-p", library], text=True)
    needed = [line.split()[1] for line in headers.splitlines() if "NEEDED" in line]
    system = ("libc.", "libm.", "libstdc++.", "libgcc_s.", "libdl.", "libpthread.", "ld-linux")
    assert [name for name in needed if not name.startswith(system)] == []
