"""The quality floor q* and the descriptor scales, fitted on random formulas and cached."""

import hashlib
import random
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from pathlib import Path

import numpy as np

from goant.errors import OutputError
from goant.evaluation.evaluator import Evaluator, Screening, map_in_threads
from goant.evaluation.result import Calibration
from goant.formula.grammar import Grammar
from goant.formula.tree import Formula
from goant.formula.vocabulary import Unit, Vocabulary
from goant.storage.atomic import write_text_atomically
from goant.storage.cache import get_cache_directory

REFERENCE_FORMULA_COUNT = 500
FLOOR_PERCENTILE = 95
# Increment it whenever a score or a descriptor would change.
_CACHE_VERSION = 4
_REFERENCE_SEED = "the reference formulas of the quality floor"

type ProgressCallback = Callable[[int, int], None]
type _FieldUnits = tuple[tuple[str, Unit], ...]


def sample_reference_formulas(vocabulary: Vocabulary) -> list[Formula]:
    fields, intraday_fields = (*vocabulary.fields.items(),), (*vocabulary.intraday_fields.items(),)
    return list(_sample_formulas(fields, vocabulary.groups, intraday_fields))


@lru_cache(maxsize=8)
def _sample_formulas(
    fields: _FieldUnits, groups: tuple[str, ...], intraday_fields: _FieldUnits
) -> tuple[Formula, ...]:
    """Cached, because every fit of q* needs the formulas, even to find its stored result."""
    vocabulary = Vocabulary(dict(fields), groups, dict(intraday_fields))
    grammar, rng = Grammar(vocabulary, unit_invariant=False), random.Random(_REFERENCE_SEED)
    return tuple(grammar.sample(rng) for _ in range(REFERENCE_FORMULA_COUNT))


def calibrate_evaluator(
    evaluator: Evaluator, *, threads: int = 1, on_progress: ProgressCallback | None = None
) -> Calibration:
    """Fit or load the calibration. `on_progress(done, total)` is not called on a cache hit."""
    formulas = sample_reference_formulas(evaluator.panel.vocabulary)
    return _fit_calibration(evaluator, formulas, True, threads, on_progress)


def compute_holdout_floor(
    holdout_evaluator: Evaluator,
    calibration: Calibration,
    *,
    threads: int = 1,
    on_progress: ProgressCallback | None = None,
) -> float:
    """Return the holdout's q*, from the reference formulas with their development signs."""
    formulas = sample_reference_formulas(holdout_evaluator.panel.vocabulary)
    pairs = zip(formulas, calibration.signs, strict=True)
    signed = [formula.unsigned if sign > 0 else formula.unsigned.negated for formula, sign in pairs]
    return _fit_calibration(holdout_evaluator, signed, False, threads, on_progress).quality_floor


def _fit_calibration(
    evaluator: Evaluator,
    formulas: Sequence[Formula],
    orient: bool,
    threads: int,
    on_progress: ProgressCallback | None,
) -> Calibration:
    cache_key = repr((_CACHE_VERSION, evaluator.scoring_hash, orient, [f.text for f in formulas]))
    directory = get_cache_directory("calibration")
    path = directory / f"{hashlib.sha256(cache_key.encode()).hexdigest()[:32]}.json"
    with suppress(OSError, ValueError):
        return Calibration.model_validate_json(path.read_bytes())

    distinct_formulas = list(dict.fromkeys(formulas))
    screenings: dict[Formula, Screening] = {}
    screen_formula = partial(evaluator.screen_formula, orient=orient)
    results = map_in_threads(screen_formula, distinct_formulas, min(threads, evaluator.max_threads))
    for formula, screening in zip(distinct_formulas, results, strict=True):
        screenings[formula] = screening
        if on_progress is not None:
            on_progress(len(screenings), len(distinct_formulas))
    calibration = _summarize_screenings([screenings[formula] for formula in formulas])
    _write_cache(path, calibration)
    return calibration


def _summarize_screenings(screenings: Sequence[Screening]) -> Calibration:
    admitted = [s for s in screenings if s.admitted] or screenings
    descriptors = np.array([s.descriptor for s in admitted])
    lower_quartile, medians, upper_quartile = np.percentile(descriptors, [25, 50, 75], axis=0)
    # Where the interquartile range is 0, the mean absolute deviation scales the axis.
    deviation = np.abs(descriptors - medians).mean(axis=0)
    min_range = 1e-4 * np.maximum(np.abs(medians), 1)
    iqr = upper_quartile - lower_quartile
    ranges = np.where(iqr > min_range, iqr, np.where(deviation > min_range, deviation, 1))
    return Calibration(
        quality_floor=float(np.percentile([s.score for s in screenings], FLOOR_PERCENTILE)),
        medians=tuple(medians.tolist()),
        ranges=tuple(ranges.tolist()),
        signs=tuple(s.sign for s in screenings),
    )


def _write_cache(path: Path, calibration: Calibration) -> None:
    """Write the calibration to `path` atomically. Ignore errors: a cache miss recomputes it."""
    with suppress(OSError, OutputError):
        path.parent.mkdir(parents=True, exist_ok=True)
        write_text_atomically(path, calibration.model_dump_json())
