"""Scores and target holdings for the newest bar, with checks of its data."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from goant.engine.interpreter import Engine
from goant.errors import DataError, SettingsError
from goant.evaluation.costs import get_capital
from goant.market.findings import format_examples
from goant.market.panel import Panel
from goant.market.rules import list_rule_notes
from goant.market.symbols import find_symbol_indices
from goant.models.combination import Combination, compute_combined_score
from goant.models.profile import Profile, measure_drift
from goant.models.signals import Signals, slice_panel
from goant.portfolio.benchmark import BenchmarkWeights
from goant.portfolio.industries import Industries
from goant.portfolio.inputs import Positions
from goant.portfolio.orders import Account, Allocation, Quotes, size_orders
from goant.portfolio.rebalancing import Rebalancer, resolve_rule_defaults
from goant.portfolio.results import convert_to_records
from goant.portfolio.settings import ApplySettings
from goant.search.context import load_library_grids
from goant.search.settings import RunSettings

_WARNING_COVERAGE = 0.8
_MAX_EQUITY = 1e16


@dataclass(frozen=True, eq=False)
class Targets:
    """The result of scoring the newest bar.

    Attributes:
        table: A row per scored or held stock, best first. `order` is the target `shares` - `held`.
            `cash` is the same on every row: the estimate after all orders and their costs.
        tracking_error: The predicted annual tracking error of an optimised portfolio.
        checks: Each factor's coverage and drift.
    """

    time: pd.Timestamp
    settings: ApplySettings
    table: pd.DataFrame
    checks: pd.DataFrame
    coverage: float
    bars_read: int
    warnings: tuple[str, ...]
    cash: float
    tracking_error: float | None

    @property
    def scores(self) -> pd.DataFrame:
        return self.table.loc[self.table["score"].notna(), ["date", "symbol", "score", "rank"]]

    @property
    def holdings(self) -> pd.DataFrame:
        """The rows to hold or to close."""
        return self.table[(self.table["weight"] != 0) | (self.table["held"] != 0)]

    def summary(self) -> dict[str, Any]:
        """Return the JSON values that `goant apply --json` prints."""

        def to_records(table: pd.DataFrame) -> list[dict[str, Any]]:
            return convert_to_records(table.drop(columns=["date", "cash"], errors="ignore"))

        return {
            "date": self.time.isoformat().removesuffix("T00:00:00"),
            "coverage": self.coverage,
            "bars_read": self.bars_read,
            "rule": self.settings.describe_rule(),
            "cash": self.cash,
            "predicted_tracking_error": self.tracking_error,
            "warnings": list(self.warnings),
            "scores": to_records(self.scores),
            "holdings": to_records(self.holdings),
            "checks": to_records(self.checks),
            "settings": self.settings.model_dump(mode="json"),
        }


def count_required_bars(combination: Combination, profile: Profile) -> int:
    """Count the newest bar, its lookback, and one more bar for the first return."""
    return max(formula.lookback for formula in profile.list_formulas(combination)) + 2


def compute_targets(
    panel: Panel,
    combination: Combination,
    profile: Profile,
    scoring: RunSettings,
    settings: ApplySettings,
    held: Positions,
    *,
    industries: Industries | None,
    benchmark_weights: BenchmarkWeights | None,
    threads: int,
) -> Targets:
    """Score the last bar of `panel`. The symbols of `held` may be in any vendor's format.

    Raises:
        DataError: If the bar type, history length or coverage does not fit `profile`.
        SettingsError: If the limits conflict, or the account has no equity.
    """
    last_time = pd.Timestamp(panel.times[-1])
    if panel.intraday != profile.intraday:
        bar_types = ("daily", "intraday")
        raise DataError(
            f"The run was mined on {bar_types[profile.intraday]} bars, and this data has "
            f"{bar_types[panel.intraday]} ones."
        )
    if len(panel.times) < (required_bars := count_required_bars(combination, profile)):
        raise DataError(
            f"The formulas need the last {required_bars} bars, and the data has "
            f"{len(panel.times)}. Give more history."
        )
    signals = Signals(panel, scoring, load_library_grids(panel, scoring), len(panel.times) - 1)
    recent = slice_panel(panel, len(panel.times) - required_bars, len(panel.times))
    checks = measure_drift(combination, profile, Engine(recent))
    coverage, warnings = _check_coverage(panel, profile, checks, settings.min_coverage)
    warnings += _list_drift_warnings(panel, profile, checks)
    scores = compute_combined_score(combination, signals, slice(-scoring.entry_lag, None), threads)

    row, settings = len(panel.times) - 1, resolve_rule_defaults(settings, profile.members)
    rebalancer = Rebalancer(panel, scores, scoring, settings, row, industries, benchmark_weights)
    quotes = rebalancer.get_quotes(row)
    account, unpriced = _build_account(rebalancer, held, quotes)
    allocation = rebalancer.compute_allocation(row, account, quotes)
    target = size_orders(allocation, account, quotes)
    columns = {"symbol": panel.symbols, "score": scores[-1].astype(float)}
    columns |= {"weight": allocation.weights, "price": quotes.price}
    table = _build_table(columns | {"shares": target.shares, "held": account.shares}, unpriced)
    table.insert(0, "date", last_time)
    table["cash"] = target.cash
    warnings += _list_order_warnings(rebalancer, held, account, quotes, allocation, list(unpriced))
    equity = account.compute_equity(quotes.price)
    settings = settings.model_copy(update={"capital": equity, "cash": None})
    return Targets(
        time=last_time,
        settings=settings,
        table=table,
        checks=checks,
        coverage=coverage,
        bars_read=len(panel.times),
        warnings=tuple(warnings),
        cash=target.cash,
        tracking_error=allocation.tracking_error,
    )


def _check_coverage(
    panel: Panel, profile: Profile, checks: pd.DataFrame, min_coverage: float
) -> tuple[float, list[str]]:
    """Return the weighted factor coverage relative to development, and warnings."""
    member_count, weights = int(panel.members[-1].sum()), checks["weight"].abs()
    coverages = (checks["coverage"] / checks["usual_coverage"]).clip(upper=1).fillna(1)
    coverage = float((coverages * weights).sum() / (weights.sum() or 1))
    usual_count = max(profile.members, np.median(panel.members[-20:].sum(axis=1)))
    worst_formula = checks["formula"][coverages.idxmin()]
    findings = {
        f"The newest bar has {member_count} members, against the usual "
        f"{usual_count:.0f}.": member_count / usual_count,
        f"The newest bar has {coverage:.0%} of the usual factor values; {worst_formula} has "
        f"{coverages.min():.0%}. Look for missing days or an empty column.": coverage,
    }
    for finding, share in findings.items():
        if share < min_coverage or share == 0:
            raise DataError(f"{finding} Complete the data, or lower --min-coverage.")
    return coverage, [finding for finding, share in findings.items() if share < _WARNING_COVERAGE]


def _list_drift_warnings(panel: Panel, profile: Profile, checks: pd.DataFrame) -> list[str]:
    warnings = []
    if len(drifted := checks[checks["drifted"]]):
        warnings.append(
            f"{len(drifted)} factors with {drifted['weight'].abs().sum():.0%} of the weight are "
            f"far outside their development range, such as {drifted['formula'].iloc[0]}. Check "
            "the units of the columns that they read."
        )
    if profile.adjusted and "adj_factor" not in panel.trading:
        warnings.append(
            "The run's data had an adj_factor and this has none. Unless its prices are adjusted, "
            "dividends and splits will look like returns."
        )
    return warnings


def _build_account(
    rebalancer: Rebalancer[ApplySettings], held: Positions, quotes: Quotes
) -> tuple[Account, dict[str, float]]:
    """Return the account in the panel's columns, and the holdings that have no column."""
    panel, settings = rebalancer.panel, rebalancer.settings
    shares, unpriced = np.zeros(len(panel.symbols)), {}
    columns = find_symbol_indices(held.shares, panel.symbols)
    for column, (symbol, count) in zip(columns, held.shares.items(), strict=True):
        if column >= 0:
            shares[column] += count
        elif count:
            unpriced[symbol] = count
    value = Account(shares, 0).compute_equity(quotes.price)
    cash = held.cash if settings.cash is None else settings.cash
    if settings.capital is not None:
        cash = settings.capital - value
    elif cash is None and (shares < 0).any():
        raise SettingsError("Short positions need the account's cash: pass --cash or --capital.")
    elif cash is None:
        cash = 0 if value else get_capital(panel, rebalancer.scoring)
    if not 0 < cash + value <= _MAX_EQUITY:
        raise SettingsError(
            f"The account's value must be between 0 and {_MAX_EQUITY:g}; got {cash + value:g}, "
            f"of which cash is {cash:g}."
        )
    return Account(shares, cash), unpriced


