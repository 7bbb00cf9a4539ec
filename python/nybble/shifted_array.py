"""A quantized array whose blocks run on from one row into the next."""

import dataclasses
import math

import jax
import jax.numpy as jnp

from nybble.coded_array import CodedArray
from nybble.quantized_array import QuantizedArray


@dataclasses.dataclass(frozen=True, eq=False)
class ShiftedArray(QuantizedArray):
    """Stands for `table[values] * scales`, with a scale for each block that a row touches."""

    starts: jax.Array  # [..., 1]: how far into its first block each row begins.
    block_size: int
    table: tuple[float, ...]

    @property
    def group_size(self) -> int:
        """Of the runs that no block divides in any row."""
        return math.gcd(self.length, self.block_size)

    def _stored_numbers(self) -> jax.Array:
        places = self.starts.astype(jnp.int32) + jnp.arange(0, self.length, self.group_size)
        scales = jnp.take_along_axis(self.scales, places // self.block_size, -1, mode="clip")
        grouped = CodedArray(self.values, scales, None, -1, self.length, table=self.table)
        return grouped._stored_numbers()


jax.tree_util.register_dataclass(
    ShiftedArray,
    ["values", "scales", "tensor_scale", "starts"],
    ["axis", "length", "block_size", "table"],
)
