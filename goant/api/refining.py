"""Improve a user's formula by masking its subtrees."""

from dataclasses import asdict, dataclass
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from goant.api.run import Run
from goant.api.settings import (
    DEFAULT_DIALECT,
    DEFAULT_REFINE_BUDGET,
    RunSettings,
    validate_settings,
)
from goant.errors import SettingsError
from goant.evaluation.result import Metrics
from goant.formula.definitions import parse_definitions
from goant.formula.parser import parse
from goant.market.loading import DataSource
from goant.report.returns import ReturnUnit
from goant.runs.execution import ProgressCallback, execute_run
from goant.runs.library import LibrarySource
from goant.runs.preparation import create_run, prepare_search
from goant.runs.refinement import (
    FormulaVersion,
    build_refinement_settings,
    list_versions,
    score_on_holdout,
)
from goant.search.directory import DATA, RunDirectory
from goant.search.ledger import find_runs_directory
from goant.search.records import Window


@dataclass(frozen=True)
class Refinement:
    """The result of `refine`.

    Attributes:
        after: The best refinement, or the original if there is none.
        refinements: The best formulas that outscore the original and correlate with it.
        holdout: If it was opened, its window and the metrics of `before` and `after`.
        run: None unless `out` was given.
    """

    before: FormulaVersion
    after: FormulaVersion
    refinements: tuple[FormulaVersion, ...]
    window: Window
    spent: int
    holdout: tuple[Window, Metrics, Metrics] | None
    run: Run | None
    simulated: bool
    return_unit: ReturnUnit
    warnings: tuple[str, ...]

    @property
    def table(self) -> pd.DataFrame:
        """The original and then its refinements, with their development metrics."""
        return pd.DataFrame(version.to_row() for version in (self.before, *self.refinements))

    def summary(self) -> dict[str, Any]:
        """Return the JSON values that `goant refine --json` prints."""
        holdout = self.holdout and {
            "window": self.holdout[0].model_dump(mode="json"),
            "before": asdict(self.holdout[1]),
            "after": asdict(self.holdout[2]),
        }
        return {
            "before": self.before.to_row(),
            "after": self.after.to_row(),
            "refinements": [version.to_row() for version in self.refinements],
            "window": self.window.model_dump(mode="json"),
            "spent": self.spent,
            "holdout": holdout,
            "run": self.run and str(self.run.path),
            "simulated": self.simulated,
        }


def refine(
    data: DataSource,
    formula: str,
    out: str | PathLike[str] | None = None,
    *,
    dialect: str = DEFAULT_DIALECT,
    holdout: bool = False,
    library: LibrarySource | None = None,
    threads: int | None = None,
    on_progress: ProgressCallback | None = None,
    **settings: Any,
) -> Refinement:
    """Search for a better version of `formula`. Other arguments are as for `mine`.

    Args:
        out: A directory in which to keep the run.
        holdout: Whether to score the original and its best refinement on the holdout. The
            opening is logged in the run, so this requires `out`.
    """
    if holdout and out is None:
        raise SettingsError("--holdout logs the opening in the run, so it requires --out RUN.")
    if (method := settings.get("method", "alphacfg")) != "alphacfg":
        raise SettingsError(f"refine requires method='alphacfg'; got method={method!r}.")
    operators = validate_settings(RunSettings, settings).operators
    original = parse(formula, dialect, parse_definitions(operators))
    with TemporaryDirectory() as temporary_directory:
        path = Path(temporary_directory, "refine") if out is None else Path(out)
        RunDirectory.require_empty_directory(path)
        context = prepare_search(
            data,
            # A refinement is judged by its own score, so no model is fitted by default.
            {"budget": DEFAULT_REFINE_BUDGET, "objective": "yield", **settings, "method": method},
            library=library,
            dialect=dialect,
            threads=threads,
            runs_directory=find_runs_directory(path),
        )
        directory = create_run(data, path, build_refinement_settings(original, context))
        execute_run(directory, context, on_progress=on_progress)
        before, *refinements = list_versions(directory, context)
        after, record = refinements[0] if refinements else before, directory.require_fact(DATA)
        formulas = before.formula, after.formula
        return Refinement(
            before=before,
            after=after,
            refinements=tuple(refinements),
            window=record.development,
            return_unit=ReturnUnit(record.intraday, record.days_a_year),
            spent=directory.snapshot.spent,
            holdout=score_on_holdout(directory, context, *formulas) if holdout else None,
            run=None if out is None else Run(path),
            simulated=record.simulated,
            warnings=record.warnings,
        )
