"""Turns a maker's words of codes into packed arrays. The device does that, a word at a time."""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from nybble.packing import bit_width
from nybble.schemes import words
from nybble.schemes.layer import runs

# Gives a row of words for each output, with the first code in the lowest bits.
ToRows = Callable[[jax.Array], jax.Array]


class Codes(NamedTuple):
    stored: np.ndarray  # Of uint32.
    bits: int
    to_rows: ToRows = jnp.asarray


class Plane(NamedTuple):
    """Some bits of each code, as an array of their own."""

    dtype: str
    bits: int
    first_bit: int = 0
    flipped: int = 0


@functools.partial(jax.jit, static_argnames=("bits", "to_rows", "planes", "length", "padded"))
def repack(
    stored: jax.Array,
    order: jax.Array | None,
    *,
    bits: int,
    to_rows: ToRows,
    planes: tuple[Plane, ...],
    length: int,
    padded: int,
) -> list[jax.Array]:
    """Each row has the `length` codes that `order` picks, and then zeros."""
    rows = to_rows(stored)
    columns = jnp.arange(length, dtype=jnp.uint32) if order is None else order.astype(jnp.uint32)
    arrays = []
    for plane in planes:
        is_whole = order is None and plane.bits == bits
        picked = rows if is_whole else _pick(rows, columns * bits + plane.first_bit, bits, plane)
        if plane.flipped:
            picked ^= words.repeated(plane.flipped, plane.bits)
        data = _resized(picked, length * plane.bits, padded * plane.bits // 8)
        array = lax.bitcast_convert_type(data, jnp.dtype(plane.dtype))
        arrays.append(array.reshape(len(rows), data.shape[1] * 8 // bit_width(plane.dtype)))
    return arrays


def _pick(rows: jax.Array, starts: jax.Array, bits: int, plane: Plane) -> jax.Array:
    """Rows of the fields that start at those bits."""
    width = math.gcd(bits, plane.bits)  # No piece of this size lies in two words.
    places = (starts[:, None] + np.arange(0, plane.bits, width, dtype=np.uint32)[None]).reshape(-1)
    places = jnp.pad(places, (0, -len(places) % (32 // width))).reshape(-1, 32 // width, 1)
    # Transposed, each pick is a whole line. The barriers keep it from being fused into columns.
    lines = lax.optimization_barrier(rows.T).at[places[..., 0] // 32].get(mode="promise_in_bounds")
    shifts = np.arange(0, 32, width, dtype=np.uint32)[None, :, None]
    pieces = (lines >> places % 32 & 2**width - 1) << shifts
    picked: jax.Array = lax.optimization_barrier(pieces.sum(1, jnp.uint32))
    return picked.T


def _resized(rows: jax.Array, kept_bits: int, size: int) -> jax.Array:
    """`size` bytes of each row of words, of which all after `kept_bits` are zero."""
    count = runs(kept_bits, 32)
    rows = rows[:, :count]
    if spare := -kept_bits % 32:
        rows &= np.array([[2**32 - 1] * (count - 1) + [2 ** (32 - spare) - 1]], np.uint32)
    rows = jnp.pad(rows, ((0, 0), (0, runs(size, 4) - count)))
    return lax.bitcast_convert_type(rows, jnp.uint8).reshape(len(rows), -1)[:, :size]
