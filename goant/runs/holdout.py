"""Opening a run's holdout, and its verdict."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from goant.evaluation.evaluator import Evaluator
from goant.models.candidates import score_combination
from goant.runs.combination import load_run_combination
from goant.runs.overview import build_theme_table, score_themes, summarize_overview
from goant.runs.summary import format_factors_csv
from goant.search.context import EvaluationContext
from goant.search.directory import DATA, RunDirectory
from goant.search.ledger import LedgerUsage, find_runs_directory, update_ledger
from goant.search.replay import (
    HOLDOUT,
    CombinedMetrics,
    HoldoutFactor,
    HoldoutRecord,
    replay_on_holdout,
)
from goant.search.seal import Seal
from goant.storage.atomic import write_text_atomically
from goant.storage.names import FACTORS_NAME


@dataclass(frozen=True)
class Holdout:
    """An opened holdout. `overview` has `model` and `themes`; `warnings` are its audit's."""

    record: HoldoutRecord
    usage: LedgerUsage
    simulated: bool
    intraday: bool
    overview: Mapping[str, Any]
    warnings: tuple[str, ...] = ()

    @property
    def retention(self) -> float:
        return self.record.retention

    @property
    def combined(self) -> CombinedMetrics:
        return self.record.combined

    @property
    def verdict(self) -> str:
        return self.record.verdict

    @property
    def themes(self) -> pd.DataFrame:
        return build_theme_table(self.overview["themes"])

    @property
    def factors(self) -> pd.DataFrame:
        rows = [factor.model_dump() for factor in self.record.factors]
        return pd.DataFrame(rows, columns=list(HoldoutFactor.model_fields))

    def summary(self) -> dict[str, Any]:
        """Return the JSON values that `goant holdout --json` prints."""
        return {
            "verdict": self.verdict,
            **self.overview,
            "simulated": self.simulated,
            "warnings": list(self.warnings),
            "yield": self.record.total_yield,
            "ledger": self.usage.model_dump(),
            **self.record.model_dump(mode="json", exclude={"total_yield"}),
        }


def open_holdout(directory: RunDirectory, context: EvaluationContext) -> Holdout:
    """Log an opening, score the locked factors and their combination, and store the result."""
    load_holdout_evaluator(context, find_runs_directory(directory.path))
    usage = log_opening(directory, context, "holdout")
    record = score_holdout(directory, context)
    warnings = tuple(finding.message for finding in context.market.holdout_findings)
    panel, overview = context.panel, summarize_overview(directory)
    return Holdout(record, usage, panel.simulated, panel.intraday, overview, warnings)


def score_holdout(directory: RunDirectory, context: EvaluationContext) -> HoldoutRecord:
    """Score the locked factors and the models, and store the result. Call `log_opening` first."""
    evaluator = context.holdout
    combination, _ = load_run_combination(directory, context, "default")
    combined, linear = score_combination(combination, evaluator, context.threads), None
    if combination.method == "model":
        linear = score_combination(load_run_combination(directory, context, "linear")[0], evaluator)
    record = replay_on_holdout(context, directory.factors, combined, linear)
    score_themes(directory, evaluator)
    directory.set_fact(HOLDOUT, record)
    write_text_atomically(directory.path / FACTORS_NAME, format_factors_csv(directory))
    return record


def get_opened_holdout(directory: RunDirectory) -> Holdout | None:
    """Return the result of the last `open_holdout`, without opening the holdout again."""
    if (record := directory.get_fact(HOLDOUT)) is None:
        return None
    data, overview = directory.require_fact(DATA), summarize_overview(directory)
    return Holdout(record, update_ledger(directory), data.simulated, data.intraday, overview)


def load_holdout_evaluator(context: EvaluationContext, runs_directory: Path) -> Evaluator:
    """Return the holdout's evaluator. Call `log_opening` before scoring with it.

    Raises:
        DataError: If the holdout is empty or fails its audit. The audit's message quotes holdout
            rows, so the ledger counts it, although the run stays unopened.
    """
    _ = context.panel
    if context.market.get_problems("holdout"):
        Seal(context.market, runs_directory, context.fingerprint).log_holdout_opening("audit")
    return context.holdout


def log_opening(directory: RunDirectory, context: EvaluationContext, purpose: str) -> LedgerUsage:
    """Record an opening in the run's journal and in the ledger."""
    with directory.open_journal() as journal:
        journal.record_opening(purpose)
    return update_ledger(directory, context.market.last_date)
