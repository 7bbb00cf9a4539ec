"""Dense products through JAX, against NumPy."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

SIZES = dict(a=2, b=3, c=5, m=19, n=37, k=70, j=4, o=1)


def operands(spec, dtype):
    rng = np.random.default_rng(0)
    sides = spec.split("->")[0].split(",")
    return [rng.integers(-9, 9, [SIZES[axis] for axis in side]).astype(dtype) for side in sides]


@pytest.mark.parametrize(
    "spec",
    [
        "mk,kn->mn", "km,nk->nm", "k,kn->n", "mk,k->m", "k,k->", "m,n->mn", "mo,on->mn",
        "bmk,bkn->bmn", "mbk,nbk->bmn", "amk,kn->amn", "mka,kn->amn", "mjk,kjn->mn",
        "mjk,jnk->mn", "jmk,jnk->mn", "abmk,abkn->abmn", "amkb,kcn->ambcn", "bk,bk->b",
        "kab,kba->ka", "nab,nbc->nac",
    ],
)  # fmt: skip
@pytest.mark.parametrize("optimize", [True, False])
def test_any_arrangement_of_axes(spec, optimize):
    a, b = operands(spec, np.float32)
    product = jax.jit(
        lambda a, b: jnp.einsum(spec, a, b), compiler_options={"nybble_optimize": optimize}
    )
    np.testing.assert_array_equal(product(a, b), np.einsum(spec, a, b))


@pytest.mark.parametrize(
    "view",
    [
        lambda xp, a: a[3:22, 5:75],
        lambda xp, a: a[::2, 1::2][:19, :70],
        lambda xp, a: a[:19, :70][::-1, ::-1],
        lambda xp, a: a.T[:19, :70],
        lambda xp, a: xp.broadcast_to(a[0, :70], (19, 70)),
        lambda xp, a: xp.broadcast_to(a[:19, :1], (19, 70)),
        lambda xp, a: xp.repeat(a[:19, :35], 2, axis=1),
        lambda xp, a: xp.tile(a[:19, :7], (1, 10)),
        lambda xp, a: a[:35, :38].T.reshape(19, 70),
        lambda xp, a: a[:19, :70].T.reshape(19, 70),
        lambda xp, a: a[xp.arange(19) * 3 % 7, :70],
    ],
)
def test_views_are_read_in_place(view):
    rng = np.random.default_rng(0)
    a = rng.integers(-9, 9, (150, 150)).astype(np.float32)
    b = rng.integers(-9, 9, (70, 37)).astype(np.float32)
    both = jax.jit(lambda a, b: (view(jnp, a) @ b, b.T @ view(jnp, a).T))(a, b)
    np.testing.assert_array_equal(both[0], view(np, a) @ b)
    np.testing.assert_array_equal(both[1], (view(np, a) @ b).T)


@pytest.mark.parametrize("start", [-5, 0, 7, 500])
def test_dynamic_slices_are_clamped(start):
    a, b = operands("kk,nn->", np.float32)
    product = jax.jit(
        lambda a, b, i: lax.dynamic_slice(a, (i, i), (20, 37), allow_negative_indices=False) @ b
    )
    row, column = np.clip(start, 0, [50, 33])
    np.testing.assert_array_equal(product(a, b, start), a[row : row + 20, column : column + 37] @ b)


@pytest.mark.parametrize(
    ("left", "right", "result"),
    [
        ("int8", "int8", "int32"), ("uint8", "int8", "int32"), ("int4", "int8", "int32"),
        ("int8", "int8", "int8"), ("uint16", "uint16", "uint32"), ("int32", "int32", "int32"),
        ("int4", "int4", "int32"), ("int16", "int16", "int32"), ("uint8", "uint8", "int32"),
    ],
)  # fmt: skip
@pytest.mark.parametrize("rows", [1, 40])
def test_integers_are_exact(left, right, result, rows):
    rng = np.random.default_rng(0)
    a = rng.integers(jnp.iinfo(left).min, jnp.iinfo(left).max + 1, (rows, 2501))
    b = rng.integers(jnp.iinfo(right).min, jnp.iinfo(right).max + 1, (2501, 33))
    a[0], b[:, 0] = jnp.iinfo(left).max, jnp.iinfo(right).max
    product = jax.jit(lambda a, b: a.astype(result) @ b.astype(result))
    np.testing.assert_array_equal(product(a.astype(left), b.astype(right)), (a @ b).astype(result))


def test_booleans_are_an_or_of_ands():
    rng = np.random.default_rng(0)
    a, b = rng.random((20, 256)) < 0.05, rng.random((256, 30)) < 0.05
    a[0], b[:, 0] = True, True
    np.testing.assert_array_equal(lax.dot(a, b), a @ b)


@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "float8_e4m3fn"])
def test_narrow_floats_round_once(dtype):
    a, b = (x / 8 for x in operands("mk,kn->mn", np.float32))
    expected = (a @ b).astype(dtype).astype(np.float32)
    result = lax.dot(a.astype(dtype), b.astype(dtype))
    np.testing.assert_array_equal(np.asarray(result).astype(np.float32), expected)


def test_a_conversion_that_rounds_is_kept():
    a, b = operands("mk,kn->mn", np.float32)
    a += 1 / 1024
    product = jax.jit(lambda a, b: a.astype(jnp.bfloat16).astype(jnp.float32) @ b)
    np.testing.assert_array_equal(product(a, b), a.astype(jnp.bfloat16).astype(np.float32) @ b)
