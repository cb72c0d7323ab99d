"""`goant rules`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from goant import api
from goant.api.settings import RuleSettings
from goant.cli import options
from goant.cli.output import (
    print_json,
    print_result,
    print_simulation_notice,
    print_status,
    print_table,
    print_warnings,
)
from goant.cli.progress import show_progress
from goant.cli.settings import add_settings

if TYPE_CHECKING:
    from goant.api.rules import TradingRule

_FIELD_NAMES = [name for name in RuleSettings.model_fields if name not in ("universe", "fields")]
_LABEL_HEADERS = ("window", "account")
_METRIC_HEADERS = ("return", "annual", "Sharpe", "drawdown", "trades", "invested", "costs")


@add_settings(RuleSettings, _FIELD_NAMES)
def evolve_rule(
    data: options.Data,
    settings: options.Settings,
    symbol: Annotated[
        str | None, Option("--symbol", metavar="SYMBOL", help="The instrument to trade.")
    ] = None,
    out: Annotated[
        Path | None, Option(metavar="F.csv", help="Write each bar's position and wealth.")
    ] = None,
    holdout: options.OpenHoldout = False,
    as_json: options.Json = False,
) -> None:
    with show_progress("Evolving rules") as update_bar:
        rule = api.evolve_rule(
            data, symbol, out=out, holdout=holdout, on_progress=update_bar, **settings
        )
    print_warnings(rule.warnings)
    if out:
        print_status(f"Bars: {out}")
    if as_json:
        print_json(rule.summary())
    else:
        _print_rule(rule)


def _print_rule(rule: TradingRule) -> None:
    print_result(rule.verdict, "bold")
    print_simulation_notice(rule.simulated)
    if rule.settings.style == "boolean":
        instruction = "hold while this is 1 (min is AND, max is OR)"
    else:
        instruction = "buy when this reaches 1, sell when it falls to 0"
    print_result(f"\n{rule.symbol}: {instruction}")
    print_result(f"  {rule.formula}", "bold")
    for name, definition in rule.indicators.items():
        print_result(f"  {name} = {definition}", "dim")
    rows = (
        [
            row.window,
            row.account.replace("_", "-"),
            f"{row.total_return:+.1%}",
            f"{row.annual_return:+.1%}",
            f"{row.sharpe:.2f}",
            f"{row.max_drawdown:.0%}",
            str(row.trades),
            f"{row.invested:.0%}",
            f"{row.costs:.1%}",
        ]
        for row in rule.table.itertuples()
    )
    print_table(_LABEL_HEADERS + _METRIC_HEADERS, rows, text_columns=_LABEL_HEADERS)
    holdout_window = f"; holdout {rule.holdout.window}" if rule.holdout else ""
    print_result(
        f"\nDevelopment {rule.development.window}{holdout_window}. The rule is the best of "
        f"{rule.evolved.rule_count:,} on the development window, so its metrics there have "
        "selection bias. Orders fill at the next bar's open, and returns are after costs.",
        "dim",
    )
