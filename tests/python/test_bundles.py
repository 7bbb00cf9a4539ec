"""A run of tiny tasks is one kernel."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_array_equal


def many_small_steps(xp, steps, x, w, i):
    kept = []
    for step in range(steps):
        y = (x[:, :, None] * w).sum(1) % 101
        x = xp.sort(y, axis=1) if step % 5 == 0 else y[::-1] + y.max(0)
        x = x + (xp.arange(4)[:, None] == i % 4) * x[(i + step) % 4]
        if step % 7 == 0:
            kept += [x.reshape(-1), x.sum(), y[1]]
    return x, w, kept


@pytest.mark.parametrize("tier", ["interpreter", "quick", "native"])
@pytest.mark.parametrize("steps", [6, 70])
def test_early_results_and_arguments_stay_whole(tier, steps):
    rng = np.random.default_rng(0)
    x, w = rng.integers(0, 9, (4, 6), np.int32), rng.integers(0, 9, (6, 6), np.int32)
    run = jax.jit(
        lambda *a: many_small_steps(jnp, steps, *a), compiler_options={"nybble_tier": tier}
    )
    arguments = jax.device_put((x, w))
    for i in range(3):
        jax.tree.map(assert_array_equal, run(*arguments, i), many_small_steps(np, steps, x, w, i))
