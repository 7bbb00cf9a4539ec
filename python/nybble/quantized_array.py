"""Low-bit values with their scales, as a pytree of ordinary JAX arrays."""

from __future__ import annotations

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike, DTypeLike

from nybble.packing import packed_size


@dataclasses.dataclass(frozen=True, eq=False)
class QuantizedArray:
    """Stands for `values * scales * tensor_scale`, with one scale for each group along `axis`.

    Every method is plain JAX, so it runs on any backend.
    """

    values: jax.Array  # Padded with zeros to whole groups.
    scales: jax.Array
    tensor_scale: jax.Array | None  # Broadcasts against the values.
    axis: int  # Negative, so that it still holds when `scan` or `vmap` takes a leading axis away.
    length: int  # Of that axis, without the padding.

    # Makes NumPy leave `ndarray @ self` to us.
    __array_ufunc__ = None

    @property
    def ndim(self) -> int:
        return self.values.ndim

    @property
    def shape(self) -> tuple[int, ...]:
        shape = list(self.values.shape)
        shape[self.axis] = self.length
        return tuple(shape)

    @property
    def group_size(self) -> int:
        return self.values.shape[self.axis] // max(self.scales.shape[self.axis], 1)

    @property
    def nbytes(self) -> int:
        """The memory that it takes on Nybble."""
        return sum(packed_size(array.dtype, array.shape) for array in jax.tree.leaves(self))

    def dequantize(self, dtype: DTypeLike = jnp.float32) -> jax.Array:
        """The numbers that it stands for. Inside `jit`, a product with them stays packed."""
        return _dequantize(self).astype(dtype)

    @property
    def T(self) -> _Transposed:
        """For `@`: the last two axes swapped, with no copy."""
        if self.ndim < 2:
            raise ValueError("only a quantized array of two or more axes has a transpose")
        return _Transposed(self)

    def __getitem__(self, index: Any) -> QuantizedArray:
        """Indexes the first axis: an embedding, a layer or an expert."""
        if isinstance(index, tuple) or index is None or index is ... or self.axis == -self.ndim:
            raise IndexError("only the first axis can be indexed, and only if it has no groups")
        if isinstance(index, int) and not -len(self.values) <= index < len(self.values):
            raise IndexError(f"index {index} is out of range for {len(self.values)} elements")

        def pick(array: jax.Array) -> jax.Array:
            return jnp.broadcast_to(array, (len(self.values), *array.shape[1:]))[index]

        picked: QuantizedArray = jax.tree.map(pick, self)
        return picked

    def __matmul__(self, other: Any) -> jax.Array:
        return _multiply(self, other)

    def __rmatmul__(self, other: Any) -> jax.Array:
        return _multiply(other, self)


@dataclasses.dataclass(frozen=True, eq=False)
class _Transposed:
    T: QuantizedArray

    __array_ufunc__ = None

    def __matmul__(self, other: Any) -> jax.Array:
        return _multiply(self, other)

    def __rmatmul__(self, other: Any) -> jax.Array:
        return _multiply(other, self)


jax.tree_util.register_dataclass(
    QuantizedArray, ["values", "scales", "tensor_scale"], ["axis", "length"]
)
jax.tree_util.register_dataclass(_Transposed, ["T"], [])

Operand = QuantizedArray | _Transposed | ArrayLike


def _padded(array: QuantizedArray) -> jax.Array:
    axis = array.ndim + array.axis
    shape = array.values.shape
    grouped = (*shape[:axis], array.scales.shape[axis], array.group_size, *shape[axis + 1 :])
    scales = jnp.expand_dims(array.scales.astype(jnp.float32), axis + 1)
    numbers = (array.values.astype(jnp.float32).reshape(grouped) * scales).reshape(shape)
    return numbers if array.tensor_scale is None else numbers * array.tensor_scale


@jax.jit
def _dequantize(array: QuantizedArray) -> jax.Array:
    return _padded(array)[tuple(slice(size) for size in array.shape)]


def _expand(operand: Operand) -> tuple[jax.Array, tuple[int, ...]]:
    """The numbers with any padding, and their shape without it."""
    if isinstance(operand, _Transposed):
        numbers, shape = _expand(operand.T)
        return numbers.swapaxes(-1, -2), (*shape[:-2], shape[-1], shape[-2])
    if not isinstance(operand, QuantizedArray):
        return jnp.asarray(operand), jnp.shape(operand)
    return (_padded(operand) if operand.axis >= -2 else _dequantize(operand)), operand.shape


def _pad_to(array: jax.Array, axis: int, size: int) -> jax.Array:
    widths = [(0, 0)] * array.ndim
    widths[axis] = (0, size - array.shape[axis])
    return jnp.pad(array, widths) if widths[axis][1] else array


# Jitted, so that `@` outside `jit` writes out no wide weights either.
@jax.jit
def _multiply(left: Operand, right: Operand) -> jax.Array:
    (a, a_shape), (b, b_shape) = _expand(left), _expand(right)
    wanted = jax.eval_shape(
        jnp.matmul, jax.ShapeDtypeStruct(a_shape, a.dtype), jax.ShapeDtypeStruct(b_shape, b.dtype)
    )
    # Cutting the weights' padding off would split their last group, so the other side gains some.
    b_axis = max(b.ndim - 2, 0)
    depth = max(a.shape[-1], b.shape[b_axis])
    product = _pad_to(a, -1, depth) @ _pad_to(b, b_axis, depth)
    plain = [x for x in (left, right) if isinstance(x, jax.Array)]
    is_narrow = plain and plain[0].dtype in (jnp.bfloat16, jnp.float16)
    product = product[tuple(slice(size) for size in wanted.shape)]
    return product.astype(plain[0].dtype) if is_narrow else product
