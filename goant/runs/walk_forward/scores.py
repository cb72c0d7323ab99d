"""The stitched out-of-sample score of a walk-forward, and its metrics."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from goant.errors import RunError
from goant.evaluation.evaluator import Evaluator
from goant.evaluation.neutral_ic import evaluate_neutral_ic
from goant.evaluation.result import Metrics, SignalScore
from goant.evaluation.statistics import IcStatistics
from goant.market.panel import Grid, Panel
from goant.search.directory import RunDirectory
from goant.search.verdict import compute_p_value
from goant.search.walk_forward import (
    RESULT,
    SCORED_STEP,
    OutOfSampleMetrics,
    Step,
    StepResult,
    WalkForwardResult,
)

_MIN_TESTED_DAYS = 5


def read_score_table(directory: RunDirectory, steps: Sequence[Step] | None = None) -> pd.DataFrame:
    """Return `date`, `symbol`, `score` and `step` for `steps`, by default those of the result."""
    tables = []
    for step in steps or directory.require_fact(RESULT).steps:
        path = step.get_scores_path(directory)
        try:
            tables.append(pd.read_parquet(path).assign(step=step.number))
        except (OSError, ValueError) as error:
            raise RunError(
                f"Cannot read the scores of step {step.number}, {path}: {error}. Delete the file "
                f"if it exists, and run `goant resume {directory.path}`."
            ) from None
    return pd.concat(tables, ignore_index=True)


def load_score_grid(
    directory: RunDirectory, panel: Panel, steps: Sequence[Step] | None = None
) -> Grid:
    """Return the stitched (times, symbols) score on `panel`, with NaN outside the test periods."""
    table = read_score_table(directory, steps)
    rows = pd.Index(panel.times).get_indexer(table["date"])
    columns = pd.Index(panel.symbols).get_indexer(table["symbol"])
    in_panel = (rows >= 0) & (columns >= 0)
    scores = np.full(panel.shape, np.nan, np.float32)
    scores[rows[in_panel], columns[in_panel]] = table["score"].to_numpy()[in_panel]
    return scores


def compute_daily_ics(
    directory: RunDirectory, evaluator: Evaluator, steps: Sequence[Step]
) -> pd.DataFrame:
    """Return the `raw` and `neutral` rank IC of each day of the evaluator's window that has one."""
    scores = load_score_grid(directory, evaluator.panel, steps)
    neutral = evaluate_neutral_ic(evaluator, scores)
    ics = {
        "raw": evaluator.evaluate_ic(scores).daily_ic,
        "neutral": np.nan if neutral is None else neutral.daily_ic,
    }
    return pd.DataFrame(ics, pd.DatetimeIndex(evaluator.days), dtype=float).dropna(subset="raw")


def build_result(
    directory: RunDirectory,
    steps: Sequence[Step],
    development_ics: pd.DataFrame,
    holdout_ics: pd.DataFrame | None,
    overlap: int,
) -> WalkForwardResult:
    """Summarize the tables of `compute_daily_ics`, whose labels overlap by `overlap` days."""
    ics = pd.concat([development_ics, holdout_ics])
    step_results = [
        StepResult(
            **step.model_dump(),
            **summarize_ics(ics[str(step.test.first) : str(step.test.last)], overlap).model_dump(),
            formulas=RunDirectory(step.get_path(directory)).require_fact(SCORED_STEP).formulas,
        )
        for step in steps
    ]
    return WalkForwardResult(
        steps=step_results,
        combined=summarize_ics(ics, overlap),
        development=summarize_ics(development_ics, overlap),
        holdout=None if holdout_ics is None else summarize_ics(holdout_ics, overlap),
        daily_ic=dict(zip(ics.index.date, ics["raw"].round(6), strict=True)),
    )


def summarize_ics(ics: pd.DataFrame, overlap: int) -> OutOfSampleMetrics:
    """Summarize a table like that of `compute_daily_ics`."""
    day_count = len(ics)
    means = {"rank_ic": ics["raw"].mean(), "neutral_rank_ic": ics["neutral"].mean()}
    means = {name: mean for name, mean in means.items() if not np.isnan(mean)}
    # Overlapping labels on fewer days give no estimate of the variance.
    if day_count < max(_MIN_TESTED_DAYS, 2 * overlap):
        return OutOfSampleMetrics(days=day_count, **means)
    months = ics.index.to_numpy().astype("datetime64[M]").astype(np.int64)
    starts, raw_ic = np.arange(day_count + 1), ics["raw"].to_numpy(float, copy=True)
    statistics = IcStatistics(raw_ic, starts, months, 2 * overlap, 1)
    metrics = Metrics(*statistics.metrics)
    return OutOfSampleMetrics(
        days=day_count,
        **means,
        icir=metrics.icir,
        t_stat=metrics.t_stat,
        positive_days=metrics.positive_days,
        p_value=compute_p_value(SignalScore(metrics, statistics.daily_ic), overlap),
    )
