"""Decompress text files and convert them to UTF-8."""

import codecs
import io
from collections.abc import Buffer, Generator, Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.csv

from goant.errors import DataError
from goant.market.memory import require_memory
from goant.market.reading import files

BATCH_BYTES = 1 << 25
# Arrow cannot parse a line that is longer than its block.
MAX_LINE_LENGTH = BLOCK_BYTES = 1 << 22
ENCODING_REMEDY = (
    "Give its encoding: --encoding gbk for Chinese vendor files, --encoding utf-16 for Excel's "
    "Unicode text. The option applies to every text input."
)


def read_utf8_blocks(path: Path, encoding: str, block_size: int) -> Generator[bytes]:
    """Decompress and decode `path`, and yield UTF-8 blocks of whole lines.

    Raises:
        DataError: If the file is unreadable, is not in `encoding`, or exceeds a size limit.
    """
    total_bytes = 0
    with (
        files.open_binary(path) as stream,
        _translate_decode_errors(path, encoding),
        io.TextIOWrapper(stream, encoding, newline="") as text,
    ):
        while characters := text.read(block_size):
            line_end = text.readline(MAX_LINE_LENGTH)
            if len(line_end) == MAX_LINE_LENGTH:
                raise DataError(f"{path} has a line of over {MAX_LINE_LENGTH:,} characters.")
            block = (characters + line_end).encode()
            total_bytes += len(block)
            files.require_expansion_limit(path, total_bytes)
            yield block


def copy_to_arrow_buffer(*chunks: Buffer) -> pa.Buffer:
    """Concatenate `chunks` in memory that Arrow owns."""
    buffer = pa.allocate_buffer(sum(memoryview(chunk).nbytes for chunk in chunks))
    with pa.FixedSizeBufferWriter(buffer) as writer:
        writer.writelines(chunks)
    return buffer


@contextmanager
def _translate_decode_errors(path: Path, encoding: str) -> Iterator[None]:
    try:
        yield
    except (UnicodeError, pa.ArrowInvalid) as error:
        raise DataError(f"{path} is not valid {encoding} text. {ENCODING_REMEDY}") from error


def read_utf8(path: Path, encoding: str) -> bytes | pa.Buffer:
    """Return the contents as UTF-8. A large file that is already UTF-8 is memory-mapped."""
    if files.is_compressed(path) or codecs.lookup(encoding).name != "utf-8":
        blocks: list[bytes] = []
        for block in read_utf8_blocks(path, encoding, BATCH_BYTES):
            if blocks:
                require_memory(3 * BATCH_BYTES * len(blocks), f"Decoding {path}")
            blocks.append(block)
        return copy_to_arrow_buffer(*blocks) if len(blocks) > 1 else b"".join(blocks)
    with files.translate_read_errors(path), _translate_decode_errors(path, encoding):
        if (size := path.stat().st_size) < BATCH_BYTES:
            data = path.read_bytes()
            data.decode(encoding)
            return data
        require_memory(2 * size, f"Reading {path}")
        buffer = pa.memory_map(str(path)).read_buffer()
        # Validating the file as one Arrow string needs no copy.
        offsets = pa.array([0, buffer.size], pa.int64()).buffers()[1]
        pa.LargeStringArray.from_buffers(1, offsets, buffer).validate(full=True)
        return buffer
