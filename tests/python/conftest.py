"""Nybble is the default backend of every test, with jax.devices("cpu") beside it."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from nybble.paths import command_path

os.environ["JAX_PLATFORMS"] = os.environ.get("NYBBLE_PLATFORM", "nybble")

ROOT = Path(__file__).resolve().parents[2]


def _run(command, variables):
    merged = {**os.environ, **variables}
    environment = {name: str(value) for name, value in merged.items() if value is not None}
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=600)


@pytest.fixture
def run_python():
    """Runs code in a fresh process. Keywords set variables, and None unsets one."""
    return lambda code, **variables: _run([sys.executable, "-c", textwrap.dedent(code)], variables)


@pytest.fixture
def run_command():
    """The same for the nybble command."""
    return lambda *words, **variables: _run([command_path(), *map(str, words)], variables)


def pytest_configure():
    """Eight devices in this process, and the usual one in those that it starts."""
    import jax

    jax.config.update("jax_num_cpu_devices", 8)


@pytest.fixture
def x64():
    import jax

    with jax.enable_x64(True):
        yield


@pytest.fixture
def build_folder():
    return Path(os.environ.get("NYBBLE_BUILD", ROOT / "build"))
