"""`goant library add`, `list` and `retire`, and `goant monitor`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option, Typer

from goant import api
from goant.api.settings import DEFAULT_DIALECT, FormulaAdoptionSettings, MonitorSettings
from goant.cli import options
from goant.cli.output import (
    format_command,
    print_json,
    print_result,
    print_simulation_notice,
    print_table,
    print_warnings,
)
from goant.cli.progress import show_progress
from goant.cli.settings import add_settings
from goant.errors import SettingsError

if TYPE_CHECKING:
    from goant.api.libraries import Entry, Monitoring

FLAGGED_EXIT_CODE = 3

app = Typer()
LibraryPath = Annotated[Path, Argument(metavar="LIBRARY", help="A library's directory.")]


@app.command("add")
@add_settings(FormulaAdoptionSettings)
def add_entries(
    library: LibraryPath,
    source: Annotated[
        list[Path], Argument(metavar="RUN|DATA", help="A run, or the data that scores formulas.")
    ],
    settings: options.Settings,
    formula: Annotated[
        list[str] | None, Option(metavar="TEXT", help="A formula of your own. Repeatable.")
    ] = None,
    file: Annotated[
        Path | None, Option("--file", metavar="FILE", help="A file of formulas, one per line.")
    ] = None,
    dialect: options.Dialect = DEFAULT_DIALECT,
    moved_data: options.MovedData = None,
    threads: options.Threads = None,
    as_json: options.Json = False,
) -> None:
    """Add a run's model and factors, or your own formulas. The library is created if absent."""
    has_formulas = bool(formula or file)
    if moved_data if has_formulas else len(source) > 1:
        raise SettingsError("Give one run, or data with --formula or --file. --data is for a run.")
    with show_progress("Measuring the references"):
        if has_formulas:
            result = api.Library(library).add_formulas(
                source, formula or (), file=file, dialect=dialect, threads=threads, **settings
            )
        else:
            result = api.Library(library).add_run(
                source[0], data=moved_data, threads=threads, **settings
            )
    print_warnings(result.warnings)
    if as_json:
        print_json(result.summary())
        return
    print_result(f"Added: {len(result.added):,}. Already in the library: {len(result.existing):,}.")
    _print_entries(result.added)
    print_result(f"Next: {format_command('monitor', library)}", "bold")


@app.command("list")
def list_entries(
    library: LibraryPath,
    retired: Annotated[bool, Option("--retired", help="Include retired entries.")] = False,
    as_json: options.Json = False,
) -> None:
    """List a library's entries."""
    entries = api.Library(library).list_entries(retired=retired)
    if as_json:
        print_json([entry.summary() for entry in entries])
        return
    print_result(f"Entries: {len(entries):,}.")
    _print_entries(entries)


@app.command("retire")
def retire_entries(
    library: LibraryPath,
    ids: Annotated[list[int], Argument(metavar="ID", help="The entries to retire.")],
    reason: Annotated[str | None, Option(metavar="TEXT", help="A note to store.")] = None,
    as_json: options.Json = False,
) -> None:
    """Retire entries. Their records stay, but `monitor` and `--library` omit them."""
    entries = api.Library(library).retire(ids, reason)
    if as_json:
        print_json([entry.summary() for entry in entries])
    else:
        _print_entries(entries)


@add_settings(MonitorSettings)
def monitor_library(
    library: LibraryPath,
    settings: options.Settings,
    data: Annotated[
        list[Path] | None,
        Argument(metavar="DATA", help="The current data. Default: each entry's own paths."),
    ] = None,
    holdout: Annotated[
        bool, Option("--holdout", help="Score sealed dates too, and log the opening.")
    ] = False,
    report: Annotated[Path | None, Option(metavar="F.html", help="Write an HTML report.")] = None,
    joins: options.MovedJoins = None,
    intraday: options.MovedIntraday = None,
    encoding: options.Encoding = None,
    threads: options.Threads = None,
    as_json: options.Json = False,
) -> None:
    with show_progress("Scoring the library"):
        result = api.monitor(
            library,
            data or None,
            holdout=holdout,
            report=report,
            joins=joins,
            intraday=intraday,
            encoding=encoding,
            threads=threads,
            **settings,
        )
    print_warnings(result.warnings)
    if as_json:
        print_json(result.summary())
    else:
        _print_monitoring(result)
        if result.flagged:
            command = format_command("library", "retire", library, *result.flagged)
            print_result(f"An entry stays flagged until it is retired: {command}", "bold")
    if result.flagged:
        raise Exit(FLAGGED_EXIT_CODE)


def _print_entries(entries: Sequence[Entry]) -> None:
    if not entries:
        return
    headers = ("id", "name", "status", "adopted", "basis", "observed IC", "reference", "formula")
    rows = (
        (
            str(entry.id),
            entry.name,
            f"retired {entry.retired_at:%Y-%m-%d}" if entry.retired_at else "active",
            str(entry.adopted_on),
            entry.reference.basis,
            *map(_format_ic, (entry.reference.observed_rank_ic, entry.reference.rank_ic)),
            entry.formula
            or f"'{entry.combination}' combination of {len(entry.formulas):,} formulas",
        )
        for entry in entries
    )
    print_table(headers, rows, text_columns=("name", "formula"))


def _print_monitoring(result: Monitoring) -> None:
    print_simulation_notice(result.simulated)
    print_result(result.verdict, "bold")
    headers = ("id", "name", "status", "days", "reference", "IC", "recent", "p", "flagged on")
    rows = (
        (
            str(entry.id),
            entry.name,
            entry.status,
            f"{entry.days:,}",
            *map(_format_ic, (entry.reference_rank_ic, entry.rank_ic, entry.recent_rank_ic)),
            f"{entry.p_value:.3f}",
            str(entry.flagged_on or ""),
        )
        for entry in result.entries
    )
    print_table(headers, rows, text_columns=("name",))
    rate = f"{100 * result.false_alarm_rate:g}%"
    print_result(f"The chance of ever flagging any unchanged entry is at most {rate}.")


def _format_ic(value: float | None) -> str:
    return "" if value is None else f"{value:.3f}"
