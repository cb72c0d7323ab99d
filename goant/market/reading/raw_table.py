"""A table as read from its source, before its columns have canonical names and types."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa

# Joins the two levels of a wide table's heading: "Close" + LEVEL_SEPARATOR + "AAPL".
LEVEL_SEPARATOR = "\x1f"
# The memory for one value in Arrow, plus its converted copy.
CELL_BYTES = 16


@dataclass
class RawTable:
    """The concatenated rows of `files`, which is empty for a DataFrame.

    Attributes:
        row_counts: The number of rows from each file.
        decimal: The decimal mark of numbers that are still strings.
    """

    table: pa.Table
    files: Sequence[Path] = ()
    row_counts: Sequence[int] = ()
    decimal: str = "."

    @classmethod
    def from_file(cls, table: pa.Table, path: Path) -> Self:
        return cls(table, [path], [table.num_rows])

    def get_source_name(self, row: int = 0) -> str:
        """Return the path of the file that contains `row`, as the subject of a message."""
        return str(self.files[self._find_file_index(row)]) if self.files else "The DataFrame"

    def format_row_location(self, row: int) -> str:
        offset = sum(self.row_counts[: self._find_file_index(row)])
        return f"{self.get_source_name(row)}, data row {row - offset + 1}"

    def _find_file_index(self, row: int) -> int:
        return int(np.searchsorted(np.cumsum(self.row_counts[:-1]), row, side="right"))


def concatenate_by_schema(raw_tables: Iterable[RawTable]) -> list[RawTable]:
    """Concatenate the tables that share a schema, so that they are converted only once."""
    groups: dict[object, list[RawTable]] = {}
    for raw in raw_tables:
        schema = raw.table.schema
        groups.setdefault((*schema.names, *schema.types, raw.decimal), []).append(raw)
    return [
        RawTable(
            pa.concat_tables(raw.table for raw in group),
            [path for raw in group for path in raw.files],
            [count for raw in group for count in raw.row_counts],
            group[0].decimal,
        )
        for group in groups.values()
    ]
