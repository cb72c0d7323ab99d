"""Combine, backtest, export and apply a finished run.

`data`, `joins`, `intraday` and `encoding` replace the run's inputs. See `InputOverrides`.
Each function raises `RunError` if the run is unfinished or has neither a factor nor a confirmed
model, and `SettingsError` if `out` would replace an input or a run's file.
"""

from os import PathLike
from pathlib import Path
from typing import Any, Unpack

import pandas as pd

from goant.errors import SettingsError
from goant.market.loading import DataSource
from goant.models.combination import Combination
from goant.models.settings import DEFAULT_COMBINATION, CombinationName
from goant.portfolio.benchmark import BenchmarkWeights
from goant.portfolio.inputs import Holdings, read_benchmark, read_benchmark_weights
from goant.portfolio.results import BACKTEST_TABLES, Backtest
from goant.portfolio.settings import (
    EXPORT_FORMATS,
    ApplySettings,
    BacktestSettings,
    PortfolioSettings,
)
from goant.portfolio.targets import Targets
from goant.runs.combination import load_run_combination
from goant.runs.trading import Export, apply_run, backtest_run, export_run, require_factors
from goant.search.context import EvaluationContext, InputOverrides, Joins, override_settings
from goant.search.directory import RunDirectory
from goant.search.settings import validate_settings
from goant.search.walk_forward import is_walk_forward
from goant.storage.atomic import write_text_atomically
from goant.storage.outputs import check_output_path
from goant.storage.spreadsheet import write_csv
from goant.storage.tables import write_table

type PathArgument = str | PathLike[str]


def combine(
    run: PathArgument,
    combination: CombinationName = DEFAULT_COMBINATION,
    **overrides: Unpack[InputOverrides],
) -> Combination:
    """Return the named combination, which is fitted once on the development window and stored."""
    directory, name = _open_directory(run), _validate_combination(combination)
    context = EvaluationContext.from_run(directory, **overrides)
    return load_run_combination(directory, context, name)[0]


def backtest(
    run: PathArgument,
    *,
    benchmark: DataSource | pd.Series | None = None,
    benchmark_weights: DataSource | None = None,
    out: PathArgument | None = None,
    data: DataSource | None = None,
    joins: Joins | None = None,
    intraday: DataSource | None = None,
    encoding: str | None = None,
    **settings: Any,
) -> Backtest:
    """Trade the run's combination. A window with holdout dates is logged as an opening.

    Args:
        benchmark: An index's bars or levels. The default is the return of `benchmark_weights`.
        benchmark_weights: A table of `date`, `symbol` and `weight`, which the portfolio tracks.
            The default is the universe in equal weights.
        out: A directory for the tables, as CSV.
        **settings: Fields of `BacktestSettings`.
    """
    directory = _open_directory(run, allow_walk_forward=True)
    validated = validate_settings(BacktestSettings, settings)
    if benchmark is None and (validated.benchmark_symbol or validated.benchmark_type):
        option = "--benchmark-symbol" if validated.benchmark_symbol else "--benchmark-type"
        raise SettingsError(f"{option} requires --benchmark, the file of the index.")
    context = EvaluationContext.from_run(
        directory, data=data, joins=joins, intraday=intraday, encoding=encoding
    )
    inputs = [directory.input_paths, context.inputs, benchmark, benchmark_weights]
    output_paths = {
        name: check_output_path(Path(out, f"{name}.csv"), inputs, allow_new_directory=True)
        for name in BACKTEST_TABLES
        if out is not None
    }
    index, encoding = None, context.settings.encoding
    if benchmark is not None:
        index = read_benchmark(benchmark, validated.benchmark_symbol, encoding=encoding)
        if validated.benchmark_type:
            index = index._replace(has_dividends=validated.benchmark_type == "total-return")
    weights = _read_weights(benchmark_weights, encoding)
    result = backtest_run(directory, context, validated, index, weights)
    for name, path in output_paths.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        write_csv(getattr(result, name), path)
    return result


def export(
    run: PathArgument,
    to: str,
    *,
    out: PathArgument | None = None,
    combination: CombinationName = DEFAULT_COMBINATION,
    **overrides: Unpack[InputOverrides],
) -> Export:
    """Export the locked factors and their combination. No label is read, so no opening is logged.

    Args:
        to: `python`, `qlib`, `worldquant`, `json` or `parquet`.
        out: The file to write.
    """
    if to not in EXPORT_FORMATS:
        raise SettingsError(f"Cannot export to '{to}'. Choose from {', '.join(EXPORT_FORMATS)}.")
    directory = _open_directory(run, allow_walk_forward=to == "parquet")
    name = _validate_combination(combination)
    context = EvaluationContext.from_run(directory, **overrides)
    inputs = [directory.input_paths, context.inputs]
    output_path = None if out is None else check_output_path(out, inputs)
    result = export_run(directory, context, to, name)
    if output_path and isinstance(result.content, str):
        write_text_atomically(output_path, result.content)
    elif output_path:
        write_table(result.content, output_path, ".parquet")
    return result


def apply(
    run: PathArgument,
    data: DataSource,
    *,
    holdings: Holdings | None = None,
    benchmark_weights: DataSource | None = None,
    out: PathArgument | None = None,
    joins: Joins | None = None,
    intraday: DataSource | None = None,
    encoding: str | None = None,
    **settings: Any,
) -> Targets:
    """Score the newest bar of `data`, and compute target holdings.

    Args:
        holdings: The shares that are held now, and the cash.
        benchmark_weights: As for `backtest`.
        out: A CSV or Parquet file for the scores and targets.
        joins: Side tables to use instead of the run's, such as newer ones.
        intraday: Intraday data to use instead of the run's.
        **settings: Fields of `ApplySettings`.

    Raises:
        StaleDataError: If the newest bar, or an input of the model, is out of date.
    """
    directory, validated = _open_directory(run), validate_settings(ApplySettings, settings)
    run_settings = override_settings(
        directory, data=data, joins=joins, intraday=intraday, encoding=encoding
    )
    inputs = [
        directory.input_paths,
        data,
        run_settings.joins,
        run_settings.intraday,
        holdings,
        benchmark_weights,
    ]
    output_path = None if out is None else check_output_path(out, inputs)
    weights = _read_weights(benchmark_weights, run_settings.encoding)
    targets = apply_run(directory, data, run_settings, validated, holdings, weights)
    if output_path:
        write_table(targets.table, output_path, ".csv")
    return targets


def _read_weights(source: DataSource | None, encoding: str) -> BenchmarkWeights | None:
    return None if source is None else read_benchmark_weights(source, encoding=encoding)


def _open_directory(run: PathArgument, *, allow_walk_forward: bool = False) -> RunDirectory:
    directory = RunDirectory(Path(run))
    if allow_walk_forward and is_walk_forward(directory):
        directory.require_finished()
    else:
        require_factors(directory)
    return directory


def _validate_combination(name: str) -> CombinationName:
    return validate_settings(PortfolioSettings, {"combination": name}).combination
