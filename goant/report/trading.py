"""The default backtest of a run's model."""

from typing import Any

from goant.errors import SettingsError
from goant.evaluation.evaluator import Evaluator
from goant.evaluation.settings import ScoringSettings
from goant.evaluation.trading import compute_days_per_year
from goant.market.loading import Market
from goant.market.panel import Grid, Panel
from goant.portfolio.attribution import SOURCES
from goant.portfolio.backtest import backtest_scores
from goant.portfolio.industries import build_industries
from goant.portfolio.results import Backtest
from goant.portfolio.settings import BacktestSettings
from goant.report.series import round_for_json

_MAX_CHARTED_PHASES = 10


def backtest_model(
    scores: Grid, warm_up_rows: int, evaluator: Evaluator, market: Market
) -> dict[str, Any]:
    """Backtest (times, symbols) `scores` on the evaluator's window, as `goant backtest` does."""
    panel = evaluator.panel
    first_row = max(evaluator.first_row or warm_up_rows, int(panel.members.any(axis=1).argmax()))
    settings = BacktestSettings(window="holdout" if evaluator.first_row else "development")
    return backtest_window(panel, scores, evaluator.settings, settings, first_row, market)


def backtest_window(
    panel: Panel,
    scores: Grid,
    scoring: ScoringSettings,
    settings: BacktestSettings,
    first_row: int,
    market: Market,
) -> dict[str, Any]:
    """Return the `backtest` of `scores` from `first_row` on, or else a `problem`."""
    try:
        backtest = backtest_scores(
            panel,
            scores,
            scoring,
            settings,
            first_row=first_row,
            industries=build_industries(market, panel),
        )
    except SettingsError as error:
        return {"problem": str(error)}
    return {"backtest": describe_backtest(backtest)}


def describe_backtest(backtest: Backtest) -> dict[str, Any]:
    """Return the summary that `goant backtest` prints, with the `daily` returns to chart."""
    dates = backtest.daily["date"]
    columns = ("return", "gross", "benchmark", "predicted_tracking_error", *SOURCES)
    daily: dict[str, Any] = {name: round_for_json(backtest.daily[name], 6) for name in columns}
    phase_excess = backtest.phase_excess.drop(columns="date").iloc[:, :_MAX_CHARTED_PHASES]
    daily["phase_excess"] = [round_for_json(phase_excess[name], 6) for name in phase_excess]
    daily["days_per_year"] = compute_days_per_year(dates.to_numpy().astype("M8[D]"))
    daily["days"] = dates.dt.strftime("%Y-%m-%d").tolist()
    return backtest.summary() | {"daily": daily}
