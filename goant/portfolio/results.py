"""The result of a backtest, and its JSON form."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from goant.portfolio.settings import BacktestSettings

BACKTEST_TABLES = (
    *("daily", "years", "ledger", "holdings", "capacity", "quantiles"),
    *("phases", "phase_excess", "attribution", "industries"),
)
_RANGE_METRICS = ("return", "excess", "information_ratio", "tracking_error", "turnover")


def convert_to_records(table: pd.DataFrame) -> list[dict[str, Any]]:
    """Return the rows as JSON objects, with None for a missing value."""
    return table.astype(object).where(table.notna(), None).to_dict("records")


@dataclass(frozen=True, eq=False)
class Backtest:
    """Figures are means over the rebalance phases; `daily`, `ledger` and `holdings` are phase 0's.

    Attributes:
        settings: The settings with their defaults resolved.
        metrics: Annual rates if `annualised`, else totals; tracking errors are always annual.
            `years` has each calendar year's totals.
        daily: Money in `equity`, `cash` and `stocks`; other columns are fractions of prior equity.
        ledger: Every fill, refused order, dividend and split. `shares` and `cash` are changes.
        holdings: The final positions.
        phases: The metrics of each phase, whose number is its delay in bars.
        phase_excess: Each phase's daily excess return.
        attribution, industries: The active return and risk by source, and the return by industry.
        benchmark: The name of what `excess` is measured against.
        excludes_dividends: Whether that is a price index, so that `excess` omits dividends.
        is_in_sample: Whether the score was fitted on some of these dates.
    """

    settings: BacktestSettings
    metrics: dict[str, float]
    annualised: bool
    daily: pd.DataFrame
    years: pd.DataFrame
    ledger: pd.DataFrame
    holdings: pd.DataFrame
    capacity: pd.DataFrame
    quantiles: pd.DataFrame
    phases: pd.DataFrame
    phase_excess: pd.DataFrame
    attribution: pd.DataFrame
    industries: pd.DataFrame
    benchmark: str
    excludes_dividends: bool
    notes: tuple[str, ...]
    is_in_sample: bool = False

    @property
    def blocked_orders(self) -> pd.DataFrame:
        return self.ledger[self.ledger["reason"] != ""]

    @property
    def phase_range(self) -> dict[str, dict[str, float]]:
        """The `min`, `max` and `std` of the main metrics over the phases."""
        columns = ((name, self.phases[name].to_numpy()) for name in _RANGE_METRICS)
        return {
            name: {"min": float(x.min()), "max": float(x.max()), "std": float(x.std())}
            for name, x in columns
        }

    def summary(self) -> dict[str, Any]:
        """Return the JSON values that `goant backtest --json` prints."""
        reasons = self.blocked_orders["reason"].value_counts()
        tables = ("years", "capacity", "quantiles", "phases", "attribution", "industries")
        return {
            "window": self.settings.window,
            "first": self.daily["date"].iloc[0].date().isoformat(),
            "last": self.daily["date"].iloc[-1].date().isoformat(),
            "annualised": self.annualised,
            "in_sample": self.is_in_sample,
            **self.metrics,
            "phase_range": self.phase_range,
            "benchmark_name": self.benchmark,
            "excludes_dividends": self.excludes_dividends,
            "rule": self.settings.describe_rule(),
            "orders": int(self.ledger["kind"].isin(["buy", "sell"]).sum()),
            "blocked_orders": {reason: int(count) for reason, count in reasons.items() if count},
            **{name: convert_to_records(getattr(self, name)) for name in tables},
            "settings": self.settings.model_dump(mode="json"),
            "notes": list(self.notes),
        }
