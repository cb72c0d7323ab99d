"""Replays a run's locked factors on the holdout, with no refit, flip or reselection."""

from collections.abc import Sequence

from goant.evaluation.calibration import compute_holdout_floor
from goant.evaluation.evaluator import Evaluator
from goant.formula.parser import parse
from goant.market.sample_size import count_overlap_days
from goant.search.context import EvaluationContext, get_window
from goant.search.directory import RunDirectory
from goant.search.journal import Fact
from goant.search.records import Record, Status, TrialRecord, Window
from goant.search.verdict import (
    FAMILY_WISE_LEVEL,
    UNTESTED_VERDICT,
    PermutationTest,
    adjust_holm,
    adjust_with_model,
    compute_p_value,
    format_holdout_verdict,
    format_model_verdict,
)


class HoldoutFactor(Record):
    """A factor's metrics, on the holdout unless a name says otherwise.

    Attributes:
        decay: the share of the development IC that was lost.
        p_value: one-sided, and corrected for the number of factors locked.
    """

    number: int
    formula: str
    development_rank_ic: float
    rank_ic: float
    decay: float
    t_stat: float
    score: float
    turnover: float
    gross_return: float
    net_return: float
    p_value: float
    confirmed: bool


class CombinedMetrics(Record):
    """A combination's metrics.

    Attributes:
        neutral_rank_ic: after removing size, volatility and reversal.
        p_value: one-sided, and corrected for the factors' tests. Only `model` is tested.
    """

    rank_ic: float = 0.0
    icir: float = 0.0
    t_stat: float = 0.0
    neutral_rank_ic: float | None = None
    formulas: int = 0
    p_value: float | None = None
    confirmed: bool | None = None


class HoldoutRecord(Record):
    window: Window
    days_a_year: float
    quality_floor: float
    total_yield: float
    retention: float
    factors: tuple[HoldoutFactor, ...]
    combined: CombinedMetrics = CombinedMetrics()
    linear: CombinedMetrics | None = None

    @property
    def verdict(self) -> str:
        confirmed = [factor for factor in self.factors if factor.confirmed]
        profitable_count = sum(factor.net_return > 0 for factor in confirmed)
        counts = len(self.factors), len(confirmed), profitable_count
        if self.combined.confirmed is None:
            return format_holdout_verdict(*counts)
        return format_model_verdict(self.combined.confirmed, self.combined.rank_ic, *counts)


HOLDOUT = Fact("holdout", HoldoutRecord)
PERMUTATION_TEST = Fact("luck", PermutationTest)


def get_run_verdict(directory: RunDirectory) -> str | None:
    """Return the verdicts of a finished run's holdout and permutation test, in that order."""
    if directory.state.status is not Status.FINISHED:
        return None
    if not directory.snapshot.factors and directory.settings.objective == "yield":
        return format_holdout_verdict(0, 0, 0)
    tests = (directory.get_fact(HOLDOUT), directory.get_fact(PERMUTATION_TEST))
    return " ".join(test.verdict for test in tests if test) or UNTESTED_VERDICT


def count_label_overlap(evaluator: Evaluator) -> int:
    """Return the number of consecutive days whose ICs share a future bar."""
    panel = evaluator.panel
    return count_overlap_days(panel.times, panel.closes_overnight, evaluator.settings.label_overlap)


def replay_on_holdout(
    context: EvaluationContext,
    trials: Sequence[TrialRecord],
    combined: CombinedMetrics | None = None,
    linear: CombinedMetrics | None = None,
) -> HoldoutRecord:
    """Score `trials` on the holdout, and test them with `combined`. The caller logs the opening."""
    evaluator = context.holdout
    quality_floor = compute_holdout_floor(
        evaluator, context.get_data_record().calibration, threads=context.threads
    )
    formulas = [parse(trial.formula) for trial in trials]
    evaluations = evaluator.evaluate_many(formulas, orient=False, threads=context.threads)
    overlap, combined = count_label_overlap(evaluator), combined or CombinedMetrics()
    p_values = adjust_holm([compute_p_value(evaluation, overlap) for evaluation in evaluations])
    if combined.p_value is not None:
        p_value, p_values = adjust_with_model(combined.p_value, p_values)
        update = {"p_value": p_value, "confirmed": p_value <= FAMILY_WISE_LEVEL}
        combined = combined.model_copy(update=update)
    factors = tuple(
        HoldoutFactor(
            number=trial.number,
            formula=trial.formula,
            development_rank_ic=trial.metrics.rank_ic,
            rank_ic=metrics.rank_ic,
            decay=1 - metrics.rank_ic / trial.metrics.rank_ic,
            t_stat=metrics.t_stat,
            score=metrics.score,
            turnover=metrics.turnover,
            gross_return=metrics.gross_return,
            net_return=metrics.net_return,
            p_value=p,
            confirmed=bool(p <= FAMILY_WISE_LEVEL),
        )
        for trial, metrics, p in zip(
            trials, (e.metrics for e in evaluations), p_values, strict=True
        )
    )
    development_ic_sum = sum(factor.development_rank_ic for factor in factors)
    return HoldoutRecord(
        window=get_window(evaluator.panel, context.market.first_holdout_row),
        days_a_year=evaluator.days_per_year,
        quality_floor=quality_floor,
        total_yield=sum(max(0.0, factor.score - quality_floor) for factor in factors),
        retention=sum(factor.rank_ic for factor in factors) / development_ic_sum
        if factors
        else 0.0,
        factors=factors,
        combined=combined,
        linear=linear,
    )
