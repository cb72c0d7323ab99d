"""The windows that a report covers, so that a signal is computed once for all of them."""

import pandas as pd

from goant.evaluation.evaluator import Evaluator
from goant.market.panel import Grid


class ReportWindows:
    """The development window and, if it is opened, the holdout.

    Attributes:
        evaluators: By the window's name.
        source: The evaluator whose panel has every date. No signal reads a later row, so its
            earlier rows are those of the development window.
        threads: The thread count that every evaluator has the memory for.
    """

    def __init__(self, development: Evaluator, holdout: Evaluator | None, threads: int) -> None:
        self.development, self.source = development, holdout or development
        self.evaluators = {"development": development} | ({"holdout": holdout} if holdout else {})
        self.threads = min(threads, development.max_threads, self.source.max_threads)
        self._columns = pd.Index(self.source.panel.symbols).get_indexer(development.panel.symbols)

    def split_grid(self, grid: Grid) -> dict[str, Grid]:
        """Return the (times, symbols) `grid` of `source` on each evaluator's own panel."""
        if self.source is self.development:
            return {"development": grid}
        development_rows = grid[: len(self.development.panel.times)]
        return {"development": development_rows.take(self._columns, axis=1), "holdout": grid}
