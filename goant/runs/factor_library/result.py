"""The result of monitoring a library."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Any, Literal

import pandas as pd

from goant.search.records import Record

RECENT_DAYS = 60


class EntryStatus(Record):
    """One entry's performance after adoption.

    Attributes:
        status: `waiting` until a day has a label; `no_values` if the latest days have no IC.
        recent_rank_ic: The mean of the last `RECENT_DAYS` ICs.
        p_value: The lowest false-alarm rate at which the entry would have been flagged by now.
        flagged_on: The date of the signal whose IC first reached the threshold.
    """

    id: int
    kind: str
    name: str
    formula: str | None
    adopted_on: date
    status: Literal["waiting", "ok", "decayed", "no_values"]
    days: int
    reference_rank_ic: float
    reference_basis: str
    rank_ic: float | None
    recent_rank_ic: float | None
    p_value: float
    flagged_on: date | None

    @property
    def is_flagged(self) -> bool:
        return self.status in ("decayed", "no_values")


@dataclass(frozen=True)
class Monitoring:
    """The result of one inspection of a library.

    Attributes:
        daily: `id`, `date`, `rank_ic` and `log_evidence`, for each entry and day with an IC.
        log_threshold: The `log_evidence` that flags an entry.
        last_date: The last date that was read, or the earliest such date of several data sets.
    """

    entries: Sequence[EntryStatus]
    daily: pd.DataFrame = field(repr=False)
    false_alarm_rate: float
    log_threshold: float
    last_date: date
    simulated: bool
    warnings: Sequence[str]

    @property
    def flagged(self) -> list[int]:
        """The ids of the entries that have decayed or have no values."""
        return [entry.id for entry in self.entries if entry.is_flagged]

    @property
    def table(self) -> pd.DataFrame:
        return pd.DataFrame([entry.model_dump() for entry in self.entries])

    @property
    def verdict(self) -> str:
        counts = self.table["status"].value_counts()
        labels = {
            "decayed": "decayed",
            "no_values": "without values",
            "waiting": "waiting for data",
            "ok": "with no evidence of decay",
        }
        parts = [
            f"{counts[status]:,} {label}" for status, label in labels.items() if status in counts
        ]
        return f"Entries as of {self.last_date}: {', '.join(parts)}."

    def summary(self) -> dict[str, Any]:
        """Return the JSON values that `goant monitor --json` prints."""
        return {
            "verdict": self.verdict,
            "flagged": self.flagged,
            "false_alarm_rate": self.false_alarm_rate,
            "last_date": self.last_date.isoformat(),
            "simulated": self.simulated,
            "warnings": list(self.warnings),
            "entries": [entry.model_dump(mode="json") for entry in self.entries],
        }
