"""The bridge, `inspect` and `check`, on a mock of a vendor's strict plugin."""

import json
import os
import shutil
import subprocess

import pytest

import nybble
from nybble import hosts
from nybble.paths import command_path

TRAIN = """
    import jax, jax.numpy as jnp, numpy as np
    step = jax.jit(lambda w, x: w - 0.25 * jax.grad(lambda w: jnp.sum((w * x) ** 2))(w))
    print(step(jnp.ones(2), np.array([1, 2], np.float32)), jnp.arange(3).astype(jnp.int4))
"""
TRAINED = "[ 0.5 -1. ] [0 1 2]\n"


@pytest.fixture
def mock(build_folder):
    return build_folder / "tests" / "libstrict_plugin.so"


def posing(version, flaw=None):
    return {"MOCK_WRAPS": nybble.library_path(), "MOCK_API": version, "MOCK_FLAW": flaw}


def loaded_by_name(library):
    return {"PJRT_NAMES_AND_LIBRARY_PATHS": f"vendor:{library}", "JAX_PLATFORMS": "vendor"}


@pytest.mark.parametrize("version", ["0.23", "0.40", "0.55", "0.70"])
def test_jax_needs_the_bridge_for_a_strict_plugin(run_python, mock, version):
    direct = run_python(TRAIN, **loaded_by_name(mock), **posing(version))
    assert direct.returncode != 0
    assert "Unexpected PJRT_" in direct.stderr or "older than the minimum" in direct.stderr

    bridge = loaded_by_name(nybble.bridge_path())
    bridged = run_python(TRAIN, **bridge, NYBBLE_BRIDGE_TARGET=mock, **posing(version))
    assert bridged.stdout == TRAINED, bridged.stderr


def test_jax_needs_the_bridge_for_a_plugin_that_is_newer_than_both(run_python, mock):
    later = posing("0.122") | {"MOCK_LATER": "1"}
    direct = run_python(TRAIN, **loaded_by_name(mock), **later)
    assert "Unexpected PJRT_Client_Create size" in direct.stderr

    bridge = loaded_by_name(nybble.bridge_path())
    bridged = run_python(TRAIN, **bridge, NYBBLE_BRIDGE_TARGET=mock, **later)
    assert bridged.stdout == TRAINED, bridged.stderr


@pytest.mark.parametrize(
    ("version", "flaw"), [("0.12", None), ("0.55", None), ("0.70", "no_memories")]
)
def test_the_helper_registers_a_bridged_plugin(run_python, mock, tmp_path, version, flaw):
    trace = tmp_path / "trace"
    code = f"""
    import nybble
    nybble.register_bridged_plugin("vendor", {str(mock)!r}, trace={str(trace)!r})
    nybble.register_bridged_plugin("other", nybble.library_path())
    {TRAIN}
    assert jax.devices("other")[0].client is not jax.devices("vendor")[0].client
    """
    result = run_python(code, JAX_PLATFORMS="vendor,other", **posing(version, flaw))
    assert (result.stdout, result.returncode) == (TRAINED, 0), result.stderr
    created = [line for line in trace.read_text().splitlines() if "Client_Create " in line]
    assert len(created) == 1
    assert ("size=88->72" in created[0]) == (version != "0.70")


def test_the_helper_names_a_missing_library():
    with pytest.raises(FileNotFoundError, match="no plugin at /no/such"):
        nybble.register_bridged_plugin("vendor", "/no/such.so")


def test_path(run_command):
    for flags, library in [([], nybble.library_path()), (["--bridge"], nybble.bridge_path())]:
        printed = run_command("path", *flags).stdout.rstrip("\n")
        assert os.path.samefile(printed, library)


def test_inspect(run_command, mock):
    own = json.loads(run_command("inspect", "--json", nybble.library_path()).stdout)
    assert own["attributes"]["stablehlo_minimum_version"] == [0, 9, 0]
    assert "Layouts" in [extension["name"] for extension in own["extensions"]]
    assert own["missing_functions"] == own["newer_functions"] == own["findings"] == []

    old = run_command("inspect", mock, **posing("0.55")).stdout
    assert "PJRT API 0.55, with a table of 808 bytes" in old
    assert "PJRT_Buffer_CopyRawToHost" in old
    assert "PJRT_ExecuteContext_Create" not in old  # Past struct_size, but there.


@pytest.mark.parametrize("command", ["inspect", "check"])
def test_what_is_no_plugin_is_an_error(run_command, command):
    for library, cause in [("/no/such.so", "No such file"), ("libm.so.6", "has no GetPjrtApi")]:
        result = run_command(command, library)
        assert (result.returncode, result.stdout) == (1, "")
        assert cause in result.stderr


def check(run_command, library, *flags, **variables):
    result = run_command("check", "--json", *flags, library, **variables)
    report = json.loads(result.stdout)
    assert result.returncode == (0 if report["passed"] else 1)
    broken = {row["name"]: row for row in report["checks"] if row["status"] in ("fail", "crash")}
    return broken, [row["first"] for row in report["jax"] if row["loads"]], report


def test_nybble_keeps_every_convention(run_command):
    broken, releases, report = check(run_command, nybble.library_path())
    assert broken == {}
    assert releases[0] == "0.4.32"
    for row in report["jax"]:
        for release in (row["first"], row["last"]):
            jaxlib = tuple(map(int, release.split(".")))
            assert hosts.pjrt_version(jaxlib) == row["pjrt"]
            assert hosts.demands_own_version(jaxlib) != row["loads"]


def test_check_finds_what_a_strict_plugin_breaks(run_command, mock):
    broken, releases, _ = check(run_command, mock, **posing("0.70", "needs_strides"))
    assert sorted(broken) == [
        "absent_strides",
        "grown_attributes",
        "grown_structs",
        "older_structs",
    ]
    assert "expected 88, got 72" in broken["older_structs"]["detail"]
    assert releases == ["0.5.0", "0.5.1", "0.6.0", "0.6.2"]

    broken, releases, _ = check(run_command, mock, **posing("0.70"))
    assert "unset_nested_sizes" in broken
    assert releases == []


def test_a_crash_or_a_hang_is_a_finding(run_command, mock):
    broken, releases, _ = check(run_command, mock, **posing("0.70", "crash_in_compile"))
    assert broken["runs_a_program"]["status"] == "crash"
    assert "in PJRT_Client_Compile; it last printed: out of" in broken["runs_a_program"]["detail"]
    assert releases == []
    assert "\x1b" not in run_command("check", mock, **posing("0.70", "crash_in_compile")).stdout

    broken, _, _ = check(run_command, mock, **posing("0.70", "crash_on_load"))
    assert "crashed (Aborted) in GetPjrtApi" in broken["loads"]["detail"]
    broken, _, _ = check(run_command, mock, "--timeout", 2, **posing("0.70", "hang_in_create"))
    assert "no answer in 2 s in PJRT_Client_Create" in broken["creates_a_client"]["detail"]


def test_the_command_runs_programs_only_in_its_own_plugin(tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "lib").mkdir()
    line = [shutil.copy(command_path(), tmp_path / "bin"), "run", "-"]

    def complaint():
        result = subprocess.run(line, input="", capture_output=True, text=True)
        assert result.returncode == 1
        return result.stderr

    assert "libpjrt_nybble.so is missing" in complaint()
    shutil.copy(nybble.bridge_path(), tmp_path / "lib" / "libpjrt_nybble.so")
    assert "is not the plugin of Nybble" in complaint()
