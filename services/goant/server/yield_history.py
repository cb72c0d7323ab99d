"""The yield of a served run at each of its snapshots, for the live chart."""

import json
from contextlib import suppress
from pathlib import Path

from goant.api.types import Progress

_HISTORY_NAME = ".yield-history.jsonl"
_MAX_POINTS = 500


class YieldRecorder:
    """Appends a line to a file in the run's directory whenever the snapshot changes."""

    def __init__(self, run_path: Path) -> None:
        self._path = run_path / _HISTORY_NAME
        self._recorded_spent = 0

    def record_progress(self, progress: Progress) -> None:
        snapshot = progress.snapshot
        if progress.step or snapshot is None or snapshot.spent == self._recorded_spent:
            return
        self._recorded_spent = snapshot.spent
        # A write error only leaves a gap in the chart.
        with suppress(OSError), self._path.open("a") as file:
            file.write(f"{json.dumps([snapshot.spent, snapshot.total_yield])}\n")


def read_yield_history(run_path: Path) -> list[dict[str, float]]:
    """Return about `_MAX_POINTS` points at most, each with `spent` and `yield`, in order."""
    yields = {0: 0.0}
    with suppress(FileNotFoundError):
        for line in (run_path / _HISTORY_NAME).read_text().splitlines():
            with suppress(ValueError):  # A crash can truncate a line.
                spent, yields[spent] = json.loads(line)
    counts = sorted(yields)
    selected = {*counts[:: 1 + len(counts) // _MAX_POINTS], counts[-1]}
    return [{"spent": spent, "yield": yields[spent]} for spent in sorted(selected)]
