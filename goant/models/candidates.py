"""Selects a search's trials for a combination, fits it and scores it."""

from collections.abc import Sequence
from functools import partial
from itertools import batched, islice

from threadpoolctl import threadpool_limits

from goant.evaluation.evaluator import Evaluator
from goant.evaluation.neutral_ic import remove_styles
from goant.evaluation.result import Evaluation
from goant.market.panel import Grid
from goant.models.combination import (
    MAX_FORMULAS,
    SELECTING_METHODS,
    Combination,
    compute_combined_score,
)
from goant.models.settings import CombinationMethod
from goant.models.signals import SignalSource
from goant.search.contribution import MAX_SIGNALS, SignalSet
from goant.search.journal import Fact, Journal
from goant.search.records import Record
from goant.search.replay import CombinedMetrics, count_label_overlap
from goant.search.trial import BLEND
from goant.search.verdict import compute_p_value

MAX_CANDIDATES = 600


class StrongestSignals(Record):
    """The result of `Strategy.list_strongest_signals` at the end of the search."""

    numbers: tuple[int, ...]


STRONGEST_SIGNALS = Fact("strongest_signals", StrongestSignals)


def select_candidates(
    journal: Journal, locked: Sequence[int], method: CombinationMethod, threads: int = 1
) -> list[Evaluation]:
    """Return the `locked` trials and, for a fitted model, others sampled evenly by score.

    The best other trials mostly duplicate locked ones, so weak trials add more. Blends are
    excluded, because the model weights their components better. If nothing was locked, the search
    did not beat chance, and there are no candidates. `model` and `linear` ignore `locked`.
    """
    if method in ("model", "linear"):
        with threadpool_limits(1):
            return _select_model_candidates(journal, threads)
    if not locked or method == "equal":
        return [journal.get_evaluation(number) for number in locked[: MAX_FORMULAS[method]]]

    def is_admitted_single(number: int) -> bool:
        trial = journal.get_trial(number)
        return trial.edit != BLEND and trial.rejected_by is None

    max_count = MAX_CANDIDATES if method in SELECTING_METHODS else MAX_FORMULAS[method]
    numbers = list(islice(filter(is_admitted_single, locked), max_count))
    locked_numbers = set(locked)
    others = [number for number, _ in journal.list_scores() if number not in locked_numbers]
    # Subsample first, to avoid reading every record of a long run.
    others = list(filter(is_admitted_single, _subsample_evenly(others, 4 * max_count)))
    numbers += _subsample_evenly(others, max_count - len(numbers))
    evaluations = map(journal.get_evaluation, numbers)
    return list({evaluation.formula: evaluation for evaluation in evaluations}.values())


def _select_model_candidates(journal: Journal, threads: int) -> list[Evaluation]:
    """Return the admitted trials in order. Of too many, take the first and the strongest.

    The first trials sample the prior, which keeps the set broad.
    """
    numbers = journal.list_admitted_singles()
    if len(numbers) > MAX_FORMULAS["model"]:
        strongest = {*_find_strongest_signals(journal, numbers, threads)}.intersection(numbers)
        others = [number for number in numbers if number not in strongest]
        numbers = sorted([*strongest, *others[: MAX_FORMULAS["model"] - len(strongest)]])
    return list(map(journal.get_evaluation, numbers))


def _find_strongest_signals(journal: Journal, numbers: list[int], threads: int) -> Sequence[int]:
    if (stored := journal.get_fact(STRONGEST_SIGNALS)) and stored.numbers:
        return stored.numbers
    signals = SignalSet(threads)
    for batch in batched(numbers, MAX_SIGNALS, strict=False):
        signals.add_signals({number: journal.get_arrays(number) for number in batch})
    return signals.numbers


def _subsample_evenly(numbers: list[int], count: int) -> list[int]:
    count = min(count, len(numbers))
    return [numbers[index * len(numbers) // count] for index in range(count)]


def score_combination(
    combination: Combination, evaluator: Evaluator, threads: int = 1
) -> CombinedMetrics:
    """Return the combination's IC metrics on the evaluator's window, without refitting."""
    if not (term_count := len(combination.terms)):
        return CombinedMetrics()
    compute_scores = partial(_compute_scores, combination, min(threads, evaluator.max_threads))
    score, neutral = evaluator.score_signals(compute_scores, combination.formulas)
    assert score is not None
    is_tested = combination.method == "model"
    return CombinedMetrics(
        rank_ic=score.metrics.rank_ic,
        icir=score.metrics.icir,
        t_stat=score.metrics.t_stat,
        neutral_rank_ic=neutral and neutral.metrics.rank_ic,
        formulas=term_count,
        p_value=compute_p_value(score, count_label_overlap(evaluator)) if is_tested else None,
    )


def _compute_scores(
    combination: Combination, threads: int, source: SignalSource, rows: slice
) -> list[Grid | None]:
    """Return the combined score, and its residual on the styles."""
    values = compute_combined_score(combination, source, rows, threads)
    return [values, remove_styles(source.engine, values)]
