"""The daily ICs of a factor or a model, on dates up to a given one."""

from datetime import date

import numpy as np
import pandas as pd

from goant.evaluation.evaluator import Evaluator
from goant.evaluation.purging import purge_targets
from goant.formula.tree import Formula
from goant.market.panel import Panel
from goant.models.combination import Combination, compute_combined_score
from goant.models.walk_forward import truncate_panel
from goant.search.context import load_library_grids
from goant.search.settings import RunSettings

type Signal = Formula | Combination


def count_rows_until(panel: Panel, last_date: date) -> int:
    days = panel.times.astype("datetime64[D]")
    return int(np.searchsorted(days, np.datetime64(last_date), side="right"))


def create_evaluator(panel: Panel, settings: RunSettings, last_date: date) -> Evaluator:
    """Return an evaluator whose panel ends on `last_date`, so that no label reads a later bar."""
    panel = purge_targets(truncate_panel(panel, count_rows_until(panel, last_date)), settings)
    return Evaluator(panel, settings, library=load_library_grids(panel, settings))


def compute_daily_ics(
    signal: Signal, evaluator: Evaluator, after: date | None = None, threads: int = 1
) -> pd.Series:
    """Return the rank IC of each day later than `after` that has one, indexed by day."""
    first_row = count_rows_until(evaluator.panel, after) if after else 0
    if first_row == len(evaluator.panel.times):
        return pd.Series([], pd.DatetimeIndex([]), float)
    if isinstance(signal, Combination):
        threads = min(threads, evaluator.max_threads)
        values = compute_combined_score(signal, evaluator, slice(first_row, None), threads)
    else:
        values = evaluator.compute_signal(signal)
    ics = pd.Series(evaluator.evaluate_ic(values).daily_ic, pd.DatetimeIndex(evaluator.days), float)
    return ics[ics.index >= pd.Timestamp(evaluator.panel.times[first_row]).normalize()].dropna()
