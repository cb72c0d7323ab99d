"""The findings of loading and the audit, each computed from the rows of one window only."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from functools import partial
from typing import Literal, NamedTuple

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from goant.market.rows import Indices, Mask, Rows, Times
from goant.market.settings import BarStamp

Window = Literal["development", "holdout"]
WINDOWS: tuple[Window, ...] = ("development", "holdout")
UnitOrigin = Literal["setting", "heading", "vendor"]


class UnitSource(NamedTuple):
    """The heading of a volume or amount column, its multiplier, and what declared that."""

    heading: str
    scale: float = 1
    origin: UnitOrigin | None = None


class Finding(BaseModel):
    """A warning, or a problem that blocks the use of its window.

    Attributes:
        kind: A fixed identifier that contains no symbol, date or value.
        message: The details. Those of a holdout finding are sealed.
        window: The window whose rows the finding describes.
        blocked_window: `window` for a problem, None for a warning.
    """

    model_config = ConfigDict(frozen=True, serialize_by_alias=True)

    kind: str
    message: str
    window: Window = "development"
    blocked_window: Window | None = Field(default=None, serialization_alias="stops")

    @property
    def is_data_loss(self) -> bool:
        """Whether rows were dropped that only the user can repair."""
        return self.kind in ("negative_prices", "conflicting_duplicates")


@dataclass
class LoadLog:
    """The records of the loading steps.

    Attributes:
        mapped_columns: The `--column` names that matched a column.
        unread_columns: The numeric columns that were skipped because nothing requested them.
        layouts: The vendor layouts that were recognised.
        bar_stamp: The convention of intraday times that a layout declares.
        zone: The time zone to which the times of the bars were converted.
        has_permanent_ids: Whether the symbols are permanent ids.
        has_split_adjusted_volume: Whether a layout declares volume adjusted beside raw prices.
        unit_sources: The sources of `volume` and `amount`, one for each layout.
        factor_sources: The columns from which the development rows' factors derive.
        conversions: The conversions that development rows needed.
        set_aside: The counts of dropped development rows and undated lines, by cause.
        holdout_set_aside: The counts of dropped holdout rows, by cause.
        deferred: Callbacks that take the holdout's start and record what a reader found. The
            split is unknown while the source is read.
        findings: The findings of both windows.
    """

    mapped_columns: set[str] = field(default_factory=set)
    unread_columns: list[str] = field(default_factory=list)
    layouts: list[str] = field(default_factory=list)
    bar_stamp: BarStamp | None = None
    zone: str | None = None
    has_permanent_ids: bool = False
    has_split_adjusted_volume: bool = False
    unit_sources: dict[str, list[UnitSource]] = field(default_factory=dict)
    factor_sources: list[str] = field(default_factory=list)
    conversions: list[str] = field(default_factory=list)
    set_aside: Counter[str] = field(default_factory=Counter)
    holdout_set_aside: Counter[str] = field(default_factory=Counter)
    deferred: list[Callable[[np.datetime64], None]] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)

    def copy_from(self, other: LoadLog) -> None:
        """Replace the records with copies of those of `other`."""
        # The memo rebinds the deferred callbacks, which are partials, to this log.
        vars(self).update(deepcopy(vars(other), {id(other): self}))

    def apply_split(self, holdout_start: np.datetime64) -> None:
        while self.deferred:
            self.deferred.pop(0)(holdout_start)

    def add_conversion(self, description: str) -> None:
        if description not in self.conversions:
            self.conversions.append(description)

    def count_set_aside(self, cause: str, is_development: Mask) -> None:
        """Count dropped rows by window. `is_development` has one element per dropped row."""
        development_count = int(np.count_nonzero(is_development))
        self.set_aside[cause] += development_count
        self.holdout_set_aside[cause] += len(is_development) - development_count

    def defer_set_aside(self, cause: str, times: Times) -> None:
        """Count dropped rows, each with its element of `times`, once the split is known."""
        self.deferred.append(partial(_count_set_aside_by_time, self, cause, times))

    def add_finding(
        self, kind: str, message: str, window: Window = "development", *, blocking: bool = False
    ) -> None:
        blocked = window if blocking else None
        finding = Finding(kind=kind, message=message, window=window, blocked_window=blocked)
        self.findings.append(finding)

    def add_row_findings(
        self,
        kind: str,
        rows: Rows,
        indices: Indices,
        development: Mask,
        template: str,
        *,
        blocking: bool = False,
    ) -> None:
        """Add a finding per window that `indices` reach. `template` takes {rows} and {example}."""
        for window, selected in split_by_window(indices, development):
            example = rows.format_row(rows.sort_indices(selected)[0])
            message = template.format(rows=format_count(len(selected), "row"), example=example)
            self.add_finding(kind, message, window, blocking=blocking)

    def get_development_problem(self) -> str | None:
        """Return the message of the first finding that blocks the development window."""
        return next((f.message for f in self.findings if f.blocked_window == "development"), None)


def _count_set_aside_by_time(
    log: LoadLog, cause: str, times: Times, holdout_start: np.datetime64
) -> None:
    log.count_set_aside(cause, ~(times >= holdout_start))


def split_by_window(indices: Indices, development: Mask) -> Iterator[tuple[Window, Indices]]:
    """Partition `indices` into `development` by its values. Omit a window without indices."""
    is_development = development[indices]
    if is_development.any():
        yield "development", indices[is_development]
    if not is_development.all():
        yield "holdout", indices[~is_development]


def format_count(count: int, noun: str) -> str:
    """Return a count with its noun, such as "1 row" or "1,200 rows"."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def format_examples(items: Sequence[str], max_count: int = 3) -> str:
    """Join the first `max_count` items, and count the others."""
    suffix = f" and {len(items) - max_count:,} more" if len(items) > max_count else ""
    return ", ".join(items[:max_count]) + suffix
