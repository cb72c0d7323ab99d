"""Audit data before mining it, and convert it to one clean long table."""

from os import PathLike
from pathlib import Path
from typing import Any

from goant.errors import SettingsError
from goant.market.audit import Audit
from goant.market.findings import format_count
from goant.market.loading import DataSource
from goant.market.writing import write_clean_table
from goant.runs.checking import CheckResult, check_data
from goant.search.settings import RunSettings, validate_settings
from goant.storage.outputs import check_output_path

__all__ = ["Audit", "CheckResult", "check", "format_count"]


def check(
    data: DataSource,
    *,
    write: str | PathLike[str] | None = None,
    holdout: bool = False,
    keep_sealed: bool = False,
    runs_directory: Path | None = None,
    **settings: Any,
) -> CheckResult:
    """Audit `data`. Problems such as unadjusted splits are listed in the result.

    Args:
        data: A path, several paths or a DataFrame.
        write: A Parquet file for the clean table.
        holdout: Whether to report findings on holdout dates, which is logged as an opening.
        keep_sealed: Whether dates that a run has sealed stay so, despite a later `holdout_from`.
        runs_directory: The directory of a second ledger to use.
        **settings: As for `mine`.

    Raises:
        DataError: If the data cannot be read without loss, as with conflicting duplicates.
    """
    validated = validate_settings(RunSettings, settings)
    if write is not None:
        if Path(write).suffix.lower() != ".parquet":
            raise SettingsError(f"--write saves Parquet, so {write} must end in .parquet.")
        check_output_path(
            write, [data, validated.joins, validated.intraday], allow_new_directory=True
        )
    result = check_data(
        data,
        validated,
        open_holdout=holdout,
        keep_sealed=keep_sealed,
        runs_directory=runs_directory,
    )
    if write is not None:
        write_clean_table(result.market, Path(write))
    return result
