"""The book reader's counts and warnings, stored by day so that sealed dates can be excluded."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np


class BookNotes(NamedTuple):
    """`set_aside` counts the rejected snapshots by cause."""

    set_aside: Counter[str]
    conversions: tuple[str, ...]
    warnings: tuple[str, ...]


@dataclass(eq=False)
class BookLog:
    """Days are counted from 1970. Rows without a time are counted on the earliest possible day.

    conversion: the source's schema and the bar length.
    status_counts: the number of snapshots per (day, status name).
    format_warnings: warnings about files and columns, which describe no date.
    dated_warnings: (day, message) for warnings that describe one day's values.
    """

    conversion: str
    status_counts: Counter[tuple[int, str]]
    format_warnings: list[str] = field(default_factory=list)
    dated_warnings: list[tuple[int, str]] = field(default_factory=list)

    def get_notes(
        self, start: np.datetime64 | None = None, end: np.datetime64 | None = None
    ) -> BookNotes:
        """Describe only the dates in [start, end). Format warnings require `start=None`."""
        first_day = -np.inf if start is None else start.astype("datetime64[D]").astype(int)
        end_day = np.inf if end is None else end.astype("datetime64[D]").astype(int)
        counts: Counter[str] = Counter()
        for (day, status), count in sorted(self.status_counts.items()):
            if first_day <= day < end_day:
                counts[status] += count
        snapshot_count = counts.total()
        del counts["valid"]
        warnings = [*self.format_warnings] if start is None else []
        warnings += [
            f"{count / snapshot_count:.0%} of the snapshots were rejected: {cause}."
            for cause, count in counts.items()
            if count > snapshot_count / 4
        ]
        warnings += [message for day, message in self.dated_warnings if first_day <= day < end_day]
        conversion = f"{snapshot_count:,} snapshots {self.conversion}"
        return BookNotes(counts, (conversion,), tuple(warnings))
