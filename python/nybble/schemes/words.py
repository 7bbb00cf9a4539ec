"""Works in NumPy on codes that are packed into 32-bit words, the first in the lowest bits."""

import numpy as np

from nybble.parallel import for_each
from nybble.schemes.layer import runs

_PIECE_WORDS = 1 << 17  # They stay in the cache.
_ALL_ONES = 2**32 - 1


def repeated(field: int, width: int) -> np.uint32:
    """A word with `field` in each run of `width` bits."""
    return np.uint32(_ALL_ONES // (2**width - 1) * field)


def swap_nibbles(data: np.ndarray) -> None:
    """In each of some bytes, in place."""
    whole = data.size // 4 * 4
    words = data[:whole].view(np.uint32)

    def swap(start: int) -> None:
        piece = words[start : start + _PIECE_WORDS]
        high = piece >> 4
        high &= repeated(0x0F, 8)
        piece <<= 4
        piece &= repeated(0xF0, 8)
        piece |= high

    for_each(swap, range(0, words.size, _PIECE_WORDS))
    data[whole:] = data[whole:] << 4 | data[whole:] >> 4


def unpack(matrix: np.ndarray, bits: int, count: int) -> np.ndarray:
    """A byte for each of the first `count` codes of each row. For zero points, which are few."""
    rows = len(matrix)
    data = np.zeros((rows, runs(count, 8) * bits), np.uint8)
    stored = np.ascontiguousarray(matrix).view(np.uint8)[:, : data.shape[1]]
    data[:, : stored.shape[1]] = stored
    data = data.reshape(-1, bits)  # Each run of `bits` bytes holds eight codes.
    codes = np.empty((len(data), 8), np.uint8)
    for index in range(8):
        byte, shift = divmod(index * bits, 8)
        code = data[:, byte] >> shift
        if shift + bits > 8:
            code |= data[:, byte + 1] << (8 - shift)
        codes[:, index] = code & (2**bits - 1)
    return codes.reshape(rows, -1)[:, :count]
