"""The quantized arrays of files whose formats need more than values and scales."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from nybble.packing import bit_width
from nybble.quantized_array import QuantizedArray


@dataclasses.dataclass(frozen=True, eq=False)
class CodedArray(QuantizedArray):
    """Stands for `((number - zeros) * scales + biases) * tensor_scale`, with groups along rows.

    A number is one of `values` with its `high_bits` on top, or what that picks from `table`, less
    `zero`. Each array of group numbers has the leading axes of the values, and its length along the
    last says how many weights share a number.
    """

    # uint8. One or two further bits for each of the unsigned values, the first in the lowest bits.
    high_bits: jax.Array | None = None
    zeros: jax.Array | None = None
    biases: jax.Array | None = None
    # These multiply runs of the scales and of the biases.
    outer_scales: jax.Array | None = None
    outer_biases: jax.Array | None = None
    # Integers. Stored column i is the true column order[i]. Any further axes are the first of the
    # values', as when layers are stacked.
    order: jax.Array | None = None
    table: tuple[float, ...] | None = None
    zero: int = 0

    def _map_first_axis(self, change: Callable[[jax.Array], jax.Array]) -> QuantizedArray:
        changed = jax.tree.map(change, dataclasses.replace(self, order=None))
        order = change(self.order) if self.order is not None and self.order.ndim > 1 else self.order
        return dataclasses.replace(changed, order=order)

    def _stored_order(self) -> jax.Array | None:
        if self.order is None or self.order.ndim == 1:
            return self.order
        return jnp.expand_dims(self.order, range(self.order.ndim - 1, self.ndim - 2))

    def _padding_is_zero(self) -> bool:
        return self.values.shape[-1] == self.length

    def _stored_numbers(self) -> jax.Array:
        numbers = self._codes_as_numbers()
        if self.zeros is not None:
            numbers = self._by_group(jnp.subtract, numbers, self.zeros)
        numbers = self._by_group(jnp.multiply, numbers, self._times(self.scales, self.outer_scales))
        if self.biases is not None:
            numbers = self._by_group(jnp.add, numbers, self._times(self.biases, self.outer_biases))
        return numbers if self.tensor_scale is None else numbers * self.tensor_scale

    def _times(self, inner: jax.Array, outer: jax.Array | None) -> jax.Array:
        numbers = inner.astype(jnp.float32)
        return numbers if outer is None else self._by_group(jnp.multiply, numbers, outer)

    def _codes_as_numbers(self) -> jax.Array:
        codes = self.values
        if self.high_bits is not None:
            width = 8 * self.high_bits.shape[-1] // max(codes.shape[-1], 1)
            shifts = np.arange(0, 8, max(width, 1), dtype=np.uint8)
            high = (self.high_bits[..., None] >> shifts & (2**width - 1)).reshape(codes.shape)
            codes = codes.astype(jnp.uint8) | high << bit_width(codes.dtype)
        if self.table is not None:
            is_bytes = all(isinstance(n, int) and -128 <= n < 128 for n in self.table)
            table = np.array(self.table, np.int8 if is_bytes else np.float32)
            codes = jnp.take(table, codes.astype(jnp.int32), mode="clip")
        numbers = codes.astype(jnp.float32)
        return numbers - self.zero if self.zero else numbers


_STATIC = ["axis", "length", "table", "zero"]
jax.tree_util.register_dataclass(
    CodedArray,
    [field.name for field in dataclasses.fields(CodedArray) if field.name not in _STATIC],
    _STATIC,
)