def _build_table(columns: dict[str, Any], unpriced: dict[str, float]) -> pd.DataFrame:
    table = pd.DataFrame(columns)
    if unpriced:
        sales = {"symbol": list(unpriced), "weight": 0.0, "shares": 0.0, "held": unpriced.values()}
        table = pd.concat([table, pd.DataFrame(sales)])
    table = table[table["score"].notna() | (table["held"] != 0) | (table["weight"] != 0)]
    table = table.sort_values("score", ascending=False, kind="stable", ignore_index=True)
    table.insert(2, "rank", table["score"].rank(method="first", ascending=False).astype("Int64"))
    return table.assign(order=table["shares"] - table["held"])


def _list_order_warnings(
    rebalancer: Rebalancer[ApplySettings],
    held: Positions,
    account: Account,
    quotes: Quotes,
    allocation: Allocation,
    unpriced: list[str],
) -> list[str]:
    panel, settings, lag = rebalancer.panel, rebalancer.settings, rebalancer.scoring.entry_lag
    frozen = [panel.symbols[j] for j in np.flatnonzero((account.shares != 0) & ~quotes.is_tradable)]
    has_cash = any(value is not None for value in (held.cash, settings.cash, settings.capital))
    warnings = {
        f"These holdings are not in the universe's data, and are marked for sale with no price: "
        f"{format_examples(unpriced)}.": unpriced,
        f"These holdings did not trade on the newest bar, and are kept: "
        f"{format_examples(frozen)}.": frozen,
        "The holdings state no cash, so none is assumed. Pass --cash, or add a `cash` "
        "column.": account.shares.any() and not has_cash,
        f"The targets exceed {' and '.join(dict.fromkeys(allocation.exceeded_limits))}, because of "
        "untradable holdings, stocks that left the universe or "
        "max_turnover.": allocation.exceeded_limits,
        f"The run has entry_lag={lag}, so these orders for the next bar follow the score of "
        f"{lag - 1} bars ago, as in its backtest.": lag > 1,
    }
    rule_notes = list_rule_notes(panel)
    applicable = (warning for warning, applies in warnings.items() if applies)
    return [*applicable, *rebalancer.benchmark.notes, *rule_notes]
