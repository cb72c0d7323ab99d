"""`goant backtest`, `export` and `apply`."""

import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from goant import api
from goant.api.settings import (
    DEFAULT_COMBINATION,
    EXPORT_FORMATS,
    ApplySettings,
    BacktestSettings,
    PortfolioSettings,
)
from goant.cli import options
from goant.cli.output import format_command, print_json, print_result, print_table, print_warnings
from goant.cli.progress import show_progress
from goant.cli.settings import add_settings

_FORMAT_SPECS = {
    **dict.fromkeys(("return", "benchmark", "excess", "gross", "net"), "+z.1%"),
    **dict.fromkeys(("drawdown", "tracking_error", "predicted_tracking_error"), ".1%"),
    **dict.fromkeys(("weight", "risk", "predicted_risk"), "z.2%"),
    **dict.fromkeys(("sharpe", "information_ratio", "score"), ".2f"),
    **dict.fromkeys(("shares", "held"), ",.10g"),
    "capital": ",.0f",
    "exposure": "+z.2f",
    "turnover": ".1f",
    "invested": ".0%",
    "order": "+,.10g",
}
_HEADERS = {
    "information_ratio": "IR",
    "tracking_error": "TE",
    "predicted_tracking_error": "predicted",
    "predicted_risk": "predicted",
}
_WINDOW_NAMES = {
    "development": "the development window",
    "holdout": "the holdout",
    "all": "all dates",
}
BenchmarkWeights = Annotated[
    Path | None,
    Option(metavar="FILE", help="`date`, `symbol` and `weight` to track. Default: equal weights."),
]


@add_settings(BacktestSettings)
def run_backtest(
    run: options.Run,
    settings: options.Settings,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Write the ledgers and tables as CSV.")
    ] = None,
    benchmark: Annotated[
        Path | None,
        Option(metavar="FILE", help="An index's bars. Default: the benchmark weights' return."),
    ] = None,
    benchmark_weights: BenchmarkWeights = None,
    data: options.MovedData = None,
    joins: options.MovedJoins = None,
    intraday: options.MovedIntraday = None,
    encoding: options.Encoding = None,
    as_json: options.Json = False,
) -> None:
    with show_progress("Backtesting"):
        result = api.backtest(
            run,
            out=out,
            benchmark=benchmark,
            benchmark_weights=benchmark_weights,
            data=data,
            joins=joins,
            intraday=intraday,
            encoding=encoding,
            **settings,
        )
    if as_json:
        print_json(result.summary())
        return
    _print_backtest(result)
    if out:
        print_result(f"Ledgers and tables: {out}")
    if result.settings.window == "development":
        command = format_command("backtest", run, "--window", "holdout")
        print_result(f"Next, opening the holdout: {command}")


@add_settings(PortfolioSettings, ["combination"])
def export_run(
    run: options.Run,
    to: Annotated[str, Option(metavar="|".join(EXPORT_FORMATS), help="The output format.")],
    settings: options.Settings,
    out: Annotated[
        Path | None,
        Option(metavar="FILE", help="Default: standard output, or RUN/values.parquet."),
    ] = None,
    data: options.MovedData = None,
    joins: options.MovedJoins = None,
    intraday: options.MovedIntraday = None,
    encoding: options.Encoding = None,
    as_json: options.Json = False,
) -> None:
    out = out or (run / "values.parquet" if to == "parquet" else None)
    combination = settings.get("combination", DEFAULT_COMBINATION)
    with show_progress("Exporting"):
        result = api.export(
            run,
            to,
            out=out,
            combination=combination,
            data=data,
            joins=joins,
            intraday=intraday,
            encoding=encoding,
        )
    print_warnings(result.warnings)
    if as_json:
        print_json(result.summary() | {"path": out and str(out)})
    elif out:
        print_result(f"Wrote {out}")
    else:
        print(result.content, end="")


