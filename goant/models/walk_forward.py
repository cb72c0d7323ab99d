"""Walk-forward refitting of a combination.

Each fit gets a truncated panel, and labels computed from that panel alone. It therefore cannot
read an unrealised label, even a suspended stock's.
"""

from collections.abc import Sequence

import numpy as np

from goant.evaluation.evaluator import Evaluator
from goant.formula.tree import Formula
from goant.market.panel import Grid, Panel
from goant.models.combination import Combination, compute_combined_score, fit_combination
from goant.models.settings import CombinationMethod
from goant.models.signals import Signals, slice_panel, slice_source


def truncate_panel(panel: Panel, stop: int) -> Panel:
    """Return a view of the rows before `stop`."""
    return slice_panel(panel, 0, stop)


def compute_walk_forward_scores(
    source: Signals, formulas: Sequence[Formula], method: CombinationMethod, rows: slice, step: int
) -> tuple[Grid, list[Combination]]:
    """Return the scores of `rows` and each fit, refitting on all earlier bars every `step` bars."""
    scores, fits = np.full(source.panel.shape, np.nan, np.float32), []
    for start in range(rows.start, rows.stop, step):
        training = slice_source(source, 0, start)
        evaluator = Evaluator(training.panel, source.settings, library=training.library)
        fits.append(fit_combination(evaluator, formulas, method))
        period = slice(start, min(start + step, rows.stop))
        scores[period] = compute_combined_score(fits[-1], source, period)[period]
    return scores, fits
