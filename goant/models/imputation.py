"""Fills a model's missing inputs, so that a gap is neither a bet nor a pull towards the middle.

A missing rank is copied, without shrinkage, from the most correlated formula that has one, and is 0
if there is none. The missing bin is the one that this rank has in the same row. Trees therefore
never see a gap, and cannot learn which stocks lack a field.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from goant.compilation import compiled
from goant.evaluation.evaluator import map_in_threads
from goant.evaluation.moments import Matrix
from goant.formula.frequency import is_intraday_formula
from goant.formula.tree import Formula
from goant.models.features import BIN_COUNT, MISSING_RANK, RANK_STEPS_PER_SIGMA, Features

# Weaker surrogates repeat the same few formulas, which would widen the score.
_MIN_CORRELATION = 0.4
_PRICE_FIELDS = frozenset({"open", "high", "low", "close", "returns"})
_INTRADAY_INPUT = "intraday data"
# A surrogate with this fraction of another's lookback is likely to have a value when it has none.
_LOOKBACK_RATIO = 0.6
_BLOCK_ROWS = 16
# Uniform ranks with unit variance span the square root of 12.
_RANK_SPAN = round(12**0.5 * RANK_STEPS_PER_SIGMA)

# Each entry is a formula's index plus 1, negated if its correlation is negative.
type Surrogates = tuple[tuple[int, ...], ...]


def select_surrogates(formulas: Sequence[Formula], correlations: Matrix) -> Surrogates:
    """Return each formula's surrogates, in descending order of absolute correlation.

    A formula is skipped if it needs the inputs and the history of an earlier one in the list.
    """
    inputs = [{*formula.fields, *formula.groups} - _PRICE_FIELDS for formula in formulas]
    for formula, used in zip(formulas, inputs, strict=True):
        used.update([_INTRADAY_INPUT] if is_intraday_formula(formula) else [])
    lookbacks = np.array([formula.lookback for formula in formulas])
    names = sorted(set().union(*inputs))
    uses = np.array([[name in used for name in names] for used in inputs], bool)
    surrogates = []
    for index, row in enumerate(correlations.round(6)):
        strengths, selected, last = np.abs(row), list[int](), index
        while True:
            has_same_inputs = uses[:, uses[last]].all(axis=1)
            strengths[has_same_inputs & (lookbacks >= _LOOKBACK_RATIO * lookbacks[last])] = 0
            if strengths[last := int(strengths.argmax())] < _MIN_CORRELATION:
                break
            selected.append((last + 1) * (1 if row[last] > 0 else -1))
        surrogates.append(tuple(selected))
    return tuple(surrogates)


def renumber_surrogates(surrogates: Surrogates, order: Sequence[int]) -> Surrogates:
    """Return the surrogates of the formulas after these are rearranged in `order`."""
    entries = {
        sign * (old + 1): sign * (new + 1) for new, old in enumerate(order) for sign in (1, -1)
    }
    return tuple(tuple(entries[entry] for entry in surrogates[index]) for index in order)


def fill_missing_values(
    features: Features, surrogates: Surrogates, threads: int = 1
) -> NDArray[np.bool_]:
    """Fill `features` in place, and return the mask of the cells that had any value."""
    table = np.zeros((len(surrogates), max(map(len, surrogates)) or 1), np.int64)
    for row, entries in zip(table, surrogates, strict=True):
        row[: len(entries)] = entries
    middle_bins = np.array([len(edges) // 2 for edges in features.edges], np.int64)
    has_value, starts = np.zeros(features.ranks.shape[1], bool), features.row_starts

    def fill_block(first_row: int) -> None:
        block_starts = starts[first_row : first_row + _BLOCK_ROWS + 1]
        _fill_rows(features.ranks, features.bins, block_starts, table, middle_bins, has_value)

    list(map_in_threads(fill_block, range(0, len(starts) - 1, _BLOCK_ROWS), threads))
    return has_value


@compiled
def _fill_rows(
    ranks: NDArray[np.int8],
    bins: NDArray[np.uint8],
    row_starts: NDArray[np.int64],
    surrogates: NDArray[np.int64],
    middle_bins: NDArray[np.int64],
    has_value: NDArray[np.bool_],
) -> None:
    counts = np.empty(BIN_COUNT, np.int64)
    for row in range(len(row_starts) - 1):
        start, stop = row_starts[row], row_starts[row + 1]
        original = ranks[:, start:stop].copy()
        row_has_value = has_value[start:stop]
        for k in range(len(original)):
            value_count = 0
            for i in range(stop - start):
                value_count += original[k, i] != MISSING_RANK
                row_has_value[i] |= original[k, i] != MISSING_RANK
            if value_count == stop - start:
                continue
            counts[:] = 0
            row_bins = bins[k, start:stop]
            for i in range(stop - start if value_count else 0):
                counts[row_bins[i]] += original[k, i] != MISSING_RANK
            for i in range(stop - start):
                if original[k, i] != MISSING_RANK:
                    continue
                rank = 0
                for entry in surrogates[k]:
                    if entry and original[abs(entry) - 1, i] != MISSING_RANK:
                        rank = original[abs(entry) - 1, i] * np.sign(entry)
                        break
                ranks[k, start + i], bin_index = rank, middle_bins[k]
                if value_count:
                    position = (2 * rank + _RANK_SPAN) * value_count // (2 * _RANK_SPAN)
                    position, bin_index = min(np.maximum(position, 0), value_count - 1), 0
                    while position >= counts[bin_index]:
                        position, bin_index = position - counts[bin_index], bin_index + 1
                bins[k, start + i] = bin_index
