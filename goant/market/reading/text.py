"""Parse delimited text with Arrow.

Files with the same first line are parsed as one batch, so that a file per symbol loads as fast as
one long file.

Arrow's threads must not own a Python object (a buffer, a file or a callback). Releasing one needs
the GIL, and a thread that requests it during interpreter shutdown blocks the exit forever.
"""

import re
from collections.abc import Buffer, Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import pyarrow as pa
import pyarrow.csv

from goant.errors import DataError
from goant.market.findings import LoadLog
from goant.market.memory import require_memory
from goant.market.reading import files
from goant.market.reading.decoding import (
    BATCH_BYTES,
    BLOCK_BYTES,
    copy_to_arrow_buffer,
    read_utf8,
    read_utf8_blocks,
)
from goant.market.reading.header import (
    HeaderKeys,
    NoHeaderError,
    count_numbers,
)
from goant.market.reading.headings import normalize_heading
from goant.market.reading.raw_table import CELL_BYTES, RawTable
from goant.market.reading.text_layout import LINE, SAMPLE_BYTES, TextLayout, detect_layout
from goant.market.reading.vendors import detect_missing_header, detect_vendor

NOT_A_DATA_ROW = "not a data row"

_MIN_THREADED_BYTES = 1 << 20
# Arrow builds a trie of the null values for each column, which is quadratic in the headings.
_MAX_NULL_HEADINGS = 500
_DEFAULT_NULL_VALUES = pyarrow.csv.ConvertOptions().null_values
_STRING_DICTIONARY = pa.dictionary(pa.int32(), pa.string())


def read_text_files(
    paths: Sequence[Path],
    header_keys: HeaderKeys,
    log: LoadLog,
    skipped_files: list[NoHeaderError],
    encoding: str,
) -> Iterator[RawTable]:
    """Yield the tables in `paths`. Append an error to `skipped_files` for a file without one."""
    batches: dict[bytes, dict[int, bytes | pa.Buffer]] = {}
    pending_bytes = 0
    for index, path in enumerate(paths):
        data = read_utf8(path, encoding)
        first_line = next(LINE.finditer(bytes(data[:2048])))[0]
        first_cells = first_line.decode(errors="replace").strip().split(",")
        if isinstance(data, bytes) and (implied_names := detect_missing_header(first_cells)):
            first_line = ",".join(implied_names).encode() + b"\n"
            data = first_line + data
        batches.setdefault(first_line, {})[index] = data
        pending_bytes += len(data)
        if pending_bytes <= BATCH_BYTES and index < len(paths) - 1:
            continue
        for header, batch in batches.items():
            contents = [(paths[position], data) for position, data in batch.items()]
            if len(batch) > 1 and (raw := _parse_batch(header, contents, header_keys)):
                yield raw
                continue
            for path, data in contents:
                try:
                    yield _parse_file(path, data, header_keys, encoding, log)
                except NoHeaderError as error:
                    skipped_files.append(error)
        batches, pending_bytes = {}, 0


def _parse_file(
    path: Path, data: bytes | pa.Buffer, header_keys: HeaderKeys, encoding: str, log: LoadLog
) -> RawTable:
    with files.translate_read_errors(path):
        layout = detect_layout(path, data, header_keys)
        table, skipped_count = parse_body(path, data, layout, header_keys, encoding)
    log.set_aside[NOT_A_DATA_ROW] += skipped_count
    return RawTable(table, [path], [table.num_rows], layout.decimal)


def _parse_batch(
    header: bytes, contents: Sequence[tuple[Path, bytes | pa.Buffer]], header_keys: HeaderKeys
) -> RawTable | None:
    """Parse the files as one table, or return None unless every later line is one data row."""
    if not header.endswith(b"\n"):
        return None
    paths = [path for path, _ in contents]
    chunks: list[Buffer] = [header]
    row_counts = []
    for _, content in contents:
        data = bytes(content)
        end = len(data)
        while end > len(header) and data[end - 1] in b"\r\n":
            end -= 1
        row_counts.append(data.count(b"\n", len(header), end) + (end > len(header)))
        if row_counts[-1]:
            chunks += [memoryview(data)[len(header) : end], b"\n"]
    buffer = copy_to_arrow_buffer(*chunks)
    try:
        layout = detect_layout(paths[0], buffer, header_keys)
        table = _read_csv(buffer.slice(layout.body_offset), layout, header_keys)
    except DataError, pa.ArrowException:
        # The caller parses each file separately, so that the error names the faulty one.
        return None
    is_complete = len(table) == sum(row_counts) > 0
    return RawTable(table, paths, row_counts, layout.decimal) if is_complete else None


