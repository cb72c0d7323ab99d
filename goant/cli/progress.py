"""Progress bars, and the message after Ctrl-C."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from goant import api
from goant.cli.output import format_command, get_console, print_status

_STAGE_DESCRIPTIONS = {"calibrating": "Fitting the quality floor", "searching": "Searching"}
_COMPILE_NOTICE = "Compiling kernels. This happens once; they are then cached."


@contextmanager
def show_progress(description: str, *, is_resumable: bool = False) -> Iterator[Callable[..., None]]:
    """Show a bar on a terminal, and yield `update_bar(completed, total, description=, detail=)`."""
    try:
        with (
            _show_bar(description) as update_bar,
            api.types.on_compile(lambda: print_status(_COMPILE_NOTICE)),
        ):
            yield update_bar
    except KeyboardInterrupt:
        if is_resumable:
            print_status("Interrupted. Run the same command to resume.", None)
        raise


@contextmanager
def _show_bar(description: str) -> Iterator[Callable[..., None]]:
    if not sys.stderr.isatty():
        yield lambda completed, total, **fields: None
        return
    from rich import progress

    bar = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
        progress.TextColumn("{task.fields[detail]}", markup=False),
        console=get_console(stderr=True),
        transient=True,
        disable=not get_console(stderr=True).is_terminal,
    )
    task_id = bar.add_task(description, total=None, detail="")
    with bar:
        yield lambda completed, total, **fields: bar.update(
            task_id, completed=completed, total=total, **fields
        )


@contextmanager
def show_search_progress(run_path: Path | None) -> Iterator[api.types.ProgressCallback]:
    """Yield a search's `on_progress` callback. After Ctrl-C, print the resume command."""
    journal_path = run_path and run_path / api.types.JOURNAL_NAME

    def report_progress(event: api.types.Progress) -> None:
        detail = ""
        if snapshot := event.snapshot:
            detail = f"{len(snapshot.factors)} factors, yield {snapshot.total_yield:.1f}"
        description = _STAGE_DESCRIPTIONS[event.stage]
        if event.step:
            description = f"Step {event.step[0]} of {event.step[1]}"
        update_bar(event.done, event.total, description=description, detail=detail)

    try:
        with show_progress("Reading the data") as update_bar:
            yield report_progress
    except KeyboardInterrupt:
        if journal_path and journal_path.exists():
            print_status(f"Interrupted. Resume with: {format_command('resume', run_path)}", None)
        raise
