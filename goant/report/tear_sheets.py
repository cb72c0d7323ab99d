"""Tear sheets: the detailed performance of each signal in each window."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from goant.engine.ranking import rank_rows
from goant.evaluation.evaluator import Evaluator, map_in_threads
from goant.evaluation.result import Evaluation, Metrics, SignalScore
from goant.market.panel import Grid
from goant.report.decay import DecayAnalyzer
from goant.report.quantiles import QuantileAnalyzer
from goant.report.series import compute_segment_means, round_for_json
from goant.report.windows import ReportWindows
from goant.search.replay import HoldoutFactor

_MAX_PERIODS = 60


def build_tear_sheets(
    windows: ReportWindows,
    evaluations: Sequence[Evaluation],
    holdout_factors: Sequence[HoldoutFactor] = (),
) -> dict[str, Any]:
    """Return each window's `sheets`, one for each of the development `evaluations`.

    A window's `days` index a sheet's `daily_ic`, and its `periods` the `curves` and `turnover`.
    `holdout_factors` are in the order of `evaluations`, if `windows` has the holdout.
    """
    builders = {name: _SheetBuilder(evaluator) for name, evaluator in windows.evaluators.items()}
    windows.source.engine.prefetch_reductions([e.formula for e in evaluations], windows.threads)

    def build_sheets(index: int) -> dict[str, Any]:
        evaluation = evaluations[index]
        signals = windows.split_grid(windows.source.compute_signal(evaluation.formula))
        build_sheet = builders["development"].build_sheet
        sheets = {
            "development": build_sheet(signals["development"], evaluation, evaluation.metrics)
        }
        if (signal := signals.get("holdout")) is not None:
            score = windows.source.evaluate_ic(signal)
            sheets["holdout"] = builders["holdout"].build_sheet(
                signal, score, holdout_factors[index]
            )
        return sheets

    rows = list(map_in_threads(build_sheets, range(len(evaluations)), windows.threads))
    return {
        name: builder.dates | {"sheets": [row[name] for row in rows]}
        for name, builder in builders.items()
    }


class _SheetBuilder:
    """Holds what the sheets of one window share. Quantiles and decay are always against returns."""

    def __init__(self, evaluator: Evaluator) -> None:
        panel, days, self._horizon = evaluator.panel, evaluator.days, evaluator.settings.horizon
        self._quantiles, self._decay = QuantileAnalyzer(evaluator), DecayAnalyzer(evaluator)
        self._is_labelled = self._quantiles.is_labelled | self._decay.is_labelled
        self._first_row = evaluator.first_row
        bar_days = panel.times[evaluator.first_row :].astype("M8[D]")
        start_days = np.unique(np.arange(_MAX_PERIODS) * len(days) // _MAX_PERIODS)
        self._period_starts = np.searchsorted(bar_days, days[start_days])
        # Turnover is one-way and a fraction of each leg. Both purchases and sales incur costs.
        leg_count = 2 if panel.rules.short_sales else 1
        self._traded_per_turnover = (
            2 * leg_count * len(bar_days) / len(days) * evaluator.days_per_year
        )
        self.dates = {
            "days": days.astype(str).tolist(),
            "periods": days[np.append(start_days[1:], len(days)) - 1].astype(str).tolist(),
        }

    def build_sheet(
        self, signal: Grid, score: Evaluation | SignalScore, trading: Metrics | HoldoutFactor
    ) -> dict[str, Any]:
        """Return the sheet of (times, symbols) `signal`, which has `score` and `trading`."""
        ranks = np.empty(self._is_labelled.shape, np.float32)
        rank_rows(signal[self._first_row :], self._is_labelled, ranks)
        decay = self._decay.compute_rank_ics(ranks)
        excess, turnover = self._quantiles.compute_metrics(ranks)
        # Each bar's label is the return of one of `horizon` overlapping tranches.
        period_returns = np.add.reduceat(np.nan_to_num(excess), self._period_starts) / self._horizon
        traded_value = trading.turnover * self._traded_per_turnover or np.nan
        annual_cost = trading.gross_return - trading.net_return
        return {
            "daily_ic": round_for_json(score.daily_ic, 3),
            "icir": score.metrics.icir,
            "positive_days": score.metrics.positive_days,
            "decay": {self._horizon: score.metrics.rank_ic} | decay,
            "quantiles": round_for_json(compute_segment_means(excess)[0], 7),
            "curves": round_for_json(period_returns.cumsum(axis=0).T),
            "turnover": round_for_json(compute_segment_means(turnover, self._period_starts).T, 3),
            "break_even_bp": round_for_json(1e4 * trading.gross_return / traded_value),
            "cost_bp": round_for_json(1e4 * annual_cost / traded_value),
        }
