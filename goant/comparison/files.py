"""The tables, plots and CSV files that a comparison writes to its directory."""

import html
from collections.abc import Iterable, Iterator
from pathlib import Path

from goant.comparison.plot import render_yield_plot
from goant.comparison.result import Comparison, TextTable
from goant.storage.atomic import write_text_atomically
from goant.storage.outputs import check_output_path
from goant.storage.spreadsheet import write_csv

TABLES_NAME = "tables.md"
_CSV_NAMES = ("runs.csv", "statistics.csv", "curves.csv")
_PLOT_NAME = "yield-{}.svg"


def check_result_paths(directory: Path, tables: Iterable[str], inputs: Iterable[object]) -> None:
    """Raise `SettingsError` if `write_results` would overwrite one of `inputs` or a run's file."""
    if directory.is_dir():
        for name in (TABLES_NAME, *_CSV_NAMES, *map(_PLOT_NAME.format, tables)):
            check_output_path(directory / name, inputs)


def write_results(comparison: Comparison) -> None:
    """Write each file atomically to `comparison.path`."""
    frames = (comparison.runs, comparison.statistics, comparison.curves)
    for name, frame in zip(_CSV_NAMES, frames, strict=True):
        write_csv(frame, comparison.path / name)
    markdown = "\n\n".join(_render_markdown_blocks(comparison)) + "\n"
    write_text_atomically(comparison.path / TABLES_NAME, markdown)
    for table, arms in comparison.tables.items():
        title = f"Yield against evaluations: {table}"
        plot = render_yield_plot(title, comparison.caption, arms, comparison.curves)
        write_text_atomically(comparison.path / _PLOT_NAME.format(table), plot)


def _render_markdown_blocks(comparison: Comparison) -> Iterator[str]:
    yield comparison.caption
    for table in comparison.tables:
        main_table, *other_tables = comparison.build_text_tables(table)
        yield from (f"## {table}", _render_markdown_table(main_table))
        yield from map(_escape_markdown, comparison.list_headlines(table))
        yield f"![Yield against evaluations]({_PLOT_NAME.format(table)})"
        for other in other_tables:
            yield from (f"### {_escape_markdown(other.title)}", _render_markdown_table(other))


def _render_markdown_table(table: TextTable) -> str:
    delimiter_row = ["---", *["---:"] * (len(table.headers) - 1)]
    rows = [table.headers, delimiter_row, *(map(_escape_markdown, row) for row in table.rows)]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _escape_markdown(text: str) -> str:
    return html.escape(text, quote=False).replace("|", r"\|").replace("](", r"]\(")
