"""Installed but not chosen, Nybble changes nothing. It starts when a program names it."""

import textwrap
from pathlib import Path

import numpy as np
import pytest
from processes import run_job

UNINSTALL = "import importlib.metadata; importlib.metadata.entry_points = lambda **_: []"

# A function in C for the untyped FFI, which stores 7 in its one result.
SEVEN = """
import ctypes, jax, numpy as np
from jaxlib import xla_client

@ctypes.CFUNCTYPE(None, ctypes.POINTER(ctypes.c_float), ctypes.c_void_p)
def seven(result, _):
    result[0] = 7

capsule = jax.ffi.pycapsule(seven)
"""

OBSERVE = """
import inspect, logging, os, sys, traceback, warnings
import jax.extend, jax.numpy as jnp
from jax.experimental import checkify

def show(function):
    try:
        print(function())
    except Exception as error:
        print(repr(error), [frame.name for frame in traceback.extract_tb(error.__traceback__)])

warnings.simplefilter("error")
logging.basicConfig(level=logging.WARNING)
jax.devices()
BETWEEN
register = xla_client.register_custom_call_target
x, nothing = jnp.arange(4.0), jnp.zeros(1)
nothing.delete()
checked = checkify.checkify(lambda x: checkify.check(x[0] > 0, "not positive"))
export = jax.export.export(jax.jit(jnp.linalg.eigh), platforms=["cpu", "tpu"])
for function in [
    jax.default_backend,
    lambda: inspect.signature(register),
    lambda: register(b"in_bytes", capsule),
    lambda: register(name="by_keyword", fn=capsule, platform="cpu", api_version=0),
    lambda: register("no_capsule", None),
    lambda: register("no_such_version", capsule, api_version=9),
    lambda: register("too_few"),
    lambda: jax.ffi.register_ffi_type("no_dictionary", None),
    lambda: jax.jit(lambda x: jax.debug.print("{}", x)).lower(x).as_text(),
    lambda: jax.jit(checked).lower(x).as_text(),
    lambda: export(jnp.eye(2)).mlir_module(),
    lambda: jax.pure_callback(lambda x: np.float32(x.device.platform == "cpu"), x[0], x),
    lambda: jax.jit(jnp.sin).lower(x).cost_analysis()["transcendentals"],
    lambda: jax.jit(jnp.sin).lower(x).compile().as_text()[:9],
    lambda: jnp.from_dlpack(x).device,
    lambda: jnp.from_dlpack(x, device="nowhere"),
    lambda: nothing.__dlpack__(),
    lambda: jnp.asarray(np.ones(2, np.float32), copy=False, device=3),
]:
    show(function)
"""

FOOTPRINT = """
show(lambda: jax.devices("gpu"))
print(list(jax.extend.backend.backends()), "libpjrt_nybble" in open("/proc/self/maps").read())
print(sorted(os.listdir(os.environ["JAX_COMPILATION_CACHE_DIR"])))
"""


def outcome(result):
    assert result.returncode == 0, result.stderr
    return result.stdout, result.stderr


@pytest.mark.parametrize("platforms", [None, "cpu"])
def test_a_program_cannot_tell_that_it_is_installed(run_python, tmp_path, platforms):
    code = SEVEN + OBSERVE.replace("BETWEEN", "") + FOOTPRINT
    variables = {
        "JAX_PLATFORMS": platforms,
        "JAX_PJRT_CLIENT_CREATE_OPTIONS": "threads:many",
        "JAX_COMPILATION_CACHE_DIR": tmp_path,
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": 0,
        "NYBBLE_DEVICES": "several",
        "NYBBLE_PJRT_API": "none",
    }
    without, installed = (run_python(f"{first}\n{code}", **variables) for first in (UNINSTALL, ""))
    assert outcome(installed) == outcome(without)
    assert "['cpu'] False" in installed.stdout


def test_in_use_it_leaves_the_other_backends_alone(run_python):
    code = SEVEN + OBSERVE
    without = run_python(UNINSTALL + code.replace("BETWEEN", ""), JAX_PLATFORMS=None)
    in_use = run_python(code.replace("BETWEEN", 'jax.devices("nybble")'), JAX_PLATFORMS=None)
    assert outcome(in_use) == outcome(without)


@pytest.mark.parametrize(
    ("setup", "variables", "cause"),
    [
        ("", {"NYBBLE_THREADS": "many"}, 'NYBBLE_THREADS is "many"'),
        ("nybble.paths._PACKAGE /= 'absent'", {}, "libpjrt_nybble.so is missing"),
    ],
)
def test_a_failure_to_start_meets_only_those_who_ask(run_python, setup, variables, cause):
    code = f"""
        import jax, nybble.paths
        {setup}
        print(jax.numpy.arange(4).sum())
        try:
            jax.devices("nybble")
        except RuntimeError as error:
            print(error)
        print(jax.numpy.arange(5).sum())
    """
    printed, logged = outcome(run_python(code, JAX_PLATFORMS=None, **variables))
    assert printed.startswith("6\n") and cause in printed and printed.endswith("\n10\n")
    assert logged == ""


