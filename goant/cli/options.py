"""Options that several commands share, and that are not fields of a settings class."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from goant.api.settings import DIALECTS

Settings = dict[str, Any]
# Single factors follow a run's model and themes.
DEFAULT_FACTOR_COUNT = 5

Data = Annotated[list[Path], Argument(metavar="DATA", help="Data files or directories.")]
Run = Annotated[Path, Argument(metavar="RUN", help="A run directory.")]
Json = Annotated[bool, Option("--json", help="Print one JSON value and nothing else.")]
Threads = Annotated[
    int | None, Option(metavar="N", min=1, max=4096, help="The thread count. Default: all cores.")
]
Ray = Annotated[
    str | None, Option(metavar="local|ADDRESS", help="Run on a private Ray, or on a cluster.")
]
RowCount = Annotated[int, Option(metavar="N", min=0, help="Table rows to print; 0 prints all.")]
Dialect = Annotated[str, Option(metavar="|".join(DIALECTS), help="The formula language.")]
Library = Annotated[
    list[str] | None,
    Option(
        metavar="FILE", help="Existing factors: formulas, values, a run, a library or alpha158."
    ),
]
OpenHoldout = Annotated[
    bool, Option("--holdout", help="Also report on the holdout, and log the opening.")
]
MovedData = Annotated[
    list[Path] | None,
    Option("--data", metavar="PATH", help="The current location of the run's data."),
]
MovedJoins = Annotated[
    list[Path] | None,
    Option("--join", metavar="FILE", help="Side tables that replace the run's own."),
]
MovedIntraday = Annotated[
    list[Path] | None,
    Option("--intraday", metavar="PATH", help="Intraday data that replaces the run's own."),
]
Encoding = Annotated[
    str | None, Option(metavar="NAME", help="The encoding of text inputs. Default: the run's.")
]
