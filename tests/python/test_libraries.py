"""Some programs of the benchmark of scientific libraries, under both names of the platform."""

import sys

import jax
import numpy as np
import pytest
from conftest import ROOT

sys.path.append(str(ROOT / "bench"))
from libraries import LIBRARY_PROGRAMS

NAMES = [
    "Diffrax: stiff van der Pol and gradient",
    "Diffrax: 200 stochastic paths",
    "Optimistix: 100 curve fits",
    "BlackJAX: 64 chains of HMC",
    "jax.experimental.sparse: conjugate gradients",
    "tinygp: gradient of a quasiseparable likelihood",
]
PROGRAMS = [program for program in LIBRARY_PROGRAMS if program.name in NAMES]


def result_of(program, platform, **options):
    with jax.enable_x64(program.x64), jax.default_device(jax.devices(platform)[0]):
        function, inputs = program.build(np.random.default_rng(0))
        results = jax.tree.leaves(jax.jit(function, compiler_options=options)(*inputs))
        return np.concatenate([np.ravel(leaf) for leaf in results])


@pytest.fixture(scope="module")
def expected():
    """XLA:CPU's results. A library's own solver is what a user would compare with."""
    assert len(PROGRAMS) == len(NAMES)
    return {program.name: result_of(program, "cpu") for program in PROGRAMS}


def assert_agrees(program, result, expected):
    reference = expected[program.name]
    assert np.linalg.norm(result - reference) <= program.tolerance * np.linalg.norm(reference)


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda program: program.name)
def test_in_native_code(program, expected):
    assert_agrees(program, result_of(program, "nybble", nybble_tier="native"), expected)


def test_under_the_name_cpu(run_python, expected, tmp_path):
    code = f"""
        import sys
        sys.path.append({str(ROOT / "tests" / "python")!r})
        import jax, numpy, test_libraries as tests
        assert "Nybble" in repr(jax.devices()[0])
        results = [tests.result_of(program, "cpu") for program in tests.PROGRAMS]
        numpy.savez({str(tmp_path / "results.npz")!r}, *results)
    """
    process = run_python(code, NYBBLE_PLATFORM="cpu")
    assert process.returncode == 0, process.stderr
    for program, result in zip(PROGRAMS, np.load(tmp_path / "results.npz").values(), strict=True):
        assert_agrees(program, result, expected)
