"""Complex values through every kind of op, against NumPy in extended precision."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from command import evaluate_op
from jax import lax

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@pytest.fixture(params=[np.complex64, np.complex128])
def dtype(request):
    with jax.enable_x64():
        yield request.param


def random_complex(dtype, *shape, seed=0):
    parts = np.random.default_rng(seed).normal(size=(2, *shape))
    return (parts[0] + 1j * parts[1]).astype(dtype)


def assert_close(actual, expected, epsilons=8):
    actual = np.asarray(actual)
    limits = np.finfo(actual.dtype)
    np.testing.assert_allclose(
        actual, expected, rtol=epsilons * limits.eps, atol=4 * limits.smallest_subnormal
    )


# These go through the command, because JAX would replace some by formulas of its own.
@pytest.mark.parametrize(
    ("op", "reference"),
    {
        "stablehlo.sqrt": np.sqrt,
        "stablehlo.cbrt": lambda z: z ** (1 / np.longdouble(3)),
        "stablehlo.exponential": np.exp,
        "stablehlo.exp2": np.exp2,
        "stablehlo.exponential_minus_one": np.expm1,
        "stablehlo.log": np.log,
        "stablehlo.log2": np.log2,
        "stablehlo.log_plus_one": np.log1p,
        "stablehlo.logistic": lambda z: 1 / (1 + np.exp(-z)),
        "stablehlo.sine": np.sin,
        "stablehlo.cosine": np.cos,
        "stablehlo.tan": np.tan,
        "stablehlo.tanh": np.tanh,
        "chlo.sinh": np.sinh,
        "chlo.cosh": np.cosh,
        "chlo.asin": np.arcsin,
        "chlo.acos": np.arccos,
        "chlo.atan": np.arctan,
        "chlo.asinh": np.arcsinh,
        "chlo.acosh": np.arccosh,
        "chlo.atanh": np.arctanh,
        "chlo.square": np.square,
        "chlo.conj": np.conj,
    }.items(),
)
def test_functions(op, reference, dtype, tmp_path):
    z = 3 * random_complex(dtype, 500)
    assert_close(evaluate_op(tmp_path, op, z), reference(z.astype(np.clongdouble)))


def huge_and_tiny(dtype):
    limits = np.finfo(dtype)
    sizes = np.array([4 * limits.tiny, 1e-25, 0.75, 1e25, limits.max / 2], limits.dtype)
    parts = np.concatenate([sizes, -sizes])
    return (parts[:, None] + 1j * parts).astype(dtype).ravel()


def test_huge_and_tiny_parts(dtype, tmp_path):
    z = huge_and_tiny(dtype)
    exact = z.astype(np.clongdouble)
    assert_close(lax.abs(z), abs(exact))
    assert_close(lax.sign(z).imag, exact.imag / abs(exact))
    assert_close(lax.rsqrt(z), 1 / np.sqrt(exact))
    assert_close(lax.div(z, z.conj()), exact / exact.conj())
    assert_close(evaluate_op(tmp_path, "stablehlo.sqrt", z), np.sqrt(exact))
    assert_close(evaluate_op(tmp_path, "stablehlo.log", z), np.log(exact))


def test_tanh_with_an_infinite_part(dtype):
    z = np.array([complex(np.inf, 1), complex(30, np.inf)], dtype)
    result = np.asarray(lax.tanh(z))
    np.testing.assert_array_equal([result.real, result.imag], [[1, np.nan], [0, np.nan]])


@pytest.mark.parametrize("name", ["sqrt", "log", "asin", "acos", "acosh", "atanh"])
def test_the_sign_of_zero_picks_the_side_of_a_branch_cut(name, dtype, tmp_path):
    z = np.array([complex(-4, 0.0), complex(-4, -0.0)], dtype)
    op = f"chlo.{name}" if name.startswith("a") else f"stablehlo.{name}"
    assert_close(evaluate_op(tmp_path, op, z), getattr(np, name.replace("a", "arc", 1))(z))


def test_logarithms_keep_small_real_parts(dtype, tmp_path):
    z = np.exp(1j * np.linspace(0.1, 3, 50)).astype(np.complex64).astype(dtype)
    x, y = z.real.astype(np.longdouble), z.imag.astype(np.longdouble)
    assert_close(evaluate_op(tmp_path, "stablehlo.log", z).real, np.log1p(x * x - 1 + y * y) / 2)
    small = np.array([2.0**-40 * 1j], dtype)
    assert_close(evaluate_op(tmp_path, "stablehlo.log_plus_one", small).real, 2.0**-81)


def test_powers_and_division_by_zero(dtype):
    a, b = random_complex(dtype, 50), random_complex(dtype, 50, seed=1)
    assert_close(a ** jnp.asarray(b), a.astype(np.clongdouble) ** b, epsilons=32)
    np.testing.assert_array_equal(lax.pow(np.zeros(2, dtype), np.array([0, 2], dtype)), [1, 0])
    assert lax.div(dtype(1 - 1j), dtype(0)) == complex(np.inf, -np.inf)
    assert lax.div(dtype(1 - 1j), dtype(complex(np.inf, np.inf))) == 0
    assert lax.div(dtype(complex(np.inf, np.nan)), dtype(1 + 1j)) == complex(np.inf, -np.inf)


@pytest.mark.parametrize(
    "program",
    [
        lambda xp, z: xp.pad(z.T[::-1, 1:], 1, constant_values=2j).reshape(-1),
        lambda xp, z: xp.concatenate([z, z[np.array([3, 0])] * 1j]),
        lambda xp, z: xp.where(z.real > 0, z, 1 - 1j),
        lambda xp, z: z.sum(0) + z.prod(0) + z.max(0) - z.min(0),
        lambda xp, z: xp.cumsum(z, 1) + xp.cumprod(z, 0),
        lambda xp, z: xp.sort(xp.round(z), 1),
        lambda xp, z: z @ z.conj().T + z.real @ z.T,
        lambda xp, z: xp.tile(z, (9, 9)) @ xp.tile(z[0], 9) / 9,
        lambda xp, z: xp.tile(z, (9, 2)) @ xp.tile(z.T, (2, 3)) / 2,
        lambda xp, z: xp.convolve(z[0], z[1, :3]),
        lambda xp, z: xp.fft.fft(z * z) + z,
    ],
)
def test_programs(program, dtype):
    z = random_complex(dtype, 5, 7)
    tolerance = 100 * np.finfo(dtype).eps
    actual = jax.jit(lambda z: program(jnp, z))(z)
    np.testing.assert_allclose(actual, program(np, z), rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("name", ["add", "multiply"])
def test_scatter(name, dtype):
    target, updates = random_complex(dtype, 4), random_complex(dtype, 3, seed=1)
    indices = np.array([2, 0, 2])
    actual = getattr(jnp.asarray(target).at[indices], name)(updates)
    expected = target.copy()
    getattr(np, name).at(expected, indices, updates)
    assert_close(actual, expected)


def test_loops_and_branches(dtype):
    def step(i, state, c):
        return lax.cond(i % 2 == 0, lambda z: z * z + c, jnp.conj, state)

    c = random_complex(dtype, 6) / 4
    actual = jax.jit(lambda c: lax.fori_loop(0, 3, lambda i, z: step(i, z, c), c))(c)
    assert_close(actual, np.conj(c * c + c) ** 2 + c)
