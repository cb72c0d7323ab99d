"""A panel whose grids are on disk, in groups of symbols."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from goant.market.panel import Panel
from goant.market.rows import Indices
from goant.runs.sharding.spill import SpilledArray, SpillFile

TABLE_NAMES = ("fields", "groups", "trading")


class GridKey(NamedTuple):
    """`table` is one of `TABLE_NAMES`, or empty for the members and for derived grids."""

    table: str
    name: str


MEMBERS = GridKey("", "members")


@dataclass(frozen=True)
class StoredGrid:
    """A (times, symbols) grid, of which only rows can be read.

    Attributes:
        parts, columns: Each group's array, and the grid's columns that it holds.
        convert: A function that is applied to the values as they are read.
    """

    parts: Sequence[SpilledArray]
    columns: Sequence[Indices]
    convert: Callable[[NDArray[Any]], NDArray[Any]] = np.asarray

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), sum(map(len, self.columns))

    def __len__(self) -> int:
        return self.parts[0].shape[0]

    def __getitem__(self, rows: slice | Indices) -> NDArray[Any]:
        row_count = len(range(len(self))[rows] if isinstance(rows, slice) else rows)
        grid = np.empty((row_count, self.shape[1]), self.parts[0].dtype)
        for part, columns in zip(self.parts, self.columns, strict=True):
            grid[:, columns] = part[rows]
        return self.convert(grid)

    def __array__(self, *args: Any, **kwargs: Any) -> NDArray[Any]:
        raise TypeError("A sharded panel's grid cannot be read whole. Index it by rows.")

    def read_group(self, index: int) -> NDArray[Any]:
        return self.convert(self.parts[index][:])


@dataclass(frozen=True, eq=False)
class StoredPanel(Panel):
    """Each grid but `members` is a `StoredGrid`. `group_columns` are those of each group."""

    group_columns: Sequence[Indices] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.members.flags.writeable = False

    def iter_group_panels(self) -> Iterator[Panel]:
        """Yield the whole history of each group's symbols."""
        for index, columns in enumerate(self.group_columns):
            grids = {k: g.read_group(index) for k, g in list_grids(self).items() if k != MEMBERS}
            attributes = get_attributes(self) | {"symbols": tuple(self.symbols[i] for i in columns)}
            yield assemble_panel(attributes, grids | {MEMBERS: self.members.take(columns, axis=1)})

    def derive_grids(
        self, compute: Callable[[Panel], Mapping[str, NDArray[Any]]]
    ) -> dict[str, StoredGrid]:
        """Store the grids that `compute` returns, which must treat each symbol separately."""
        spill, parts = SpillFile(), dict[str, list[SpilledArray]]()
        for panel in self.iter_group_panels():
            for name, grid in compute(panel).items():
                parts.setdefault(name, []).append(spill.write_array(grid))
        return {name: StoredGrid(arrays, self.group_columns) for name, arrays in parts.items()}


def list_grids(panel: Panel) -> dict[GridKey, Any]:
    tables = {table: getattr(panel, table) for table in TABLE_NAMES}
    grids = {GridKey(table, n): grid for table in tables for n, grid in tables[table].items()}
    return grids | {MEMBERS: panel.members}


def get_attributes(panel: Panel) -> dict[str, Any]:
    """Return the arguments of `Panel` that are not grids."""
    names = {attribute.name for attribute in fields(Panel)} - {*TABLE_NAMES, "members"}
    return {name: getattr(panel, name) for name in names}


def assemble_panel(
    attributes: Mapping[str, Any], grids: Mapping[GridKey, Any], panel_type: type[Panel] = Panel
) -> Panel:
    """Invert `get_attributes` and `list_grids`."""
    tables: dict[str, Any] = {
        table: {key.name: grid for key, grid in grids.items() if key.table == table}
        for table in TABLE_NAMES
    }
    return panel_type(**attributes, **tables, members=grids[MEMBERS])
