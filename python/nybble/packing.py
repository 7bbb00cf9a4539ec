"""Moves data that is already packed into and out of JAX arrays."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
from jax import lax
from jax.typing import DTypeLike


def bit_width(dtype: DTypeLike) -> int:
    """The bits that one element takes when it is packed."""
    dtype = np.dtype(dtype)
    if dtype.itemsize > 1 or dtype == np.bool_:
        return 8 * dtype.itemsize
    is_float = dtype.name.startswith("float")
    return int((ml_dtypes.finfo if is_float else ml_dtypes.iinfo)(dtype).bits)


def packed_size(dtype: DTypeLike, shape: Sequence[int]) -> int:
    return -(-math.prod(shape) * bit_width(dtype) // 8)


def require_holdable(dtype: DTypeLike) -> None:
    """Refuses a type that this JAX names but has no arrays of."""
    dtype = np.dtype(dtype)
    try:
        jax.device_put(np.zeros(4, dtype))
    except Exception as error:
        raise TypeError(f"JAX {jax.__version__} cannot hold arrays of {dtype.name}") from error


def aligned_bytes(size: int) -> np.ndarray:
    """Uninitialised bytes that JAX can adopt without a copy."""
    room = np.empty(size + 64, np.uint8)
    start = -room.ctypes.data % 64
    return room[start : start + size]


def from_packed(
    data: Any, dtype: DTypeLike, shape: int | Sequence[int], *, device: Any = None
) -> jax.Array:
    """Makes an array from a copy of its packed bytes.

    The elements are in row-major order, the first in the lowest bits, with no padding between rows.
    """
    view = memoryview(data)
    if not view.c_contiguous:
        raise ValueError("packed data must be contiguous")
    owned = aligned_bytes(view.nbytes)
    if view.nbytes > 0:
        owned[:] = np.frombuffer(view, np.uint8)
    return adopt_packed(owned, dtype, shape, device)


def adopt_packed(
    data: np.ndarray, dtype: DTypeLike, shape: int | Sequence[int], device: Any = None
) -> jax.Array:
    """As `from_packed`, for bytes from `aligned_bytes` that nobody will change."""
    dtype = np.dtype(dtype)
    dims = tuple(int(size) for size in np.atleast_1d(shape))
    if any(size < 0 for size in dims):
        raise ValueError(f"the shape {dims} has a negative size")
    expected = packed_size(dtype, dims)
    if data.size != expected:
        raise ValueError(
            f"{dtype.name}{list(dims)} packs into {expected} bytes, but the data has {data.size}"
        )
    if bit_width(dtype) >= 8:
        return jax.device_put(data.view(dtype).reshape(dims), device)
    require_holdable(dtype)
    # Waiting lets go of the bytes, of which a loader would otherwise hold several tensors' worth.
    array: jax.Array = jax.block_until_ready(
        _reinterpret(jax.device_put(data, device), dtype, dims)
    )
    return array


def to_packed(array: jax.Array) -> bytes:
    """The packed bytes of an array, as `from_packed` takes them. Spare bits at the end are zero."""
    if bit_width(array.dtype) < 8:
        array = _as_bytes(array)
    return np.asarray(array).tobytes()


def _per_byte(dtype: DTypeLike) -> int:
    if 8 % bit_width(dtype) != 0:
        raise TypeError(f"JAX cannot reinterpret {np.dtype(dtype).name} as bytes, or back")
    return 8 // bit_width(dtype)


@functools.partial(jax.jit, static_argnums=(1, 2))
def _reinterpret(data: jax.Array, dtype: np.dtype, shape: tuple[int, ...]) -> jax.Array:
    count = data.size * _per_byte(dtype)
    return lax.bitcast_convert_type(data, dtype).reshape(count)[: math.prod(shape)].reshape(shape)


@jax.jit
def _as_bytes(array: jax.Array) -> jax.Array:
    per_byte = _per_byte(array.dtype)
    flat = array.reshape(array.size)
    if spare := -flat.size % per_byte:
        flat = lax.concatenate([flat, jnp.zeros(spare, array.dtype)], 0)
    return lax.bitcast_convert_type(flat.reshape(flat.size // per_byte, per_byte), jnp.uint8)
