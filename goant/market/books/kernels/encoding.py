"""Dictionary-encode a column of short strings, several times faster than Arrow's hash kernel."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from goant.market.books.kernels.state import Codes, Integers, kernel

type Words = NDArray[np.uint64]
_MAX_BYTES = 16
_SLOT_BITS = 15
_MAX_KEYS = 1 << (_SLOT_BITS - 1)
_MASKS = np.array([(1 << 8 * size) - 1 for size in range(9)], np.uint64)
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def encode_short_strings(column: pa.Array) -> tuple[Codes, pa.Array] | None:
    """Return codes and dictionary; None for nulls, strings over 16 bytes or over 16,384 keys."""
    if column.type not in (pa.string(), pa.large_string()) or column.null_count:
        return None
    _, offset_buffer, data = column.buffers()
    offsets = np.frombuffer(offset_buffer, np.int32 if column.type == pa.string() else np.int64)
    offsets = offsets[column.offset : column.offset + len(column) + 1].astype(np.int64, copy=False)
    offsets.flags.writeable = False
    padded = b"".join([memoryview(data or b"")[offsets[0] : offsets[-1]], bytes(_MAX_BYTES)])
    # The unaligned 64-bit word that starts at each byte.
    words: Words = np.ndarray(len(padded) - 7, "<u8", padded, strides=(1,))
    codes, first_rows = np.empty(len(column), np.int32), np.empty(_MAX_KEYS, np.int32)
    slots, keys = np.full(1 << _SLOT_BITS, -1, np.int16), np.empty((_MAX_KEYS, 2), np.uint64)
    key_count = _encode_words(offsets, words, slots, keys, codes, first_rows)
    return (codes, column.take(first_rows[:key_count])) if key_count else None


@kernel
def _encode_words(
    offsets: Integers,
    words: Words,
    slots: NDArray[np.int16],
    keys: Words,
    codes: Codes,
    first_rows: Codes,
) -> int:
    """Fill `codes` by linear probing. Return the key count, or 0 if a limit is exceeded."""
    key_count = 0
    for row in range(len(codes)):
        start, size = np.uint64(offsets[row] - offsets[0]), offsets[row + 1] - offsets[row]
        if size > _MAX_BYTES:
            return 0
        head = words[start] & _MASKS[np.uint64(min(size, 8))]
        tail = words[start + np.uint64(8)] & _MASKS[np.uint64(max(size - 8, 0))]
        slot = (head ^ tail * _HASH_MULTIPLIER) * _HASH_MULTIPLIER >> np.uint64(64 - _SLOT_BITS)
        code = slots[slot]
        while code >= 0 and (keys[np.uint16(code), 0] != head or keys[np.uint16(code), 1] != tail):
            slot = (slot + np.uint64(1)) % np.uint64(1 << _SLOT_BITS)
            code = slots[slot]
        if code < 0:
            if key_count == _MAX_KEYS:
                return 0
            slots[slot] = code = key_count
            keys[key_count, 0], keys[key_count, 1], first_rows[key_count] = head, tail, row
            key_count += 1
        codes[row] = code
    return key_count
