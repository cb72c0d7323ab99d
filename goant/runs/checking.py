"""The audit of a data source, as a user sees it before mining."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from goant.errors import DataError, SettingsError
from goant.evaluation.leakage import audit_leaks
from goant.evaluation.preconditions import list_search_problems
from goant.market.audit import Audit
from goant.market.findings import Finding, format_count
from goant.market.loading import DataSource, Market, load_market
from goant.market.targets import load_labelled_market
from goant.market.writing import build_clean_table
from goant.search.seal import Seal
from goant.search.settings import RunSettings


@dataclass(frozen=True)
class CheckResult:
    """The result of `check`.

    Attributes:
        audit: The statistics of the data, and the findings on its development window.
        problems: The findings that would prevent a search, or the opening of its holdout.
        warnings: Every finding, with the problems first.
    """

    market: Market = field(repr=False)
    audit: Audit = field(repr=False)
    problems: list[str]
    warnings: list[str]

    @property
    def coverage(self) -> pd.DataFrame:
        """The share of rows with a value: one row per field and one column per year."""
        return pd.DataFrame(self.audit.coverage).T

    @property
    def table(self) -> pd.DataFrame:
        """The clean long table: raw prices, shares, currency units and `adj_factor`."""
        return build_clean_table(self.market).to_pandas(use_threads=False)

    def summary(self) -> dict[str, Any]:
        """Return the JSON values that `goant check --json` prints."""
        messages = {"warnings": self.warnings, "problems": self.problems}
        return self.audit.model_dump(mode="json") | messages


def check_data(
    data: DataSource,
    settings: RunSettings,
    *,
    open_holdout: bool,
    runs_directory: Path | None,
    keep_sealed: bool = False,
) -> CheckResult:
    """Audit `data`. See `goant.api.check`."""
    audited = market = load_market(data, settings, all_columns=True)
    if settings.label:
        audited = load_labelled_market(data, settings, settings.label, all_columns=True)
    seal = Seal(market, runs_directory)
    if seal.sealed_from and (keep_sealed or settings.holdout_from is None):
        if seal.sealed_from <= market.first_date:
            raise SettingsError(
                "A run on the same market has sealed every date of this data. Open that run's "
                "holdout first, or choose a --holdout-from, which is logged as an opening."
            )
        sealed_settings = settings.model_copy(update={"holdout_from": seal.sealed_from})
        audited = load_labelled_market(data, sealed_settings, settings.label, all_columns=True)
        seal = Seal(audited, runs_directory)
    notes = seal.log_development_overlap("check") if seal.sealed_from else []

    blocking = [finding for finding in audited.holdout_findings if finding.blocked_window]
    if open_holdout:
        notes += seal.log_holdout_opening("check")
        holdout_problems = [finding.message for finding in blocking]
        notes += [f"Holdout: {f.message}" for f in audited.holdout_findings if f not in blocking]
        for cause, count in audited.holdout_set_aside.items():
            notes.append(f"Holdout: {format_count(count, 'row')} dropped: {cause}.")
    else:
        holdout_problems = summarize_sealed_findings(blocking)
    if audited.audit.data_loss_errors:
        raise DataError(audited.audit.data_loss_errors[0])
    if any(finding.is_data_loss for finding in blocking):
        raise DataError(" ".join(holdout_problems))

    leak_problems, leak_warnings = audit_leaks(audited, settings)
    search_problems = [*leak_problems, *list_search_problems(audited, settings)]
    warnings = [
        *(f"Stops a search: {problem}" for problem in search_problems),
        *(f"Stops the holdout: {problem}" for problem in holdout_problems),
        *leak_warnings,
        *audited.warnings,
        *notes,
    ]
    return CheckResult(market, audited.audit, [*search_problems, *holdout_problems], warnings)


def summarize_sealed_findings(findings: Iterable[Finding]) -> list[str]:
    """Return at most one message, which names only the kinds of `findings`."""
    if not (kinds := sorted({finding.kind for finding in findings})):
        return []
    return [
        f"The audit has findings on sealed dates ({', '.join(kinds)}). `goant check --holdout` "
        "shows them, and logs a holdout opening."
    ]