@add_settings(ApplySettings)
def apply_run(
    run: options.Run,
    data: options.Data,
    settings: options.Settings,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="Write scores and targets, as CSV or Parquet.")
    ] = None,
    holdings: Annotated[
        Path | None,
        Option(metavar="FILE", help="The current holdings: `symbol`, `shares` and `cash`."),
    ] = None,
    benchmark_weights: BenchmarkWeights = None,
    joins: options.MovedJoins = None,
    intraday: options.MovedIntraday = None,
    encoding: options.Encoding = None,
    as_json: options.Json = False,
) -> None:
    with show_progress("Scoring"):
        targets = api.apply(
            run,
            data,
            out=out,
            holdings=holdings,
            benchmark_weights=benchmark_weights,
            joins=joins,
            intraday=intraday,
            encoding=encoding,
            **settings,
        )
    print_warnings(targets.warnings)
    if as_json:
        print_json(targets.summary())
        return
    print_result(
        f"{targets.summary()['date']}: {len(targets.scores):,} stocks scored from the last "
        f"{targets.bars_read} bars, with {targets.coverage:.0%} of the usual factor values.",
        "bold",
    )
    rule, capital = targets.settings.describe_rule(), targets.settings.capital
    print_result(f"Next bar's targets: {rule}, for a capital of {capital:,.0f}.")
    columns = ("symbol", "rank", "score", "weight", "price", "shares", "held", "order")
    _print_rows(targets.holdings.to_dict("records"), columns)
    order_count, risk = (targets.table["order"] != 0).sum(), targets.tracking_error
    print_result(
        f"\n{order_count:,} orders leave about {targets.cash:,.0f} in cash."
        + ("" if risk is None else f" The predicted tracking error is {risk:.1%}.")
    )
    if out:
        print_result(f"All scores: {out}")


def _print_rows(rows: Iterable[Mapping[str, Any]], columns: Sequence[str]) -> None:
    format_specs = _FORMAT_SPECS | dict.fromkeys(api.types.COST_COLUMNS, ".2%")

    def format_cell(value: Any, column: str) -> str:
        is_missing = value is None or (isinstance(value, float) and math.isnan(value))
        return "" if is_missing else format(value, format_specs.get(column, ""))

    headers = [_HEADERS.get(column, column) for column in columns]
    cells = ([format_cell(row[column], column) for column in columns] for row in rows)
    print_table(headers, cells, text_columns=headers[:1])


def _print_backtest(result: api.types.Backtest) -> None:
    summary, settings = result.summary(), result.settings
    refits = f", refitted every {settings.refit_every} bars" if settings.refit_every else ""
    omitted = summary["dividends"] if result.excludes_dividends else 0
    dividend_note = f", not counting {omitted:.1%} of dividends" if omitted else ""
    title = "IN-SAMPLE backtest" if result.is_in_sample else "Backtest"
    period = "a year" if result.annualised else "in all"
    print_result(
        f"{title} of {_WINDOW_NAMES[summary['window']]}, {summary['first']} to {summary['last']}: "
        f"{summary['return']:+.1%} {period} after costs, {summary['excess']:+.1%} against "
        f"{result.benchmark}{dividend_note}.",
        "bold",
    )
    print_result(
        f"The {settings.combination} score{refits}, as {summary['rule']}, rebalanced every "
        f"{'bar' if settings.rebalance == 1 else f'{settings.rebalance} bars'}, with a capital of "
        f"{settings.capital:,.0f}."
    )
    if len(result.phases) > 1:
        excess, ratio = (result.phase_range[name] for name in ("excess", "information_ratio"))
        print_result(
            f"Figures are means over {len(result.phases)} rebalance phases. Their excess is "
            f"{excess['min']:+.1%} to {excess['max']:+.1%}, and their information ratio "
            f"{ratio['min']:.2f} to {ratio['max']:.2f}."
        )
    years = [*summary["years"], {"year": period, **result.metrics}]
    metric_names = ("return", "benchmark", "excess", "sharpe", "information_ratio", "drawdown")
    risk_names = ("tracking_error", "predicted_tracking_error")
    print_result("\nCompounded, after costs:")
    _print_rows(years, ("year", *metric_names, *risk_names, "turnover"))
    cost_names = [n for n in api.types.COST_COLUMNS if n != "borrow" or settings.long_short]
    print_result("\nSums of daily returns, so gross less the costs is net, and each can pass 100%:")
    _print_rows(years, ("year", "gross", *cost_names, "net"))
    _print_rows(summary["attribution"], tuple(result.attribution.columns))
    if summary["capacity"]:
        _print_rows(summary["capacity"], tuple(result.capacity.columns))
    _print_rows(summary["quantiles"], tuple(result.quantiles.columns))
    counts = summary["blocked_orders"].items()
    blocked = ", ".join(f"{cause.replace('_', ' ')} {count:,}" for cause, count in counts) or "none"
    print_result(
        f"\n{summary['orders']:,} orders in the first phase. Rejected or partly filled: {blocked}."
    )
    print_result(
        "Turnover is one-way. The sources' risks add up to the tracking error (TE). "
        "Quantiles are before costs, against the universe; long_short is a diagnostic only.",
        "dim",
    )
    for note in result.notes:
        print_result(note, "dim")
