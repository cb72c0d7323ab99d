"""Evolve a buy and sell rule for one instrument."""

from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import Any

from goant.market.loading import DataSource
from goant.rules.settings import RuleSettings
from goant.runs.rule_search import TradingRule, search_rule
from goant.search.settings import validate_settings
from goant.storage.outputs import check_output_path
from goant.storage.tables import write_table

__all__ = ["TradingRule", "evolve_rule"]


def evolve_rule(
    data: DataSource,
    symbol: str | None = None,
    *,
    holdout: bool = False,
    out: str | PathLike[str] | None = None,
    runs_directory: Path | None = None,
    on_progress: Callable[[int, int], None] | None = None,
    **settings: Any,
) -> TradingRule:
    """Evolve a rule on the development window, and compare it with buy-and-hold.

    Args:
        data: A path, several paths or a DataFrame.
        symbol: The instrument. Optional if the data has only one.
        holdout: Whether to trade the rule on the holdout too, which is logged as an opening.
        out: A CSV file for each bar's holding and wealth.
        runs_directory: The directory of a second ledger to use.
        on_progress: Receives the completed and total generation counts.
        **settings: Fields of `RuleSettings`, such as `style`, `holdout_from` and `seed`.
    """
    validated = validate_settings(RuleSettings, settings)
    output_path = (
        None if out is None else check_output_path(out, [data, validated.joins, validated.intraday])
    )
    rule = search_rule(
        data,
        symbol,
        validated,
        open_holdout=holdout,
        runs_directory=runs_directory,
        on_progress=on_progress,
    )
    if output_path:
        write_table(rule.bars, output_path, ".csv")
    return rule
