"""Console output. Results go to standard output; progress and warnings go to standard error."""

import json
import shlex
import sys
from collections.abc import Iterable, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

# Rich is imported on first use, which a command that prints only JSON never makes.
if TYPE_CHECKING:
    from rich.console import Console

_PIPE_WIDTH = 240


@cache
def get_console(*, stderr: bool = False) -> Console:
    """Markup is disabled, so brackets in user input print literally."""
    from rich.console import Console

    class _Console(Console):
        def on_broken_pipe(self) -> None:
            raise  # Rich calls this in its `except` block, and would exit without a message.

    width = None if (sys.stderr if stderr else sys.stdout).isatty() else _PIPE_WIDTH
    return _Console(stderr=stderr, markup=False, emoji=False, highlight=False, width=width)


def print_json(value: Any) -> None:
    print(json.dumps(value, allow_nan=False))


def print_result(text: str = "", style: str | None = None) -> None:
    get_console().print(text, style=style, soft_wrap=True)


def print_status(text: str, style: str | None = "dim") -> None:
    get_console(stderr=True).print(text, style=style, soft_wrap=True)


def print_warnings(warnings: Iterable[str]) -> None:
    for warning in warnings:
        print_status(f"warning: {warning}", "yellow")


def print_simulation_notice(is_simulated: bool) -> None:
    if is_simulated:
        print_result("SIMULATED market: these results do not apply to a real one.", "yellow")


def print_table(
    headers: Sequence[str], rows: Iterable[Sequence[str]], *, text_columns: Sequence[str] = ()
) -> None:
    """Print a blank line and a table. `text_columns` wrap; the others are right-aligned."""
    from rich import box
    from rich.table import Table

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for header in headers:
        if header in text_columns:
            table.add_column(header, overflow="fold")
        else:
            table.add_column(header, justify="right", no_wrap=True)
    for row in rows:
        table.add_row(*row)
    print_result()
    get_console().print(table)


def format_command(*arguments: object) -> str:
    """Return a `goant` command line with shell quoting."""
    return shlex.join(["goant", *map(str, arguments)])
