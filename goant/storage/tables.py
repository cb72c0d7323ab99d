"""Atomic writing of a table in the format that its path names."""

from pathlib import Path

import pandas as pd

from goant.storage.atomic import write_atomically
from goant.storage.spreadsheet import write_csv


def write_table(table: pd.DataFrame, path: Path, default_suffix: str) -> None:
    """Write CSV or Parquet by the suffix of `path`, or by `default_suffix` if it is neither."""
    suffix = path.suffix.lower()
    if (suffix if suffix in (".csv", ".parquet") else default_suffix) == ".csv":
        write_csv(table, path)
    else:
        with write_atomically(path) as temporary_path:
            table.to_parquet(temporary_path, index=False)
