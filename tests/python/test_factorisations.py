"""The factorisations that Nybble has of its own, against NumPy's and SciPy's."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.linalg
from command import evaluate
from jax import lax

pytestmark = pytest.mark.usefixtures("x64")

each_type = pytest.mark.parametrize("dtype", [np.float32, np.float64, np.complex64, np.complex128])


def sample(shape, dtype):
    real, imaginary = np.random.default_rng(0).standard_normal((2, *shape))
    return (real + 1j * imaginary if np.dtype(dtype).kind == "c" else real).astype(dtype)


def positive_definite(batch, n, dtype):
    a = sample((batch, n, n), dtype)
    return (a @ a.conj().swapaxes(1, 2) / n + np.eye(n)).astype(dtype)


def assert_close(actual, expected):
    tolerance = 100 * np.finfo(actual.dtype).eps * np.abs(expected).max()
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance)


@each_type
@pytest.mark.parametrize(("batch", "n"), [(2, 1), (1, 6), (300, 5), (37, 7), (3, 17), (1, 230)])
def test_cholesky(dtype, batch, n):
    a = positive_definite(batch, n, dtype)
    with_junk = np.tril(a) + np.triu(np.full_like(a, np.nan), 1)
    assert_close(lax.linalg.cholesky(with_junk, symmetrize_input=False), np.linalg.cholesky(a))


def test_upper_cholesky(tmp_path):
    a = positive_definite(2, 40, np.complex64)
    tensor = "tensor<2x40x40xcomplex<f32>>"
    program = f"""func.func @main(%a: {tensor}) -> {tensor} {{
      %u = stablehlo.cholesky %a, lower = false : {tensor}
      return %u : {tensor}
    }}"""
    [upper] = evaluate(tmp_path, program, [np.triu(a)], [np.complex64])
    assert_close(upper, np.linalg.cholesky(a).conj().swapaxes(1, 2))


def test_cholesky_of_an_indefinite_matrix_is_nan():
    factors = lax.linalg.cholesky(np.array([np.eye(2), [[1, 2], [2, 1]]], np.float32))
    np.testing.assert_array_equal(factors, [np.eye(2), [[np.nan, 0], [np.nan, np.nan]]])


@each_type
@pytest.mark.parametrize(("n", "others"), [(3, 1), (6, 5), (15, 3), (19, 150), (75, 21)])
def test_triangular_solve(dtype, n, others):
    a = positive_definite(2, n, dtype) + sample((2, n, n), dtype) / (4 * n)
    for left, lower, transpose, conjugate, unit in itertools.product([False, True], repeat=5):
        matrix = np.tril(a) if lower else np.triu(a)
        matrix = np.where(np.eye(n, dtype=bool) & unit, 1, matrix)
        matrix = matrix.swapaxes(1, 2) if transpose else matrix
        inverse = np.linalg.inv((matrix.conj() if conjugate else matrix).astype(complex))
        b = sample((2, n, others) if left else (2, others, n), dtype)
        x = lax.linalg.triangular_solve(
            a,
            b,
            left_side=left,
            lower=lower,
            transpose_a=transpose,
            conjugate_a=conjugate,
            unit_diagonal=unit,
        )
        assert_close(x, inverse @ b if left else b @ inverse)


@each_type
@pytest.mark.parametrize("full", [False, True])
@pytest.mark.parametrize("shape", [(1, 1), (4, 9), (150, 70), (40, 90)])
def test_qr(dtype, full, shape):
    a = sample((2, *shape), dtype)
    q, r = lax.linalg.qr(a, full_matrices=full)
    expected_q, expected_r = scipy.linalg.qr(a[1], mode="full" if full else "economic")
    assert_close(q[1], expected_q)
    assert_close(r[1], expected_r)


@each_type
@pytest.mark.parametrize(
    ("batch", "n"), [(1, 1), (1, 2), (1, 4), (1, 6), (37, 3), (19, 32), (2, 33)]
)
def test_lu(dtype, batch, n):
    a = sample((batch, n, n), dtype)
    factors, pivots, _ = lax.linalg.lu(a)
    expected = [scipy.linalg.lu_factor(matrix) for matrix in a]
    assert_close(factors, np.array([each[0] for each in expected]))
    np.testing.assert_array_equal(pivots, [each[1] for each in expected])


@pytest.mark.skipif(not hasattr(lax.linalg, "ormqr"), reason="This JAX has no ormqr.")
@each_type
@pytest.mark.parametrize(("shape", "sides"), [((83, 3), 1), ((5, 9), 4), ((90, 70), 40)])
def test_ormqr(dtype, shape, sides):
    a, c = sample((2, *shape), dtype), sample((2, shape[0], sides), dtype)[::-1]
    raw = [scipy.linalg.qr(matrix, mode="raw")[0] for matrix in a]
    reflectors, scales = (np.stack(parts) for parts in zip(*raw, strict=True))
    q = np.stack([scipy.linalg.qr(matrix)[0] for matrix in a])
    assert_close(lax.linalg.ormqr(reflectors, scales, c), q @ c)
    adjoint = q.conj().swapaxes(1, 2)
    assert_close(lax.linalg.ormqr(reflectors, scales, c, transpose=True), adjoint @ c)


def test_a_loop_of_factorisations_in_pieces():
    def step(xp, a):
        return a + 0.01 * xp.abs(xp.linalg.qr(a)[0])

    expected = a = sample((203, 12, 3), np.float64)
    compiled = (
        jax.jit(lambda a: lax.fori_loop(0, 20, lambda _, a: step(jnp, a), a)).lower(a).compile()
    )
    assert "pieces" in compiled.as_text()
    for _ in range(20):
        expected = step(np, expected)
    assert_close(compiled(a), expected)


@pytest.mark.parametrize("n", [4, 7])
def test_a_bad_matrix_leaves_the_others_of_its_batch_alone(n):
    a = positive_definite(21, n, np.float32)
    spoilt, good = a.copy(), np.arange(21) % 5 != 2
    spoilt[2::10], spoilt[7::10] = 0, np.nan
    assert_close(jnp.linalg.inv(spoilt)[good], np.linalg.inv(a)[good])
    assert_close(jnp.linalg.cholesky(spoilt)[good], np.linalg.cholesky(a)[good])
    assert jnp.linalg.det(spoilt)[2] == 0
    assert np.isnan(jnp.linalg.cholesky(spoilt)[~good, 3, 3]).all()


def test_all_of_these_as_lapack_calls(run_python):
    """JAX lowers them so for a platform that is named cpu."""
    code = f"import pytest; raise SystemExit(pytest.main([{__file__!r}, '-k', 'not lapack']))"
    result = run_python(code, NYBBLE_PLATFORM="cpu")
    assert result.returncode == 0, result.stdout
