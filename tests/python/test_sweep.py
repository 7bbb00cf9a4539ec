"""Every public function of JAX's main modules compiles and runs, whatever a release lowers it to.

The reference is the ufunc of the same name in NumPy or SciPy. Any other function is compared with
JAX's own CPU backend: other tests hold the ops to the specification.
"""

import functools
import re

import jax
import jax.numpy as jnp
import jax.scipy.special
import numpy as np
import pytest
import scipy.special
from sweep_arguments import as_program, find_arguments, public_functions

MODULES = [jnp, jnp.fft, jnp.linalg, jax.lax, jax.lax.linalg, jax.nn, jax.random, jax.scipy.special]
FUNCTIONS = {name: f for module in MODULES for name, f in public_functions(module).items()}
NAMESAKES = {"numpy": np, "scipy.special": scipy.special}
# Their values are unspecified.
ONLY_RUN = re.compile(r"\.(empty|rng_uniform|create_token)")


@functools.cache
def arguments_of(name):
    return find_arguments(name, FUNCTIONS[name])


def numbers_in(results):
    def numbers(x):
        is_key = jax.dtypes.issubdtype(x.dtype, jax.dtypes.prng_key)
        return np.asarray(jax.random.key_data(x) if is_key else x).astype(np.complex128)

    return [numbers(x) for x in jax.tree.leaves(results)]


def run_on(backend, program, arrays):
    with jax.default_device(jax.devices(backend)[0]):
        return jax.jit(program)(*jax.device_put(arrays, jax.devices(backend)[0]))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", FUNCTIONS)
def test_function(name):
    if arguments_of(name) is None:
        pytest.skip("no arguments were found with which it gives arrays")
    program, arrays = as_program(FUNCTIONS[name], *arguments_of(name))
    try:
        results = run_on("nybble", program, arrays)
    except NotImplementedError:
        with pytest.raises(NotImplementedError):
            run_on("cpu", program, arrays)
        pytest.skip("this JAX has it only for accelerators")
    if ONLY_RUN.search(name):
        assert jax.tree.leaves(jax.block_until_ready(results))
        return
    module, _, own_name = name.rpartition(".")
    namesake = getattr(NAMESAKES.get(module), own_name, None)
    args, kwargs = arguments_of(name)
    if isinstance(namesake, np.ufunc) and not kwargs:
        expected = namesake(*args)
    else:
        expected = run_on("cpu", program, arrays)
    for ours, theirs in zip(numbers_in(results), numbers_in(expected), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=2e-4, atol=1e-5)


@pytest.mark.parametrize("module", MODULES, ids=lambda module: module.__name__)
def test_few_functions_lack_arguments(module):
    names = list(public_functions(module))
    lacking = [name for name in names if arguments_of(name) is None]
    assert len(lacking) <= 0.15 * len(names), lacking
