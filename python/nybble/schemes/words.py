"""Moves codes that are packed into 32-bit words, the first in the lowest bits, a word at a time.

Each function works through its data in pieces that stay in the cache.
"""

import contextlib
from collections.abc import Iterator, Sequence

import numpy as np

from nybble.parallel import for_each
from nybble.schemes.layer import empty, runs

_PIECE_WORDS = 1 << 17
_TILE = 512
_ALL_ONES = 2**32 - 1


def repeated(field: int, width: int) -> np.uint32:
    """A word with `field` in each run of `width` bits."""
    return np.uint32(_ALL_ONES // (2**width - 1) * field)


def transposed(matrix: np.ndarray) -> np.ndarray:
    result = empty(matrix.shape[::-1], matrix.dtype)
    transpose_into(result, matrix)
    return result


def transpose_into(target: np.ndarray, source: np.ndarray) -> None:
    def move_columns(column: int) -> None:
        # Columns of the source often fall into one set of the cache. Those of a padded tile do not.
        room = np.empty((_TILE, _TILE + 16), source.dtype)
        for row in range(0, source.shape[0], _TILE):
            piece = source[row : row + _TILE, column : column + _TILE]
            tile = room[: piece.shape[0], : piece.shape[1]]
            tile[...] = piece
            target[column : column + _TILE, row : row + _TILE] = tile.T

    for_each(move_columns, range(0, source.shape[1], _TILE))


@contextlib.contextmanager
def _short_buffers() -> Iterator[None]:
    """NumPy copies the runs of a strided operand together if they are shorter than its buffer."""
    usual = np.setbufsize(256)
    try:
        yield
    finally:
        np.setbufsize(usual)


@_short_buffers()
def _exchange(stacks: np.ndarray, width: int) -> None:
    _, rows, words = stacks.shape
    distance = rows // 2
    while distance:
        pairs = stacks.reshape(-1, 2, distance * words)
        first, second, shift = pairs[:, 0], pairs[:, 1], distance * width
        difference = first >> shift
        difference ^= second
        difference &= repeated(2**shift - 1, 2 * shift)
        second ^= difference
        difference <<= shift
        first ^= difference
        distance //= 2


def exchange_fields(stacks: np.ndarray, width: int) -> None:
    """In contiguous [stacks, 32 / width, words], swaps field i of row j with field j of row i."""
    step = max(_PIECE_WORDS // (stacks.shape[1] * stacks.shape[2]), 1)
    for_each(lambda at: _exchange(stacks[at : at + step], width), range(0, len(stacks), step))


def pick_fields(matrix: np.ndarray, width: int, picks: Sequence[np.ndarray]) -> list[np.ndarray]:
    """For each of `picks`, rows of those fields, filled up to whole words with copies of the first.

    Exchanging gives each field's place a word of its own, so whole words can be gathered.
    """
    per_word = 32 // width
    rows, words = matrix.shape
    sources = []
    for fields in picks:
        fields = np.pad(fields, (0, -len(fields) % per_word)).reshape(-1, per_word).T
        sources.append((fields % per_word * words + fields // per_word).astype(np.intp).ravel())
    stacks = runs(rows, per_word)
    results = [empty((stacks, len(source)), np.uint32) for source in sources]
    step = max(_PIECE_WORDS // (per_word * words), 1)

    def pick(start: int) -> None:
        room = np.zeros((step * per_word, words), np.uint32)
        piece = matrix[start * per_word : (start + step) * per_word]
        room[: len(piece)] = piece
        count = runs(len(piece), per_word)
        exchanged = room[: count * per_word].reshape(count, per_word, words)
        _exchange(exchanged, width)
        for source, result in zip(sources, results, strict=True):
            target = result[start : start + count]
            np.take(exchanged.reshape(count, -1), source, axis=1, out=target, mode="wrap")
            _exchange(target.reshape(count, per_word, -1), width)

    for_each(pick, range(0, stacks, step))
    return [result.reshape(stacks * per_word, -1)[:rows] for result in results]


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
