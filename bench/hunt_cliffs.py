"""Races generated programs against XLA:CPU, and shrinks those that lose or disagree."""

import argparse
import statistics
import sys
from collections.abc import Iterator
from dataclasses import replace

import jax
import numpy as np
from programs.generated import Recipe, random_recipe
from timing import BACKENDS, compiled_on, race

# Of a call. Both backends spend about this much in JAX.
NEGLIGIBLE_SECONDS = 10e-6


def agrees(recipe: Recipe, ours: jax.Array, theirs: jax.Array) -> bool:
    got, expected = np.asarray(ours, np.float64), np.asarray(theirs, np.float64)
    error = np.linalg.norm(got - expected) / (np.linalg.norm(expected) + 1e-3 * got.size**0.5)
    return bool(error < (1e-2 if recipe.dtype == "float32" else 1e-8))


def measure(recipe: Recipe, budget: float) -> tuple[float, float, bool]:
    """Nybble's speed as a multiple of XLA:CPU's, its time, and whether the results agree."""
    function, inputs = recipe.build()
    calls = {backend: compiled_on(backend, function, *inputs) for backend in BACKENDS}
    ours, theirs = race(calls, budget, rounds=1 if budget < 0.05 else 3).values()
    ratio = (theirs + NEGLIGIBLE_SECONDS) / (ours + NEGLIGIBLE_SECONDS)
    return ratio, ours, agrees(recipe, *(call() for call in calls.values()))


def agrees_op_by_op(recipe: Recipe) -> bool:
    """XLA:CPU may compute one value twice, and differently, which spoils the gradient of a max."""
    function, inputs = recipe.build()
    with jax.default_device(jax.devices("cpu")[0]):
        expected = function(*jax.device_put(inputs))
    return agrees(recipe, compiled_on("nybble", function, *inputs)(), expected)


def simpler(recipe: Recipe) -> Iterator[Recipe]:
    for i in range(len(recipe.steps) if len(recipe.steps) > 1 else 0):
        yield replace(recipe, steps=recipe.steps[:i] + recipe.steps[i + 1 :])
    if recipe.form != "once":
        yield replace(recipe, form="once")


def shrink(recipe: Recipe, lowest: float) -> Recipe:
    for smaller in simpler(recipe):
        if measure(smaller, 0.02)[0] < lowest:
            return shrink(smaller, lowest)
    return recipe


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the seed of the first program")
    parser.add_argument("--count", type=int, default=1000)
    parser.add_argument("--lowest", type=float, default=0.7, help="the least ratio that passes")
    options = parser.parse_args()
    jax.config.update("jax_enable_x64", True)
    ratios, faults = [], 0
    for seed in range(options.first, options.first + options.count):
        recipe = random_recipe(seed)
        ratio, _, is_same = measure(recipe, 0.01)
        if ratio < options.lowest:
            ratio = measure(recipe, 0.06)[0]
        ratios.append(ratio)
        if not is_same and not agrees_op_by_op(recipe):
            faults += 1
            print(f"{seed}: the results differ: {recipe}", flush=True)
        elif ratio < options.lowest:
            faults += 1
            small = shrink(recipe, options.lowest)
            shrunk, seconds, _ = measure(small, 0.06)
            print(
                f"{seed}: {ratio:.2f}, and {shrunk:.2f} in {1e3 * seconds:.2g} ms: {small}",
                flush=True,
            )
        jax.clear_caches()
    mean, median = statistics.geometric_mean(ratios), statistics.median(ratios)
    print(
        f"{faults} faults. Geometric mean {mean:.2f}, median {median:.2f}, lowest {min(ratios):.2f}"
    )
    sys.exit(faults > 0)


if __name__ == "__main__":
    main()
