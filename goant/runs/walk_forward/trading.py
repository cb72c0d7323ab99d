"""Selects the dates on which a walk-forward's stitched score can be backtested."""

import numpy as np

from goant.errors import SettingsError
from goant.market.panel import Panel
from goant.models.settings import DEFAULT_COMBINATION
from goant.models.walk_forward import truncate_panel
from goant.portfolio.settings import BacktestSettings
from goant.runs.holdout import load_holdout_evaluator
from goant.search.context import EvaluationContext
from goant.search.directory import RunDirectory
from goant.search.ledger import find_runs_directory
from goant.search.walk_forward import RESULT

OUT_OF_SAMPLE_NOTE = (
    "Every score is out of sample: each step was mined and fitted on earlier dates."
)


def select_tested_window(
    directory: RunDirectory, context: EvaluationContext, settings: BacktestSettings
) -> tuple[str, Panel, int]:
    """Return the window's name, a panel that ends with it, and its first row.

    The default window is every tested date. The caller logs the opening of holdout rows.

    Raises:
        SettingsError: If the window has no step, or `settings` ask for another model.
    """
    if settings.refit_every or settings.combination not in (None, DEFAULT_COMBINATION):
        raise SettingsError(
            "A walk-forward trades the scores of its steps' default models, so --refit-every and "
            "--combination do not apply."
        )
    result = directory.require_fact(RESULT)
    window = settings.window or ("all" if result.holdout else "development")
    steps = [s for s in result.steps if window == "all" or s.in_holdout == (window == "holdout")]
    if window != "development" and not result.holdout:
        raise SettingsError(
            f"The steps end before the holdout. `goant holdout {directory.path}` continues them "
            "through it, and logs the opening."
        )
    if not steps:
        raise SettingsError("No step tests the development window. Use --window holdout.")
    panel = context.panel
    if window != "development":
        panel = load_holdout_evaluator(context, find_runs_directory(directory.path)).panel
    days = panel.times.astype("datetime64[D]")
    first_row = int(np.searchsorted(days, np.datetime64(steps[0].test.first)))
    stop = int(np.searchsorted(days, np.datetime64(steps[-1].test.last), side="right"))
    return window, truncate_panel(panel, stop), first_row
