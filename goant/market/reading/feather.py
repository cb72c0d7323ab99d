"""Measure a compressed Feather file without decoding it, which pyarrow cannot do.

The metadata are FlatBuffers tables, defined in Arrow's File.fbs and Message.fbs.
"""

from pathlib import Path

import pyarrow as pa

# Field indices in the tables Footer, Message, DictionaryBatch and RecordBatch.
_DICTIONARIES, _RECORD_BATCHES, _HEADER, _DATA, _BUFFERS, _COMPRESSION = 2, 3, 2, 1, 2, 3


def count_decompressed_bytes(path: Path) -> int:
    """Return the total size that the compressed buffers declare, or 0 if there are none."""
    data = pa.memory_map(str(path)).read_buffer()
    if data[:6] != b"ARROW1":  # Feather 1 has no compression.
        return 0
    pa.ipc.open_file(data)  # validates the footer
    footer = data[len(data) - 10 - _read_int(data, len(data) - 10) :]
    total_bytes = 0
    for field in (_DICTIONARIES, _RECORD_BATCHES):
        for offset in _list_offsets(footer, _read_int(footer, 0), field, item_size=24):
            message = pa.ipc.read_message(data[offset:])
            metadata = message.metadata
            batch = _find_field(metadata, _read_int(metadata, 0), _HEADER)
            batch = _find_field(metadata, batch, _DATA) if field == _DICTIONARIES else batch
            if _find_field(metadata, batch, _COMPRESSION):
                # A buffer starts with its decompressed size. An empty one shares the next offset.
                offsets = set(_list_offsets(metadata, batch, _BUFFERS, item_size=16))
                total_bytes += sum(max(_read_int(message.body, start, 8), 0) for start in offsets)
    return total_bytes


def _read_int(data: pa.Buffer, offset: int, size: int = 4) -> int:
    return int.from_bytes(data[offset : offset + size], "little", signed=True)


def _find_field(data: pa.Buffer, table: int, index: int) -> int:
    """Return the offset of the table or vector in field `index` of `table`, or 0 if absent."""
    vtable, slot = table - _read_int(data, table), 4 + 2 * index
    field = _read_int(data, vtable + slot, 2) if slot < _read_int(data, vtable, 2) else 0
    return field and table + field + _read_int(data, table + field)


def _list_offsets(data: pa.Buffer, table: int, index: int, item_size: int) -> list[int]:
    """Return the leading 64-bit member of each struct in the vector in field `index`."""
    vector = _find_field(data, table, index)
    items = data[vector + 4 :][: item_size * _read_int(data, vector) if vector else 0]
    return [_read_int(items, start, 8) for start in range(0, len(items), item_size)]
