"""lax.ragged_dot multiplies each group's range alone, and gives what NumPy does."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

ROWS, DEPTH, COLUMNS = 90, 64, 40
SIZES = {
    "uneven": [1, 0, 60, 2, 27],
    "short of the rows": [0, 7, 0, 30, 0],
    "past the rows": [50, 30, 30, 9, 1],
    "negative, so that groups overlap": [40, -15, 30, -60, 20],
    "none": [0] * 5,
}


def integers(*shape):
    return np.random.default_rng(len(shape)).integers(-7, 8, shape).astype(np.float32)


def masks_of(sizes):
    ends = np.cumsum(sizes, -1)[..., None]
    return (ends - sizes[..., None] <= np.arange(ROWS)) & (np.arange(ROWS) < ends)


def run_grouped(function, *arrays, products=1):
    compiled = jax.jit(function).lower(*arrays).compile()
    assert compiled.as_text().count("ragged ") >= products
    return compiled(*arrays)


@pytest.mark.parametrize("sizes", SIZES.values(), ids=SIZES)
def test_values_and_gradients(sizes):
    x, w, dy = integers(ROWS, DEPTH), integers(5, DEPTH, COLUMNS), integers(ROWS, COLUMNS)
    sizes = np.int32(sizes)

    def with_gradients(x, w, sizes, dy):
        y, pull_back = jax.vjp(lambda x, w: lax.ragged_dot(x, w, sizes), x, w)
        return y, *pull_back(dy)

    y, dx, dw = run_grouped(with_gradients, x, w, sizes, dy, products=3)
    masks = masks_of(sizes)
    np.testing.assert_array_equal(y, np.einsum("gm,mk,gkn->mn", masks, x, w))
    np.testing.assert_array_equal(dx, np.einsum("gm,mn,gkn->mk", masks, dy, w))
    np.testing.assert_array_equal(dw, np.einsum("gm,mk,mn->gkn", masks, x, dy))


@pytest.mark.parametrize(
    ("dtype", "result"), [(jnp.bfloat16, np.float32), (np.int8, np.int32), (np.float64, np.float64)]
)
@pytest.mark.parametrize("size_type", [np.uint32, np.int64])
def test_types(x64, dtype, result, size_type):
    x, w, sizes = integers(ROWS, DEPTH), integers(5, DEPTH, COLUMNS), np.array(SIZES["uneven"])
    actual = run_grouped(
        lambda *arrays: lax.ragged_dot(*arrays, preferred_element_type=result),
        *(x.astype(dtype), w.astype(dtype), sizes.astype(size_type)),
    )
    np.testing.assert_array_equal(actual, np.einsum("gm,mk,gkn->mn", masks_of(sizes), x, w))


@pytest.mark.parametrize("group", [32, DEPTH])
@pytest.mark.parametrize("sizes", ["uneven", "negative, so that groups overlap"])
def test_packed_experts_stay_packed(sizes, group, capfd):
    x, w, sizes = integers(ROWS, DEPTH), integers(2, 5, DEPTH, COLUMNS), np.int32(SIZES[sizes])
    scales = np.exp2(integers(2, 5, DEPTH // group, COLUMNS) % 3)

    def layer(x, w, scales, sizes, index):
        experts = w[index].astype(x.dtype) * jnp.repeat(scales[index], group, 1)
        return lax.ragged_dot(x, experts, sizes)

    explained = jax.jit(layer, compiler_options={"nybble_explain": True})
    actual = explained(x, w.astype(jnp.int4), scales, sizes, 1)
    report = capfd.readouterr().err
    assert "right packed i4" in report and "NOT PACKED" not in report
    expected = np.einsum("gm,mk,gkn->mn", masks_of(sizes), x, w[1] * np.repeat(scales[1], group, 1))
    np.testing.assert_allclose(actual, expected, atol=1e-2)


def test_each_member_of_a_batch_has_its_own_groups():
    x, w = integers(5, ROWS, DEPTH), integers(5, 5, DEPTH, COLUMNS)
    sizes = np.int32(list(SIZES.values()))
    actual = run_grouped(jax.vmap(lax.ragged_dot), x, w, sizes)
    np.testing.assert_array_equal(actual, np.einsum("bgm,bmk,bgkn->bmn", masks_of(sizes), x, w))


def test_an_expert_without_rows_is_not_read():
    x, w, sizes = integers(ROWS, DEPTH), integers(5, DEPTH, COLUMNS), np.int32(SIZES["uneven"])
    expected = np.einsum("gm,mk,gkn->mn", masks_of(sizes), x, w)
    w[1] = np.nan
    np.testing.assert_array_equal(run_grouped(lax.ragged_dot, x, w, sizes), expected)
