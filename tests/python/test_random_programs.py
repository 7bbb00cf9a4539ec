"""Optimised programs give what unoptimised ones do, in either tier and on any number of threads.

For a long run, set NYBBLE_TEST_SEEDS to a range such as 0:5000.
"""

import os

import jax
import numpy as np
import pytest
from command import evaluate
from random_programs import comparable, random_function, random_inputs, random_members

SEEDS = range(*map(int, os.environ.get("NYBBLE_TEST_SEEDS", "0:40").split(":")))
PLAIN = {"optimize": 0, "fold": 0, "tier": "interpreter", "threads": 1}
OPTIMISED = [
    {"tier": "interpreter", "threads": 2, "guard_pages": "after"},
    {"tier": "quick", "threads": 3, "guard_pages": "after"},
    {"tier": "native", "threads": 1, "guard_pages": "before"},
    {"tier": "native", "threads": 5, "guard_pages": "after"},
]


def check_against_plain(function, inputs, tmp_path):
    with jax.enable_x64(True):
        lowered = jax.jit(function, keep_unused=True).lower(*inputs)
    text = lowered.as_text()
    (tmp_path / "program.mlir").write_text(text)
    types = [result.dtype for result in lowered.out_info]
    with np.errstate(invalid="ignore"):
        expected = [comparable(x) for x in evaluate(tmp_path, text, inputs, types, **PLAIN)]
        for settings in OPTIMISED:
            results = evaluate(tmp_path, text, inputs, types, **settings)
            for result, plain in zip(results, expected, strict=True):
                np.testing.assert_array_equal(
                    comparable(result), plain, f"{settings} in {tmp_path}"
                )


@pytest.mark.parametrize("seed", SEEDS)
def test_optimising_changes_nothing(seed, tmp_path):
    check_against_plain(random_function(seed), random_inputs(seed), tmp_path)


@pytest.mark.parametrize("seed", SEEDS[: max(len(SEEDS) // 4, 1)])
def test_cutting_a_loop_changes_nothing(seed, tmp_path):
    check_against_plain(*random_members(seed), tmp_path)


@pytest.mark.parametrize("seed", SEEDS[: max(len(SEEDS) // 2, 1)])
def test_putting_members_last_changes_nothing(seed, tmp_path):
    check_against_plain(*random_members(seed, steps=5), tmp_path)


def rounding_program(x, w):
    """Sums whose last bits depend on their order: tiled, split and shared between threads."""
    scores = jax.nn.softmax(x @ w)
    mixed = jax.nn.standardize(scores @ w.mT + jax.numpy.sin(x))
    return mixed, scores.sum((0, 1)), (mixed * x).sum(), x.cumsum(1), x[0].T @ scores[0]


@pytest.mark.parametrize("seed", SEEDS[: max(len(SEEDS) // 8, 1)])
def test_large_float_programs_keep_their_bits(seed, tmp_path):
    rng = np.random.default_rng(seed)
    batch, rows, depth, columns = rng.integers([1, 40, 3, 20], [24, 300, 90, 200])
    shapes = (batch, rows, depth), (batch, depth, columns)
    inputs = [rng.standard_normal(shape, np.float32) for shape in shapes]
    text = jax.jit(rounding_program).lower(*inputs).as_text()
    first, *others = (
        evaluate(tmp_path, text, inputs, [np.float32] * 5, **settings) for settings in OPTIMISED
    )
    for results in others:
        assert [x.tobytes() for x in results] == [x.tobytes() for x in first]
