"""The caveats of a backtest: its assumptions, and where it could not do what was asked."""

from collections import Counter

import pandas as pd

from goant.market.rules import list_rule_notes
from goant.portfolio.bars import get_settlement_days
from goant.portfolio.benchmark import Index
from goant.portfolio.rebalancing import Rebalancer
from goant.portfolio.settings import BacktestSettings

_MIN_INVESTED = 0.9
_MIN_TARGET_FRACTION = 0.75


def list_backtest_notes(
    rebalancer: Rebalancer[BacktestSettings],
    index: Index | None,
    ledger: pd.DataFrame,
    metrics: dict[str, float],
    exceeded_limits: Counter[str],
) -> tuple[str, ...]:
    """Return the notes that apply. `exceeded_limits` counts the rebalances of all phases."""
    panel, settings, benchmark = rebalancer.panel, rebalancer.settings, rebalancer.benchmark
    delisted_count = int((ledger["kind"] == "delisting").sum())
    has_blocked_sale = bool((ledger["reason"] == "bought_today").any())
    is_unadjusted = "adj_factor" not in panel.trading and not panel.intraday
    index_name, is_price_index = (index.name, not index.has_dividends) if index else ("", False)
    counts = ", ".join(f"{name} on {count:,}" for name, count in sorted(exceeded_limits.items()))
    target, predicted = settings.tracking_error or 0, metrics["predicted_tracking_error"]
    notes = {
        "The data is simulated.": panel.simulated,
        f"{index_name} is taken as a price index, so the excess omits the portfolio's dividends. "
        "If it includes them, pass --benchmark-type total-return.": is_price_index
        and not is_unadjusted,
        f"{index_name} is taken as a price index, and the data has no adj_factor to separate "
        "dividends. If its prices are adjusted, the excess is overstated by the dividend yield: "
        "use a total-return index.": is_price_index and is_unadjusted,
        f"Tracking error and attribution are against {benchmark.name}, not against {index_name}. "
        "--benchmark-weights gives the index's weights.": index and benchmark.is_default,
        f"Untradable holdings, stocks that left the universe or max_turnover made some rebalances "
        f"exceed a limit: {counts}.": counts,
        f"The predicted tracking error is {predicted:.1%}, below the target of {target:.1%}: the "
        "limits bind, or more trading would cost more than the score is expected to earn "
        "(--expected-ic).": predicted < _MIN_TARGET_FRACTION * target,
        f"Only {metrics['invested']:.0%} of the capital is invested on average. Lots, volume or "
        "blocked orders keep the rest in cash.": not settings.long_short
        and metrics["invested"] < _MIN_INVESTED,
        "The data has no industries, so their risk is not modelled or limited. Name their column "
        "with --industry-column.": target and len(rebalancer.risk_model.industries.names) == 1,
        "The data has no quotes, so the spread is an estimate.": "half_spread" not in panel.trading,
        "The data has no volume, so fills are not capped.": "volume" not in panel.fields
        and "ask_value1" not in panel.trading,
        "With no adj_factor, prices are taken as raw for lots and limits, and no dividend is "
        "paid.": panel.rules.has_price_limits and is_unadjusted,
        "Shares bought today cannot be sold today. Gross ignores that rule, so blocked includes "
        "its cost.": has_blocked_sale,
        f"{delisted_count} holdings left the data for {get_settlement_days(panel)} days, and were "
        "then paid out at their last close. A real delisting may pay less.": delisted_count,
    }
    rule_notes = list_rule_notes(panel, has_shorts=settings.long_short)
    return (*(note for note, applies in notes.items() if applies), *benchmark.notes, *rule_notes)
