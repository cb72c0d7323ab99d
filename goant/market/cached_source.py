"""A data source whose files are read once, however often it is split and cleaned."""

from collections.abc import Collection
from copy import deepcopy
from pathlib import Path

from goant.market.findings import LoadLog
from goant.market.ingestion import LoadedTables, read_tables
from goant.market.settings import DataSettings

# These settings apply after the files are read.
_DATE_SETTINGS = {"data_from", "holdout_from"}


class CachedSource(list[Path]):
    """Data paths that keep their tables in memory after the first `load_market`.

    Only reading is cached. Cleaning infers units and fields from the development rows, so sharing
    it between splits would let later rows change an earlier split's panel.
    """

    _entry: tuple[object, LoadedTables, LoadLog] | None = None

    def read_tables(
        self,
        settings: DataSettings,
        requested_columns: Collection[str] | None,
        log: LoadLog,
    ) -> LoadedTables:
        """Return a copy of the tables, and fill the empty `log`. See `ingestion.read_tables`."""
        values = settings.model_dump(include=DataSettings.model_fields.keys() - _DATE_SETTINGS)
        key = values, requested_columns
        if self._entry is None or self._entry[0] != key:
            tables = read_tables(self, settings, requested_columns, read_log := LoadLog())
            self._entry = key, tables, read_log
        _, tables, read_log = self._entry
        log.copy_from(read_log)
        return deepcopy(tables)
