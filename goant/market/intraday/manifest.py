"""The description of a store's files."""

from datetime import date

from pydantic import BaseModel, ConfigDict

from goant.market.intraday_data import DayFile

MANIFEST_NAME = "manifest.json"
# One row per stock-day, in the order of the days and of each day's columns.
DAILY_BARS_NAME = "daily.parquet"
CHECKSUMS_NAME = "checksums.npy"


class StoredDay(BaseModel):
    """`file` is None if the day has no valid bar. `set_aside` counts dropped rows by cause."""

    model_config = ConfigDict(frozen=True)

    day: date
    file: DayFile | None
    row_count: int
    set_aside: dict[str, int]


class Manifest(BaseModel):
    """Everything but `days` describes files and columns, and so reveals no date's values."""

    model_config = ConfigDict(frozen=True)

    days: tuple[StoredDay, ...]
    has_books: bool
    layouts: tuple[str, ...]
    conversions: tuple[str, ...]
    mapped_columns: frozenset[str]
    warnings: tuple[str, ...]
