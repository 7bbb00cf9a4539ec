"""The stored tensors of one quantized layer, as a scheme sees them."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import numpy as np
from jax.typing import DTypeLike

from nybble.packing import adopt_packed, aligned_bytes
from nybble.quantized_array import QuantizedArray
from nybble.safetensors_reader import Reader

FLOATS = ("float16", "bfloat16", "float32", "float64")
FP8 = ("float8_e4m3fn", "float8_e5m2", "float8_e4m3fnuz", "float8_e5m2fnuz")
INDICES = ("int32", "int64", "int16")
WORDS = ("int32", "uint32")


class Weight(NamedTuple):
    """An entry of the result that is made from several tensors."""

    tensors: tuple[str, ...]
    read: Callable[[], QuantizedArray]


@dataclasses.dataclass(frozen=True)
class Layer:
    """A tensor is named by its `role`, such as ".qweight", which follows the layer's name."""

    reader: Reader
    name: str
    first_role: str  # Of the tensor by which the layer was found.

    def has(self, role: str) -> bool:
        return self.name + role in self.reader.layout

    def error(self, role: str, complaint: str) -> ValueError:
        return ValueError(f"{self.reader.subject(self.name + role)} {complaint}")

    def require(self, role: str) -> None:
        if not self.has(role):
            raise self.error(self.first_role, f"needs {self.name + role!r}, which is missing")

    def dtype(self, role: str) -> np.dtype:
        self.require(role)
        return self.reader.layout[self.name + role].dtype

    def shape(self, role: str) -> tuple[int, ...]:
        self.require(role)
        return self.reader.layout[self.name + role].shape

    def matrix_shape(self, role: str) -> tuple[int, int]:
        shape = self.shape(role)
        if len(shape) != 2 or 0 in shape:
            raise self.error(role, f"has the shape {list(shape)}, but must be a matrix")
        return shape[0], shape[1]

    def bytes(self, role: str) -> np.ndarray:
        self.require(role)
        return self.reader.bytes(self.name + role)

    def read(self, role: str, types: Sequence[str], shape: Sequence[int]) -> np.ndarray:
        """A tensor of one of `types`. Makers differ in whether they keep axes of size 1."""
        dtype, stored = self.dtype(role), self.shape(role)
        if dtype.name not in types:
            raise self.error(role, f"has the type {dtype}, but must be {' or '.join(types)}")
        if [size for size in stored if size != 1] != [size for size in shape if size != 1]:
            wanted = f"the configuration and the layer's other tensors call for {list(shape)}"
            raise self.error(role, f"has the shape {list(stored)}, but {wanted}")
        return self.bytes(role).view(dtype).reshape(shape)

    def words(self, role: str, shape: Sequence[int]) -> np.ndarray:
        return self.read(role, WORDS, shape).view(np.uint32)

    def adopt(self, packed: np.ndarray, dtype: DTypeLike, shape: Sequence[int]) -> jax.Array:
        """An array of packed data, which is contiguous and which nobody will change."""
        subject = self.reader.subject(self.name + self.first_role)
        data = packed.reshape(-1).view(np.uint8)
        return adopt_packed(data, dtype, shape, self.reader.device, subject)

    def put(self, numbers: np.ndarray) -> jax.Array:
        copy = aligned_bytes(numbers.nbytes).view(numbers.dtype).reshape(numbers.shape)
        copy[...] = numbers
        return self.adopt(copy, numbers.dtype, numbers.shape)


def runs(length: int, size: int) -> int:
    """How many runs of `size` cover `length`."""
    return -(-length // size)
