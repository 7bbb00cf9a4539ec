"""Users' FFI handlers, and JAX's linear algebra on jaxlib's LAPACK handlers."""

import ctypes
import pathlib
import shutil
import subprocess

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.linalg

pytestmark = pytest.mark.usefixtures("x64")

X = np.arange(6, dtype=np.float32).reshape(2, 3)


@pytest.fixture(scope="module")
def handlers(tmp_path_factory):
    """Registers them for the CPU, as users' code does."""
    path = tmp_path_factory.mktemp("ffi") / "handlers.so"
    source = pathlib.Path(__file__).with_name("ffi_handlers.cc")
    compiler = shutil.which("c++") or "clang++-22"
    flags = ["-std=c++17", "-shared", "-fPIC", "-isystem", jax.ffi.include_dir()]
    subprocess.run([compiler, *flags, source, "-o", path], check=True)
    library = ctypes.CDLL(str(path))
    capsule = jax.ffi.pycapsule
    library.counter_id.restype = library.counter_info.restype = ctypes.c_void_p
    counter = {
        "type_id": capsule(library.counter_id()),
        "type_info": capsule(library.counter_info()),
    }
    jax.ffi.register_ffi_type("counter", counter)
    jax.ffi.register_ffi_target("affine", capsule(library.Affine))
    jax.ffi.register_ffi_target("increment_later", capsule(library.IncrementLater), "nybble")
    stages = {"instantiate": capsule(library.MakeCounter), "execute": capsule(library.Count)}
    jax.ffi.register_ffi_target("count", stages)
    jax.ffi.register_ffi_target("untyped", capsule(library.untyped), api_version=0)
    jax.ffi.register_ffi_target(
        "old_misalignment", capsule(library.untyped_misalignment), api_version=0
    )
    early = capsule(library.EarlyState)
    jax.ffi.register_ffi_target("early_state", {"instantiate": early, "execute": early}, "nybble")
    for name in ["Misalignment", "Ordinal", "RunId", "Place", "Options", "Extended"]:
        if hasattr(library, name):
            jax.ffi.register_ffi_target(name, capsule(getattr(library, name)), "nybble")
    return library


@pytest.fixture
def version_6(handlers):
    if not hasattr(handlers, "Place"):
        pytest.skip("this jaxlib's FFI is older than version 0.6")


def affine(mode="add", **layouts):
    return jax.ffi.ffi_call("affine", X, **layouts)(
        X, scale=np.float32(2), offsets=np.int32([10, 20]), mode=mode, extra={"negate": True}
    )


def test_attributes(handlers):
    np.testing.assert_array_equal(affine(), -(2 * X + [[10, 20, 10], [20, 10, 20]]))


def test_layouts(handlers):
    by_columns = affine(input_layouts=[(1, 0)], output_layouts=(1, 0))
    np.testing.assert_array_equal(by_columns, -(2 * X + [[10], [20]]))


def test_errors(handlers):
    with pytest.raises(jax.errors.JaxRuntimeError, match=r"INVALID_ARGUMENT.*unknown mode swap"):
        affine("swap").block_until_ready()
    with pytest.raises(jax.errors.JaxRuntimeError, match="No FFI handler registered for absent"):
        jax.ffi.ffi_call("absent", X)(X)


def test_an_asynchronous_handler_in_place(handlers):
    x = jnp.float32([5, 6])
    y = jax.ffi.ffi_call("increment_later", x, input_output_aliases={0: 0})(x)
    assert (x.tolist(), y.tolist()) == ([5, 6], [6, 6])


def test_state(handlers):
    call = jax.ffi.ffi_call("count", np.float32(0), has_side_effect=True)
    count = jax.jit(lambda: call(first=np.float32(7)))
    assert [count() for _ in range(3)] == [7, 8, 9]


def test_state_of_a_handler_built_for_version_1(handlers):
    assert jax.ffi.ffi_call("early_state", np.float32(0))() == 42