def test_hooks_that_fail_trouble_nobody(run_python):
    code = f"""
        import runpy, jax
        runpy.run_path({str(Path(__file__).with_name("changed_jax.py"))!r})["break_patches"]()
        print(jax.numpy.linalg.eigvalsh(jax.numpy.eye(2)), jax.devices("cpu")[0].platform)
    """
    assert outcome(run_python(code, JAX_PLATFORMS=None)) == ("[1. 1.] cpu\n", "")


def test_a_late_start_has_every_feature(run_python):
    code = """
        import concurrent.futures, jax, jax.extend, jax.numpy as jnp
        from jax.interpreters import mlir

        square = jnp.eye(2) * 3
        own = jax.extend.core.Primitive("own")
        own.def_abstract_eval(lambda x: x)
        mlir.register_lowering(own, lambda _, x: [x], platform="nybble")
        with concurrent.futures.ThreadPoolExecutor(4) as pool:
            (device,) = {found[0] for found in pool.map(jax.devices, ["nybble"] * 4)}
        x = jax.device_put(square, device) + 0
        y = jax.jit(lambda x: own.bind(x) + jnp.linalg.eigvalsh(x), donate_argnums=0)(x)
        jax.jit(lambda y: jax.debug.print("{}", y[0]))(y)
        print(y.device.platform, x.is_deleted(), jax.default_backend())
    """
    assert outcome(run_python(code, JAX_PLATFORMS=None)) == ("[6. 3.]\nnybble True cpu\n", "")


@pytest.mark.parametrize("platforms", [None, "nybble"])
def test_targets_arrive_whenever_and_however_they_are_registered(run_python, platforms):
    code = """
        register = xla_client.register_custom_call_target
        register(b"xla_first", capsule)
        jax.devices()
        register(name="xla_second", fn=capsule)
        register("third", capsule, "nybble")
        device = jax.devices("nybble")[0]
        register(b"xla_fourth", capsule, platform="cpu")
        register(b"fifth", fn=capsule, platform="nybble")
        with jax.default_device(device):
            for name in ("xla_first", "xla_second", "third", "xla_fourth", "fifth"):
                print(jax.ffi.ffi_call(name, np.float32(0), custom_call_api_version=1)())
        try:
            register("sixth", None, "nybble")
        except ValueError as error:
            print(error)
    """
    printed, logged = outcome(run_python(SEVEN + textwrap.dedent(code), JAX_PLATFORMS=platforms))
    assert (
        printed == "7.0\n" * 5 + "Nybble cannot use 'sixth': expected a PyCapsule, not NoneType\n"
    )
    assert logged == ""


def test_exporting_for_it_and_choosing_it_later(run_python):
    code = """
        import jax, jax.extend, jax.numpy as jnp, numpy as np
        x = np.diag(np.float32([2, 1]))
        jax.devices()
        if EXPORTS_FIRST:
            jax.export.export(jax.jit(jnp.linalg.eigvalsh), platforms=["nybble"])(x)
        print(list(jax.extend.backend.backends()))
        jax.config.update("jax_platforms", "nybble")
        jax.extend.backend.clear_backends()
        print(jnp.linalg.eigvalsh(x), jax.default_backend())
    """
    for exports_first in ("True", "False"):
        result = run_python(code.replace("EXPORTS_FIRST", exports_first), JAX_PLATFORMS="cpu")
        assert outcome(result) == ("['cpu']\n[1. 2.] nybble\n", "")


def observe_a_job():
    """Runs in each process. Gloo is only counted, since it would not keep to loopback."""
    import jax
    import jax.extend
    from jax._src.lib import xla_client

    starts = []
    xla_client._xla.make_gloo_tcp_collectives = lambda **_: starts.append("gloo")
    seen = [jax.default_backend(), list(jax.extend.backend.backends())]
    seen.append("libpjrt_nybble" in Path("/proc/self/maps").read_text())

    ours = jax.sharding.Mesh(jax.devices("nybble"), "x")
    rows = jax.sharding.NamedSharding(ours, jax.sharding.PartitionSpec("x"))
    x = jax.make_array_from_process_local_data(rows, np.int32([jax.process_index() + 1]))
    return [*seen, len(starts), int(jax.jit(lambda x: x.sum())(x))]


@pytest.mark.parametrize(
    ("platforms", "expected"),
    [
        ("", ["cpu", ["cpu"], False, 1, 3]),
        ("nybble", ["nybble", ["cpu", "nybble"], True, 0, 3]),
    ],
)
def test_several_processes(platforms, expected):
    """Only a program that has chosen JAX's own CPU gets Gloo."""
    job = run_job(__name__, [["observe_a_job"]], [1, 1], JAX_PLATFORMS=platforms)
    assert job.results("observe_a_job") == [expected] * 2
    assert "failed" not in job.log(0)
