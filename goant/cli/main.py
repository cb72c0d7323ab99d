"""The `goant` entry point. A command's module is imported only when that command is invoked."""

import atexit
import gc
import io
import os
import sys
from collections.abc import Iterator, Mapping
from pkgutil import resolve_name
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from goant.errors import GoAntError, OutputError

_USER_ERROR_EXIT_CODE = 2
# At the default of 2,000 allocations, collections take a tenth of importing and of compiling.
_GC_THRESHOLD = 250_000
# Each command's handler, relative to `goant.cli.commands`, and its summary.
_COMMANDS = {
    "demo": ("search:run_demo", "Mine a simulated market, open its holdout and write the report."),
    "check": ("check:check_data", "Audit data: its contents, and any problem that stops a search."),
    "eval": ("evaluate:evaluate_formulas", "Score formulas as written, on the development window."),
    "mine": ("search:mine_factors", "Search data for factors. The holdout stays sealed."),
    "walk-forward": (
        "walk_forward:run_walk_forward",
        "Mine, fit and test in successive steps. The holdout stays sealed.",
    ),
    "resume": ("search:resume_run", "Finish an interrupted run, with an identical result."),
    "show": ("results:show_run", "Print a run's status and factors."),
    "luck": ("results:run_luck_test", "Run a permutation test. The holdout stays sealed."),
    "holdout": ("results:open_holdout", "Score a run on its holdout, and log the opening."),
    "report": ("results:write_report", "Write a run's HTML report, without opening the holdout."),
    "backtest": ("trading:run_backtest", "Backtest a run. Holdout dates open the holdout."),
    "export": ("trading:export_run", "Export a run's factors and their combination."),
    "apply": ("trading:apply_run", "Compute target holdings. Stale or incomplete data exits 2."),
    "library": ("library:app", "Add, list and retire the factors and models of a library."),
    "monitor": ("library:monitor_library", "Test a library for decay. An alarm exits 3."),
    "compare": ("compare:compare_methods", "Compare search methods. This opens the holdout."),
    "refine": ("refine:refine_formula", "Improve one formula by searching over its subtrees."),
    "rules": ("rules:evolve_rule", "Evolve a buy and sell rule for one instrument."),
    "queen": ("queen:app", "Distil, serve and audit the model that allocates a search's budget."),
    "serve": ("serve:serve_api", "Serve the REST API and web page. GOANT_TOKEN sets the token."),
}


class _LazyCommands(Mapping[str, Any]):
    def __getitem__(self, name: str) -> Any:
        target, summary = _COMMANDS[name]
        handler = resolve_name(f"goant.cli.commands.{target}")
        parent = typer.Typer(rich_markup_mode=None)
        if isinstance(handler, typer.Typer):
            parent.add_typer(handler, name=name, help=summary, no_args_is_help=True)
        else:
            parent.command(name, help=summary)(handler)
        return typer.main.get_group(parent).commands[name]

    def __iter__(self) -> Iterator[str]:
        return iter(_COMMANDS)

    def __len__(self) -> int:
        return len(_COMMANDS)


class _RootGroup(TyperGroup):
    def __init__(self, **attributes: Any) -> None:
        super().__init__(**attributes)
        self.commands = _LazyCommands()  # type: ignore[assignment]

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in _COMMANDS.items()])

    def invoke(self, ctx: Any) -> None:
        try:
            super().invoke(ctx)
            sys.stdout.flush()
        except BrokenPipeError as error:  # Typer would exit without a message.
            raise OutputError(f"Cannot write the output: {error.strerror}.") from None


app = typer.Typer(
    cls=_RootGroup,
    help="Mine distinct, readable alpha factors from your own data. Start with `goant demo`.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        print(version("goant"))
        raise typer.Exit


@app.callback()
def _declare_root_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


def _skip_final_collection() -> None:
    """Garbage-collecting Numba's and pandas' objects at exit would add half a second."""
    # Triton, which PyTorch may import, would report its uncollected objects as leaks.
    if "triton" not in sys.modules:
        gc.freeze()


def main() -> None:
    gc.set_threshold(_GC_THRESHOLD)
    # Pydantic would read the metadata of every installed package, in search of plugins.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    atexit.register(_skip_final_collection)
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors == "strict":
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="goant")
    except (GoAntError, OSError) as error:
        message = str(error)
    except MemoryError:
        message = "Out of memory. Use fewer symbols, dates or --threads, or raise the memory limit."
    for stream, text in ((sys.stdout, ""), (sys.stderr, f"goant: {message}\n")):
        try:
            print(text, end="", file=stream, flush=True)
        except OSError:  # The interpreter's flush at exit would fail again, with a second message.
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    sys.exit(_USER_ERROR_EXIT_CODE)
