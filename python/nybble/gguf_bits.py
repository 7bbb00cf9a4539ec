"""Puts the bits of a GGUF block in order. Each function takes and gives the bytes of one block."""

import jax
import jax.numpy as jnp
from jax import lax


def _words(data: jax.Array, dtype: type) -> jax.Array:
    size = jnp.dtype(dtype).itemsize
    return lax.bitcast_convert_type(data.reshape(*data.shape[:-1], -1, size), dtype)


def _bytes(*words: jax.Array) -> jax.Array:
    return lax.bitcast_convert_type(jnp.concatenate(words), jnp.uint8).reshape(-1)


def every_other(data: jax.Array, bits: int, first: int) -> jax.Array:
    """The even or the odd fields of each pair of bytes, as one byte in which the two take turns."""
    mask = {1: 0x5555, 2: 0x3333, 4: 0x0F0F}[bits]
    fields = _words(data, jnp.uint16) >> first * bits & mask
    return (fields | fields >> 8 - bits).astype(jnp.uint8)


def in_order(data: jax.Array, bits: int, run: int) -> jax.Array:
    """In GGUF, byte j of each `run` holds elements j, j + run and so on. Ours holds neighbours."""
    pieces = data.reshape(-1, 1, run)
    # Each round joins two neighbours into a field of twice the width.
    while bits < 8:
        pieces = jnp.concatenate([every_other(pieces, bits, first) for first in (0, 1)], axis=1)
        bits *= 2
    return pieces.reshape(-1)


def q4_k_numbers(data: jax.Array, index: int) -> jax.Array:
    """Eight scales (index 0) or minimums (1) of 6 bits, from three words.

    Word `index` holds four, under the top bits of the rest. Their low bits are in the last word.
    """
    own, shared = (_words(data[4 * word : 4 * word + 4], jnp.uint32) for word in (index, 2))
    return _bytes(own & 0x3F3F3F3F, own >> 2 & 0x30303030 | shared >> 4 * index & 0x0F0F0F0F)


def q3_k_scales(data: jax.Array) -> jax.Array:
    """Sixteen of 6 bits, plus 32: a run of 8 bytes has their low bits, and one of 4 the rest."""
    *lows, high = (_words(data[start : start + 4], jnp.uint32) for start in (0, 4, 8))
    quarters = (
        lows[i % 2] >> i // 2 * 4 & 0x0F0F0F0F | (high >> 2 * i & 0x03030303) << 4 for i in range(4)
    )
    return _bytes(*quarters) - 32


def iq4_xs_scales(data: jax.Array) -> jax.Array:
    """Eight of 6 bits, plus 32: two bytes have their high bits in order, and four the rest."""
    high, low = _words(data[:2], jnp.uint16).astype(jnp.uint32), _words(data[2:], jnp.uint32)
    places = jnp.arange(8, dtype=jnp.uint32)
    return (low >> 4 * places & 15 | (high >> 2 * places & 3) << 4).astype(jnp.uint8) - 32


def negated_half(data: jax.Array) -> jax.Array:
    return _bytes(_words(data, jnp.uint16) ^ 0x8000)


def without_negative_zeros(data: jax.Array) -> jax.Array:
    """Code 8 is -0 in FP4, but 0 in GGUF."""
    # The sum carries into the place of a sign, unless the magnitude is zero.
    return data & ((data & 0x77) + 0x77 | 0x77)


def as_signed_e4m3(data: jax.Array) -> jax.Array:
    """GGUF reads 0x7F as zero, and ignores the top bit. So 0xFF, which it reads as 480, is NaN."""
    return jnp.where(data == 0x7F, 0, data & 0x7F)
