"""`goant check`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from goant import api
from goant.api.settings import RunSettings
from goant.cli import options
from goant.cli.output import print_json, print_result, print_status, print_table
from goant.cli.settings import DATA_FIELDS, add_settings

_MAX_YEAR_COLUMNS = 12
_COMPLETE_COVERAGE = 0.995


@add_settings(RunSettings, DATA_FIELDS)
def check_data(
    data: options.Data,
    settings: options.Settings,
    write: Annotated[
        Path | None, Option(metavar="F.parquet", help="Write the data as one clean table.")
    ] = None,
    holdout: options.OpenHoldout = False,
    threads: options.Threads = None,
    as_json: options.Json = False,
) -> None:
    result = api.check(data, write=write, holdout=holdout, **settings)
    if as_json:
        print_json(result.summary())
    else:
        _print_audit(result.audit)
        for warning in result.warnings:
            print_result(f"warning: {warning}", "yellow")
        if not result.problems:
            print_result("The audit found nothing that stops a search.", "green")
    if write:
        print_status(f"Clean table: {write}")


def _print_audit(audit: api.checking.Audit) -> None:
    counts = {"symbol": audit.symbols, "date": audit.dates, "bar": audit.bars, "row": audit.rows}
    if not audit.intraday:
        del counts["bar"]
    size = ", ".join(api.checking.format_count(count, noun) for noun, count in counts.items())
    suffix = " (simulated)" if audit.simulated else ""
    print_result(f"{size}: {audit.first_date} to {audit.last_date}{suffix}", "bold")
    has_holdout = audit.holdout_from <= audit.last_date
    for label, items in {
        "holdout": [f"from {audit.holdout_from}" if has_holdout else "none"],
        "market": [audit.market_terms],
        "hours": ["round the clock: labels cross midnight"] * audit.round_the_clock,
        "layout": audit.layouts,
        "converted": ["; ".join(audit.conversions)],
        "excluded": [f"{count:,} ({cause})" for cause, count in audit.set_aside.items()],
        "mined": audit.fields,
        "disabled": audit.switched_off,
        "other columns": audit.other_columns,
        "groups": audit.groups,
        "universes": audit.universes,
    }.items():
        if any(items):
            print_result(f"{label:>13}  {', '.join(items)}")
    coverage = {k: v for k, v in audit.coverage.items() if min(v.values()) < _COMPLETE_COVERAGE}
    if coverage:
        years = list(next(iter(coverage.values())))[-_MAX_YEAR_COLUMNS:]
        headers = ["rows with a value", *map(str, years)]
        rows = ([name, *(f"{coverage[name][year]:.0%}" for year in years)] for name in coverage)
        print_table(headers, rows, text_columns=headers[:1])
    print_result()