@pytest.mark.parametrize("aliases", [{}, {0: 1}])
@pytest.mark.parametrize(("target", "version"), [("Misalignment", 4), ("old_misalignment", 1)])
def test_slices_arrive_aligned(handlers, target, version, aliases):
    row = np.zeros(1001, np.float32)
    options = {"custom_call_api_version": version, "input_output_aliases": aliases}
    call = jax.ffi.ffi_call(target, (row, row), **options)
    x = np.arange(5 * 1001, dtype=np.float32).reshape(5, 1001)
    for y, z, expected in [
        (*jax.jit(lambda x: call(x[1]))(x), x[1, 1]),
        (*jax.jit(lambda x, i: call(jnp.sort(x)[i]))(x, 3), x[3, 1]),
        (*jax.jit(lambda x: jax.lax.map(call, x))(x), x[:, 1]),
    ]:
        np.testing.assert_array_equal(y[..., 0], 0)
        np.testing.assert_array_equal(z[..., 0], expected)


def on_each(devices, call):
    mesh = jax.sharding.Mesh(devices, "i")
    split = jax.P("i")
    each = jax.shard_map(call, mesh=mesh, in_specs=split, out_specs=split, check_vma=False)
    return jax.jit(each)(np.arange(len(devices), dtype=np.float32)).tolist()


def test_the_device_ordinal_is_the_id_of_the_device(handlers):
    x = np.zeros(1, np.float32)
    call = jax.ffi.ffi_call("Ordinal", x)
    devices = [jax.devices()[i] for i in (5, 2, 7)]
    assert [jax.jit(call)(jax.device_put(x, device))[0] for device in devices] == [5, 2, 7]
    assert on_each(devices, call) == [5, 2, 7]


def test_each_run_has_an_id_of_its_own(handlers):
    call = jax.jit(jax.ffi.ffi_call("RunId", np.int64(0), has_side_effect=True))
    assert len({int(call()) for _ in range(3)}) == 3


def test_a_handler_knows_its_place_in_the_grid(version_6):
    call = jax.ffi.ffi_call("Place", np.zeros(5, np.float32))
    assert call(jax.device_put(X, jax.devices()[3])).tolist() == [0, 0, 1, 1, 0]
    assert on_each(jax.devices()[6:3:-2], call) == [0, 0, 1, 2, 0, 0, 1, 1, 2, 0]


def test_options_of_one_call(version_6):
    call = jax.jit(jax.ffi.ffi_call("Options", np.zeros(5, np.float32)))
    for count in [3, 4]:
        options = {"text": "ab", "flag": True, "scale": 0.5, "list": [6, 7], "count": count}
        with jax.execution_options(custom_options=options):
            assert call().tolist() == [1, count, 0.5, 2, 7]


def test_an_extension_that_is_absent_is_an_error(version_6):
    with pytest.raises(jax.errors.JaxRuntimeError, match="Extension Absent not found"):
        jax.ffi.ffi_call("Extended", X)().block_until_ready()


def test_untyped_functions(handlers):
    def call(target, opaque):
        x = np.float32(4)
        options = {"custom_call_api_version": 3, "legacy_backend_config": opaque}
        return [float(y) for y in jax.ffi.ffi_call(target, (x, x), **options)(x)]

    assert call("untyped", "") == [5, -4]
    with pytest.raises(jax.errors.JaxRuntimeError, match="untyped failed: on purpose"):
        call("untyped", "on purpose")
    with pytest.raises(jax.errors.JaxRuntimeError, match="affine is not built in, and no untyped"):
        call("affine", "")


@pytest.mark.parametrize("dtype", [np.float32, np.complex128])
def test_linear_algebra(dtype):
    real, imaginary = np.random.default_rng(0).standard_normal((2, 3, 7, 7))
    a = (real + 1j * imaginary if dtype == np.complex128 else real).astype(dtype)
    hermitian = a + a.conj().swapaxes(1, 2)

    def assert_close(actual, expected):
        np.testing.assert_allclose(actual, expected, rtol=0, atol=1000 * np.finfo(dtype).eps)

    assert_close(a @ jnp.linalg.solve(a, hermitian), hermitian)
    u, s, vh = jnp.linalg.svd(a[:, :5], full_matrices=False)
    assert_close(u * s[:, None] @ vh, a[:, :5])
    for matrix, (values, vectors) in [
        (hermitian, jnp.linalg.eigh(hermitian)),
        (a, jnp.linalg.eig(a)),
    ]:
        assert_close(matrix @ vectors, vectors * values[:, None])
    t, z = jax.scipy.linalg.schur(a[0])
    assert_close(z @ t @ z.conj().T, a[0])
    assert_close(jax.scipy.linalg.hessenberg(a[0]), scipy.linalg.hessenberg(a[0]))
    q, r, order = jax.scipy.linalg.qr(a[0], pivoting=True)
    assert_close(q @ r, a[0][:, order])
