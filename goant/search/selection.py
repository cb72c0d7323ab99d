"""Factor selection: which trials of a search become factors, by the same rule for every method."""

from collections.abc import Iterable, Iterator, Sequence

from goant.evaluation.result import Sketch
from goant.search.journal import Journal
from goant.search.records import CellRecord, SearchSnapshot
from goant.search.sketch_index import SampledSketch, SketchIndex


class DistinctSignalSet:
    """A set of sketches whose pairwise absolute correlations are below `MAX_CORRELATION`."""

    def __init__(self) -> None:
        self._index = SketchIndex()
        self._trial_numbers: list[int] = []

    def add(self, sketch: Sketch) -> bool:
        """Add `sketch` unless it correlates with a member, and return whether it was added."""
        signal = SampledSketch.from_sketch(sketch)
        if is_distinct := self.find_correlated(signal) is None:
            self.insert_signal(signal, 0)
        return is_distinct

    def find_correlated(self, signal: SampledSketch) -> int | None:
        """Return the trial number of a member that correlates with `signal`."""
        row = self._index.find_correlated_row(signal)
        return None if row is None else self._trial_numbers[row]

    def insert_signal(self, signal: SampledSketch, trial_number: int) -> None:
        """Add a signal that is known to be distinct."""
        self._index.append_sketch(signal)
        self._trial_numbers.append(trial_number)


class FactorSelector:
    """Selects the factors of a journal, which may grow between calls.

    In descending order of score, a trial becomes a factor if its score is positive and at least
    `quality_floor`, and it correlates with no factor before it. Comparisons are reused between
    calls, which changes no result.
    """

    def __init__(self, journal: Journal, quality_floor: float) -> None:
        self._journal, self._quality_floor = journal, quality_floor
        self._scores: dict[int, float] = {}
        self._last_read_number = 0
        self._excluded_by: dict[int, int] = {}
        self._factors: dict[int, SampledSketch] = {}

    def select_factors(self, spent: int, cells: Sequence[CellRecord] = ()) -> SearchSnapshot:
        """Return the factors among the first `spent` trials, with the counts of `cells`."""
        floor, scores, previous_factors = (
            self._quality_floor,
            self._read_scores(spent),
            self._factors,
        )
        factors: dict[int, SampledSketch] = {}
        retained, added = DistinctSignalSet(), DistinctSignalSet()
        for number in scores:
            if number > spent or self._excluded_by.get(number) in factors:
                continue
            # The previous factors are already known to be distinct from each other.
            if signal := previous_factors.get(number):
                destination, conflict = retained, added.find_correlated(signal)
            else:
                signal = SampledSketch.from_sketch(self._journal.get_sketch(number))
                destination = added
                conflict = retained.find_correlated(signal) or added.find_correlated(signal)
            if conflict:
                self._excluded_by[number] = conflict
            else:
                destination.insert_signal(signal, number)
                factors[number] = signal
        self._factors = factors
        return SearchSnapshot(
            spent=spent,
            factors=tuple(factors),
            total_yield=sum(scores[number] - floor for number in factors),
            cells=len(cells),
            coverage=sum(cell.score >= floor for cell in cells),
        )

    def _read_scores(self, spent: int) -> dict[int, float]:
        """Return the qualifying scores of at least the first `spent` trials, best first."""
        if spent > self._last_read_number:
            for number, score in self._journal.list_scores(after=self._last_read_number):
                if score >= self._quality_floor and score > 0:
                    self._scores[number] = score
                self._last_read_number = max(self._last_read_number, number)
            self._scores = dict(sorted(self._scores.items(), key=lambda item: (-item[1], item[0])))
        return self._scores


def iter_selections(
    journal: Journal, quality_floor: float, checkpoints: Iterable[int]
) -> Iterator[SearchSnapshot]:
    """Yield the factors among the first `spent` trials, for each `spent` in `checkpoints`."""
    return map(FactorSelector(journal, quality_floor).select_factors, checkpoints)


def select_factors(journal: Journal, quality_floor: float, *, spent: int) -> SearchSnapshot:
    """Return the factors among the first `spent` trials."""
    return FactorSelector(journal, quality_floor).select_factors(spent)