def parse_body(
    path: Path, data: bytes | pa.Buffer, layout: TextLayout, header_keys: HeaderKeys, encoding: str
) -> tuple[pa.Table, int]:
    """Parse the UTF-8 `data`, and return the table and the number of non-data lines skipped.

    A `pa.Buffer` must be owned by Arrow. `path` and its `encoding` serve to locate an error.

    Raises:
        DataError: If there is no data row, a row has the wrong width, or memory is insufficient.
    """
    body = (copy_to_arrow_buffer(data) if isinstance(data, bytes) else data)[layout.body_offset :]
    sample = bytes(body[:SAMPLE_BYTES])
    if not sample.strip():
        raise NoHeaderError(f"{path} has a header and no data rows.")
    if body.size > BLOCK_BYTES:
        cell_count = sample.count(layout.delimiter.encode()) * body.size / len(sample)
        require_memory(CELL_BYTES * cell_count, f"Parsing {path}")
    if body.size >= _MIN_THREADED_BYTES:
        with suppress(pa.ArrowInvalid):
            return _read_csv(body, layout, header_keys), 0
    skipped_lines: list[str] = []
    malformed_lines: list[str] = []

    def handle_invalid_row(row: pyarrow.csv.InvalidRow) -> str:
        is_data = count_numbers(re.split(r"[,;|\t]", row.text)) >= 2
        (malformed_lines if is_data else skipped_lines).append(row.text)
        return "error" if is_data else "skip"

    try:
        table = _read_csv(body, layout, header_keys, handle_invalid_row)
    except pa.ArrowInvalid as error:
        if not malformed_lines:
            raise
        # The message omits the line's values, which may belong to the holdout.
        line_number = _find_line_number(path, encoding, malformed_lines[0])
        raise DataError(
            f"{path} has {len(layout.names)} columns, but line {line_number} does not. "
            "Correct or remove that line."
        ) from error
    return table, sum(bool(line.strip()) for line in skipped_lines)


def _find_line_number(path: Path, encoding: str, row_text: str) -> int:
    target = row_text.encode().splitlines()[0]
    blocks = read_utf8_blocks(path, encoding, BLOCK_BYTES)
    lines = (line for block in blocks for line in block.splitlines())
    return next((number for number, line in enumerate(lines, 1) if line == target), 0)


def _read_csv(
    body: pa.Buffer,
    layout: TextLayout,
    header_keys: HeaderKeys,
    row_handler: Callable[[pyarrow.csv.InvalidRow], str] | None = None,
) -> pa.Table:
    """Parse on Arrow's threads, or on the calling thread if there is a Python `row_handler`."""
    names = {str(index): name for index, name in enumerate(layout.names)}
    keys = list(map(normalize_heading, layout.names))
    vendor = detect_vendor(keys)
    # Null values apply only to the columns that are not declared as strings.
    string_keys = {*header_keys.verbatim, *vendor.letter_keys}
    verbatim = [str(index) for index, key in enumerate(keys) if key in string_keys]
    # Concatenated files repeat their header.
    null_headings = [n for n in layout.names if n[:1].isalpha() and len(keys) <= _MAX_NULL_HEADINGS]
    table = pyarrow.csv.read_csv(
        body,
        pyarrow.csv.ReadOptions(
            column_names=list(names), block_size=BLOCK_BYTES, use_threads=row_handler is None
        ),
        pyarrow.csv.ParseOptions(delimiter=layout.delimiter, invalid_row_handler=row_handler),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(verbatim, _STRING_DICTIONARY),
            null_values=[*_DEFAULT_NULL_VALUES, *vendor.missing_codes, *null_headings],
            decimal_point=layout.decimal,
            auto_dict_encode=True,
            auto_dict_max_cardinality=1 << 30,
            # The default parser would convert a time with an offset from exchange time to UTC.
            timestamp_parsers=["%Y-%m-%d %H:%M:%S"],
        ),
    )
    return table.rename_columns(layout.names)
