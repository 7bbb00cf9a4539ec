"""Optimised programs give what unoptimised ones do, in either tier and on any number of threads.

For a long run, set NYBBLE_TEST_SEEDS to a range such as 0:5000.
"""

import os

import jax
import numpy as np
import pytest
from command import evaluate
from random_programs import is_inexact, random_function, random_inputs

SEEDS = range(*map(int, os.environ.get("NYBBLE_TEST_SEEDS", "0:40").split(":")))
PLAIN = {"optimize": 0, "fold": 0, "tier": "interpreter", "threads": 1}
OPTIMISED = [
    {"tier": "interpreter", "threads": 2},
    {"tier": "native", "threads": 1},
    {"tier": "native", "threads": 5},
]


def comparable(array):
    """Tells the two zeros apart, but not one NaN from another."""
    if not is_inexact(array.dtype):
        return array.astype(np.int64)
    parts = np.stack([array.real, array.imag]) if array.dtype == np.complex64 else array
    parts = parts.astype(np.float64)
    return np.where(np.isnan(parts), np.nan, parts).view(np.int64)


@pytest.mark.parametrize("seed", SEEDS)
def test_optimising_changes_nothing(seed, tmp_path):
    inputs = random_inputs(seed)
    with jax.enable_x64(True):
        lowered = jax.jit(random_function(seed), keep_unused=True).lower(*inputs)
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
