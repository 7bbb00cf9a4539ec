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

from nybble.narrowing import narrow

# JAX cannot bitcast between bytes and types of these widths, so NumPy takes the bytes apart.
_WIDTHS_WITHOUT_BITCAST = (1, 6)
_RUNS_AT_A_TIME = 1 << 13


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


def require_bitcast(dtype: DTypeLike) -> None:
    """The same, and one that it cannot make of packed bytes."""
    require_holdable(dtype)
    if _elements_in_a_byte(np.dtype(dtype)) * bit_width(dtype) != 8:
        raise TypeError(
            f"JAX {jax.__version__} cannot make {np.dtype(dtype).name} of packed bytes; 0.5.3 can"
        )


@functools.cache
def _elements_in_a_byte(dtype: np.dtype) -> int:
    return int(jax.eval_shape(lambda: lax.bitcast_convert_type(np.uint8(0), dtype)).size)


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
    data: np.ndarray,
    dtype: DTypeLike,
    shape: int | Sequence[int],
    device: Any = None,
    subject: str = "the data",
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
        return jax.device_put(narrow(data.view(dtype), subject).reshape(dims), device)
    if bit_width(dtype) in _WIDTHS_WITHOUT_BITCAST:
        require_holdable(dtype)
        codes = _unpack(data, bit_width(dtype), math.prod(dims))
        array: jax.Array = jax.device_put(codes.view(dtype).reshape(dims), device)
    else:
        require_bitcast(dtype)
        array = _reinterpret(jax.device_put(data, device), dtype, dims)
    # Waiting lets go of the bytes, of which a loader would otherwise hold several tensors' worth.
    jax.block_until_ready(array)
    return array


def to_packed(array: jax.Array) -> bytes:
    """The packed bytes of an array, as `from_packed` takes them. Spare bits at the end are zero."""
    if bit_width(array.dtype) in _WIDTHS_WITHOUT_BITCAST:
        return _pack(np.asarray(array).reshape(-1).view(np.uint8), bit_width(array.dtype))
    if bit_width(array.dtype) < 8:
        array = _as_bytes(array)
    return np.asarray(array).tobytes()


def _unpack(data: np.ndarray, bits: int, count: int) -> np.ndarray:
    """A byte for each element. Eight of them come from each run of `bits` bytes."""
    runs = -(-count // 8)
    codes = np.empty((runs, 8), np.uint8)
    for start in range(0, runs, _RUNS_AT_A_TIME):
        target = codes[start : start + _RUNS_AT_A_TIME]
        source = data[start * bits :][: len(target) * bits]
        padded = np.pad(source, (0, len(target) * bits - source.size)).reshape(-1, bits)
        words = np.pad(padded, ((0, 0), (0, 8 - bits))).view("<u8")
        target[:] = words >> np.arange(0, 8 * bits, bits, dtype=np.uint64) & np.uint64(2**bits - 1)
    return codes.reshape(-1)[:count]


def _pack(codes: np.ndarray, bits: int) -> bytes:
    def pack_runs(start: int) -> bytes:
        column = codes[start : start + 8 * _RUNS_AT_A_TIME, None]
        single_bits = np.unpackbits(column, axis=1, count=bits, bitorder="little")
        return np.packbits(single_bits, bitorder="little").tobytes()

    return b"".join(map(pack_runs, range(0, codes.size, 8 * _RUNS_AT_A_TIME)))


@functools.partial(jax.jit, static_argnums=(1, 2))
def _reinterpret(data: jax.Array, dtype: np.dtype, shape: tuple[int, ...]) -> jax.Array:
    count = data.size * 8 // bit_width(dtype)
    return lax.bitcast_convert_type(data, dtype).reshape(count)[: math.prod(shape)].reshape(shape)


@jax.jit
def _as_bytes(array: jax.Array) -> jax.Array:
    per_byte = 8 // bit_width(array.dtype)
    flat = array.reshape(array.size)
    if spare := -flat.size % per_byte:
        flat = lax.concatenate([flat, jnp.zeros(spare, array.dtype)], 0)
    return lax.bitcast_convert_type(flat.reshape(flat.size // per_byte, per_byte), jnp.uint8)
