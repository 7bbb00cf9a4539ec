"""Low-bit values with their scales, as a pytree of ordinary JAX arrays."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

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

        return self._map_first_axis(pick)

    def _map_first_axis(self, change: Callable[[jax.Array], jax.Array]) -> QuantizedArray:
        changed: QuantizedArray = jax.tree.map(change, self)
        return changed

    def _stored_numbers(self) -> jax.Array:
        """With any padding, and in the order in which they are stored."""
        numbers = self._by_group(jnp.multiply, self.values.astype(jnp.float32), self.scales)
        return numbers if self.tensor_scale is None else numbers * self.tensor_scale

    def _stored_order(self) -> jax.Array | None:
        """The true place along the last axis of each stored element, unless that is its own."""
        return None

    def _padding_is_zero(self) -> bool:
        return True

    def _by_group(
        self, combine: Callable[..., jax.Array], many: jax.Array, few: jax.Array
    ) -> jax.Array:
        """Combines each of `few` with a run of `many` along the axis."""
        axis = self.ndim + self.axis
        runs = few.shape[axis], many.shape[axis] // max(few.shape[axis], 1)
        grouped = many.reshape(*many.shape[:axis], *runs, *many.shape[axis + 1 :])
        spread = jnp.expand_dims(few.astype(jnp.float32), axis + 1)
        return combine(grouped, spread).reshape(many.shape)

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


def _reorder(array: jax.Array, order: jax.Array, axis: int) -> jax.Array:
    """Takes along one of the last two axes. Leading axes of `order` go with those of matrices."""
    if order.ndim == 1:
        return jnp.take(array, order, axis, mode="clip")
    order = jnp.expand_dims(order, -2 if axis == -1 else -1)
    rank = max(array.ndim, order.ndim)
    array, order = (jnp.expand_dims(x, range(rank - x.ndim)) for x in (array, order))
    return jnp.take_along_axis(array, order, axis, mode="clip")


@jax.jit
def _dequantize(array: QuantizedArray) -> jax.Array:
    numbers = array._stored_numbers()[tuple(slice(size) for size in array.shape)]
    order = array._stored_order()
    if order is None:
        return numbers
    if order.ndim == numbers.ndim:  # Each row has its own.
        return jnp.take_along_axis(numbers, jnp.argsort(order), -1, mode="clip")
    return _reorder(numbers, jnp.argsort(order), -1)


class _Expanded(NamedTuple):
    numbers: jax.Array  # With any padding.
    shape: tuple[int, ...]  # Without it.
    depth_order: jax.Array | None = None


def _expand(operand: Operand, depth_axis: int, may_reorder: bool = True) -> _Expanded:
    if isinstance(operand, _Transposed):
        numbers, shape, order = _expand(operand.T, -3 - depth_axis, may_reorder)
        return _Expanded(numbers.swapaxes(-1, -2), (*shape[:-2], shape[-1], shape[-2]), order)
    if not isinstance(operand, QuantizedArray):
        return _Expanded(jnp.asarray(operand), jnp.shape(operand))
    order = operand._stored_order()
    if order is None:
        # Only a plain array on the other side is sure to meet the padding with zeros.
        stays = operand.axis >= -2 and (may_reorder or operand._padding_is_zero())
    else:
        stays = may_reorder and depth_axis == -1 and order.ndim < max(operand.ndim, 2)
    if not stays:
        return _Expanded(_dequantize(operand), operand.shape)
    return _Expanded(operand._stored_numbers(), operand.shape, order)


def _pad_to(array: jax.Array, axis: int, size: int) -> jax.Array:
    widths = [(0, 0)] * array.ndim
    widths[axis] = (0, size - array.shape[axis])
    return jnp.pad(array, widths) if widths[axis][1] else array


# Jitted, so that `@` outside `jit` writes out no wide weights either.
@jax.jit
def _multiply(left: Operand, right: Operand) -> jax.Array:
    quantized = (QuantizedArray, _Transposed)
    may_reorder = not (isinstance(left, quantized) and isinstance(right, quantized))
    a, a_shape, a_order = _expand(left, -1, may_reorder)
    b, b_shape, b_order = _expand(right, -2, may_reorder)
    wanted = jax.eval_shape(
        jnp.matmul, jax.ShapeDtypeStruct(a_shape, a.dtype), jax.ShapeDtypeStruct(b_shape, b.dtype)
    )
    # Weights stay in their stored order, and the other side follows.
    if b_order is not None:
        a = _reorder(a, b_order, -1)
    if a_order is not None:
        b = _reorder(b.reshape(-1, 1) if b.ndim == 1 else b, a_order, -2)
    # Cutting the weights' padding off would split their last group, so the other side gains some.
    b_axis = max(b.ndim - 2, 0)
    depth = max(a.shape[-1], b.shape[b_axis])
    product = _pad_to(a, -1, depth) @ _pad_to(b, b_axis, depth)
    if product.ndim > wanted.ndim:  # A vector has become a matrix.
        product = product.squeeze(-1 if len(b_shape) == 1 else -2)
    plain = [x for x in (left, right) if isinstance(x, jax.Array)]
    is_narrow = plain and plain[0].dtype in (jnp.bfloat16, jnp.float16)
    product = product[tuple(slice(size) for size in wanted.shape)]
    return product.astype(plain[0].dtype) if is_narrow else product
