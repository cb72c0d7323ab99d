"""A loaded market: clean bars and their split, with panels and the audit computed on demand."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from goant.errors import DataError, SettingsError
from goant.market import columns, sample_size
from goant.market.audit import Audit, run_audit
from goant.market.findings import Finding, LoadLog, Window
from goant.market.gridding import EMPTY_UNIVERSE_MESSAGE, PanelSchema, build_panel
from goant.market.intraday.joining import IntradayJoin
from goant.market.memory import find_memory_problem, translate_memory_errors
from goant.market.panel import Panel
from goant.market.rows import (
    Mask,
    Rows,
    is_categorical,
)
from goant.market.settings import DataSettings
from goant.market.side_tables import SideTable

# A holdout that starts within this many days of the last date is one that has no data yet.
MAX_DAYS_TO_HOLDOUT = 7


@dataclass(frozen=True, eq=False)
class Market:
    """Clean bars with raw prices. Panels are built on each call and not cached.

    `audit` and `warnings` describe development rows only. `holdout_findings`,
    `holdout_set_aside` and `get_problems("holdout")` contain sealed details. `joined_tables` has
    the side table that each joined column came from.
    """

    rows: Rows
    members: Mask
    holdout_start: np.datetime64
    schema: PanelSchema
    settings: DataSettings
    log: LoadLog
    joined_tables: Mapping[str, SideTable] = field(default_factory=dict)
    intraday_join: IntradayJoin | None = None

    @property
    def first_date(self) -> date:
        return self.rows.times[0].astype("datetime64[D]").item()

    @property
    def last_date(self) -> date:
        return self.rows.times[-1].astype("datetime64[D]").item()

    @property
    def holdout_from(self) -> date:
        return self.settings.holdout_from or self.holdout_start.astype("datetime64[D]").item()

    @property
    def first_holdout_row(self) -> int:
        """The index of the first holdout bar in the full panel, or its length if there is none."""
        return int(np.searchsorted(self.rows.times, self.holdout_start))

    @property
    def numeric_columns(self) -> tuple[str, ...]:
        names = [name for name, column in self.rows.columns.items() if not is_categorical(column)]
        return tuple(dict.fromkeys([*names, *self.log.unread_columns, "returns"]))

    @property
    def group_columns(self) -> tuple[str, ...]:
        names = [name for name, column in self.rows.columns.items() if is_categorical(column)]
        return tuple(dict.fromkeys([*names, *self.schema.groups]))

    @property
    def intraday_columns(self) -> tuple[str, ...]:
        """The fields that a reducer can read."""
        return tuple(self.intraday_join.units) if self.intraday_join else ()

    @property
    def audit(self) -> Audit:
        return self._audit_result[0]

    @property
    def warnings(self) -> list[str]:
        return self.audit.warnings

    @property
    def holdout_findings(self) -> tuple[Finding, ...]:
        return self._audit_result[1]

    @property
    def holdout_set_aside(self) -> dict[str, int]:
        """The counts of dropped holdout rows, by cause."""
        return dict(+self.log.holdout_set_aside)

    def development(self) -> Panel:
        """Build the panel that ends before the holdout. No holdout row affects it.

        Raises:
            DataError: If the universe is empty or the panel exceeds the available memory.
        """
        return self._build_panel(self.first_holdout_row)

    def build_full_panel(self) -> Panel:
        """Build the panel of all dates, including the holdout. See `development`."""
        return self._build_panel(len(self.rows.times))

    def get_problems(self, window: Window) -> list[str]:
        """Return the messages of the audit findings that block `window`."""
        findings = self.holdout_findings if window == "holdout" else self.audit.findings
        return [finding.message for finding in findings if finding.blocked_window]

    @translate_memory_errors("Checking the data")
    def get_search_problems(
        self,
        *,
        horizon: int = 5,
        entry_lag: int = 1,
        entry_price: str = "open",
        estimate_scoring_bytes: Callable[[int, Collection[str]], int] | None = None,
    ) -> list[str]:
        """Return every reason why a new search refuses this data, without building a panel.

        Args:
            horizon: The scoring setting of this name, like `entry_lag` and `entry_price`.
            estimate_scoring_bytes: Maps the panel's cell count and trading columns to the memory
                that scoring needs in addition to the panel.
        """
        problems = self.get_problems("development")
        if (self.holdout_from - self.last_date).days > MAX_DAYS_TO_HOLDOUT:
            problems.append(
                f"holdout_from={self.holdout_from} is more than {MAX_DAYS_TO_HOLDOUT} days after "
                f"the last date of the {'intraday ' * bool(self.intraday_join)}data, "
                f"{self.last_date}. Choose an earlier --holdout-from."
            )
        rows, schema = self.rows, self.schema
        times = rows.times[rows.times < self.holdout_start]
        members = self.members & rows.mark_before(self.holdout_start)
        if not (symbol_count := int(np.count_nonzero(rows.count_by_symbol(members)))):
            return [*problems, EMPTY_UNIVERSE_MESSAGE]
        cell_count = len(times) * symbol_count
        required_bytes = schema.estimate_bytes(cell_count)
        if estimate_scoring_bytes:
            required_bytes += estimate_scoring_bytes(cell_count, schema.trading)
        if self.intraday_join:
            required_bytes += self.intraday_join.estimate_bytes(symbol_count)
        operation = f"A search of {len(times):,} bars and {symbol_count:,} symbols"
        memory_problem = find_memory_problem(required_bytes, operation)
        scorable = sample_size.mark_scorable_bars(
            times, schema.closes_overnight, entry_lag + horizon
        )
        price_problem = sample_size.find_entry_price_problem(entry_price, schema.fields)
        sample_problem = price_problem or sample_size.find_sample_size_problem(
            times,
            rows.count_by_time(members)[: len(times)],
            self._count_entries(members, entry_lag, entry_price)[: len(times)] * scorable,
            intraday=schema.intraday,
            closes_overnight=schema.closes_overnight,
            horizon=horizon,
            entry_lag=entry_lag,
            entry_price=entry_price,
            window="development",
        )
        return [*problems, *filter(None, (sample_problem, memory_problem))]

    def require_valid_window(self, window: Window) -> None:
        """Raise `DataError` with the details if an audit finding blocks `window`."""
        if problems := self.get_problems(window):
            raise DataError(f"The {window} data fails the audit. {' '.join(problems)}")

    def require_universe_choice(self) -> None:
        """Raise `SettingsError` if the data has `in_*` columns and `universe` is not set."""
        choices = columns.list_universe_columns(self.rows)
        if choices and self.settings.universe is None:
            raise SettingsError(
                "The data has membership columns, so its stocks were probably selected with "
                f"hindsight. Choose the symbols to score: --universe {', '.join(choices)} or all."
            )

    @cached_property
    @translate_memory_errors("Auditing the data")
    def _audit_result(self) -> tuple[Audit, tuple[Finding, ...]]:
        trust = self.settings.trust_prices
        return run_audit(self.rows, self.members, self.holdout_start, self.schema, self.log, trust)

    @translate_memory_errors("Building the panel")
    def _build_panel(self, stop: int) -> Panel:
        panel = build_panel(self.rows, self.members, self.schema, 0, stop)
        if not (join := self.intraday_join):
            return panel
        data = join.build_data(panel.times, panel.symbols, panel.members, panel.groups)
        return replace(panel, intraday_data=data)

    def _count_entries(self, members: Mask, entry_lag: int, entry_price: str) -> NDArray[np.intp]:
        """Count, for each bar, the members that can be bought `entry_lag` bars later."""
        rows, symbols, times = self.rows, self.rows.symbol_codes, self.rows.time_codes
        is_tradable = rows[entry_price] > 0
        if not self.schema.intraday:
            is_tradable &= rows["high"] != rows["low"]
        has_entry = np.zeros(len(rows), bool)
        # The entry row is fewer than `entry_lag` rows ahead if the symbol has gaps.
        for step in range(1, min(entry_lag, len(rows.times)) + 1):
            is_entry = (times[step:] - times[:-step] == entry_lag) & is_tradable[step:]
            has_entry[:-step] |= is_entry & (symbols[step:] == symbols[:-step])
        return rows.count_by_time(members & has_entry)
