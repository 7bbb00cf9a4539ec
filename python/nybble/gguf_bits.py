"""Takes GGUF's blocks apart, a word at a time: NumPy is slow along short axes.

Each function makes a `Fill`, which writes one field of some blocks. Offsets count bytes in a block.
"""

from collections.abc import Callable

import numpy as np

# From the blocks to the field. Both are bytes, with a row for each block.
Fill = Callable[[np.ndarray, np.ndarray], None]

_EACH_BYTE = 0x01010101


def _items(blocks: np.ndarray, start: int, size: int) -> np.ndarray:
    """A range of each block as one element, which NumPy copies at once."""
    return blocks[:, start : start + size].view(f"V{size}")[:, 0]


def _words(blocks: np.ndarray, start: int, size: int, word_bytes: int) -> np.ndarray:
    return _items(blocks, start, size).copy().view(f"<u{word_bytes}")


def copied(start: int) -> Fill:
    def fill(blocks: np.ndarray, field: np.ndarray) -> None:
        size = field.shape[1]
        _items(field, 0, size)[:] = _items(blocks, start, size)

    return fill


def then(first: Fill, change: Callable[[np.ndarray], object]) -> Fill:
    """`change` works in place."""

    def fill(blocks: np.ndarray, field: np.ndarray) -> None:
        first(blocks, field)
        change(field)

    return fill


def in_order(start: int, bits: int, run: int) -> Fill:
    """In GGUF, byte j of each `run` holds elements j, j + run and so on. Ours holds neighbours."""
    side = 8 // bits

    # A word of `side` bytes is a square of elements. These swaps transpose it.
    def swap(step: int) -> tuple[int, int]:
        places = [(y, x) for y in range(side) for x in range(side) if x & step and not y & step]
        return (8 - bits) * step, sum(2**bits - 1 << 8 * y + bits * x for y, x in places)

    swaps = [swap(step) for step in (1, 2, 4) if step < side]

    def fill(blocks: np.ndarray, field: np.ndarray) -> None:
        words = _words(blocks, start, field.shape[1], side)
        changes = np.empty_like(words)
        for distance, mask in swaps:
            np.right_shift(words, distance, out=changes)
            changes ^= words
            changes &= mask
            changes *= 1 + (1 << distance)
            words ^= changes
        # Byte i of each word now belongs to piece i of its run.
        pieces = field.reshape(-1, run).view(f"V{run // side}")
        for index in range(side):
            if index:
                words >>= 8
            pieces[:, index] = words.astype(np.uint8).view(pieces.dtype)

    return fill


def nibbles(start: int, shift: int) -> Fill:
    """The same half of each byte."""

    def fill(blocks: np.ndarray, field: np.ndarray) -> None:
        pairs = _words(blocks, start, 2 * field.shape[1], 2) >> shift & 0x0F0F
        field.reshape(-1)[:] = pairs | pairs >> 4

    return fill


def q4_k_numbers(start: int, index: int) -> Fill:
    """Eight scales (index 0) or minimums (1) of 6 bits, from three words.

    Word `index` holds four, under the top bits of the rest. Their low bits are in the last word.
    """

    def fill(blocks: np.ndarray, field: np.ndarray) -> None:
        own, shared = (_words(blocks, start + 4 * word, 4, 4) for word in (index, 2))
        halves = field.view("<u4")
        halves[:, 0] = own & 0x3F * _EACH_BYTE
        halves[:, 1] = own >> 2 & 0x30 * _EACH_BYTE | shared >> 4 * index & 0x0F * _EACH_BYTE

    return fill


def q3_k_scales(start: int) -> Fill:
    """Sixteen of 6 bits, plus 32: a run of 8 bytes has their low bits, and one of 4 the rest."""

    def fill(blocks: np.ndarray, field: np.ndarray) -> None:
        *lows, high = (_words(blocks, start + 4 * word, 4, 4) for word in range(3))
        for index, quarter in enumerate(field.view("<u4").T):
            low = lows[index % 2] >> index // 2 * 4 & 0x0F * _EACH_BYTE
            quarter[:] = low | (high >> 2 * index & 0x03 * _EACH_BYTE) << 4
        field -= 32

    return fill


def iq4_xs_scales(start: int) -> Fill:
    """Eight of 6 bits, plus 32: two bytes have their high bits in order, and four the rest."""
    places = np.arange(8, dtype=np.uint8)[:, None]

    def fill(blocks: np.ndarray, field: np.ndarray) -> None:
        high, low = _words(blocks, start, 2, 2), _words(blocks, start + 2, 4, 4)
        field.T[:] = low >> 4 * places & 15 | (high >> 2 * places & 3) << 4
        field -= 32

    return fill


def negate_halves(field: np.ndarray) -> None:
    field.view("<u2")[:] ^= 0x8000


def subtract_eight(field: np.ndarray) -> None:
    field ^= 0x88


def clear_negative_zeros(field: np.ndarray) -> None:
    """Code 8 is -0 in FP4, but 0 in GGUF."""
    kept = field & 0x77
    kept += 0x77  # Carries into the sign's place, unless the magnitude is zero.
    kept |= 0x77
    field &= kept


def as_signed_e4m3(field: np.ndarray) -> None:
    """GGUF reads 0x7F as zero, and ignores the top bit. So 0xFF, which it reads as 480, is NaN."""
    field *= field != 0x7F
    field &= 0x7F
