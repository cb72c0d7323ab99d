"""A portfolio's benchmark: point-in-time weights, their return, and an index's levels."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from goant.errors import DataError
from goant.evaluation.labels import fill_forward
from goant.market.panel import Grid, Panel
from goant.market.symbols import find_symbol_indices

_MIN_COVERAGE, _WARNING_COVERAGE = 0.5, 0.99
_MAX_WEIGHT_AGE_DAYS = 100
# A date's weights are incomplete below this fraction of the median sum of the earlier dates.
_MIN_WEIGHT_SUM = 0.9


class BenchmarkWeights(NamedTuple):
    """`table` has a row per date, ascending, and a column per symbol, in any unit."""

    name: str
    table: pd.DataFrame


class Index(NamedTuple):
    """Closing `levels` by time, of a total-return index if `has_dividends`."""

    name: str
    levels: pd.Series
    has_dividends: bool


class Benchmark(NamedTuple):
    """`weights` (times, symbols) are those at each bar's close. Rows sum to 1, or 0 for cash."""

    name: str
    weights: Grid
    is_default: bool = True
    notes: tuple[str, ...] = ()


def build_benchmark(
    panel: Panel, given: BenchmarkWeights | None, first_row: int, long_short: bool
) -> Benchmark:
    """Return cash for a long-short portfolio, else the `given` weights, else equal weights.

    Raises:
        DataError: If `given` starts after `first_row`, or the panel lacks half of its weight.
    """
    if long_short:
        return Benchmark("cash", np.zeros(panel.shape, np.float32))
    if given is not None:
        return _drift_weights(panel, given, first_row)
    members = panel.members
    if panel.intraday:
        # A member stays in the benchmark through that day's bars without trades.
        members, days = members.copy(), panel.times.astype("datetime64[D]")
        is_gap = np.isnan(panel.fields["close"])
        for row in 1 + np.flatnonzero(is_gap[1:].any(axis=1) & (days[1:] == days[:-1])):
            members[row] |= members[row - 1] & is_gap[row]
    counts = np.maximum(members.sum(axis=1, keepdims=True), 1).astype(np.float32)
    return Benchmark("the universe in equal weights", np.divide(members, counts))


def compute_bar_returns(panel: Panel, first_row: int) -> Grid:
    """Return the total return of each bar after `first_row`. A gap's is earned when it ends."""
    close = fill_forward(panel.fields["close"])[first_row:]
    return np.nan_to_num((close[1:] - close[:-1]) / close[:-1], copy=False)


def align_index_returns(index: pd.Series, days: pd.DatetimeIndex) -> NDArray[np.float64]:
    """Return the index's return on each day of `days[1:]`, which has the day of every bar."""
    levels = index.dropna().groupby(lambda time: time.normalize()).last().astype(float)
    test_days = days[1:].unique()
    required_days = test_days.insert(0, test_days[0] - pd.Timedelta(days=1))
    aligned = levels.reindex(required_days, method="ffill")
    if aligned.isna().any() or levels.index[-1] < test_days[-1]:
        raise DataError(
            f"The benchmark runs from {levels.index[0].date()} to {levels.index[-1].date()}, and "
            f"the backtest from {days[0].date()} to {days[-1].date()}. Give one that covers it, "
            "or narrow the test with --start and --end."
        )
    return aligned.pct_change().to_numpy()[1:]


def _drift_weights(panel: Panel, given: BenchmarkWeights, first_row: int) -> Benchmark:
    """Hold each date's weights from its close until the next date's, drifting with the prices."""
    days, sums = panel.times.astype("datetime64[D]"), given.table.sum(axis=1)
    is_complete = (sums > 0) & ~(sums < _MIN_WEIGHT_SUM * sums.rolling(12, 1).median().shift())
    table = given.table[is_complete].div(sums[is_complete], axis=0)
    dates = table.index.to_numpy().astype("datetime64[D]")
    # An intraday bar precedes its own day's close.
    date_indices = np.searchsorted(dates, days, side="left" if panel.intraday else "right") - 1
    if date_indices[first_row] < 0:
        raise DataError(
            f"The weights in {given.name} start on {dates[0]}, but they are needed from "
            f"{days[first_row]}. Give earlier weights, or start later with --start."
        )
    columns, values = find_symbol_indices(table.columns, panel.symbols), table.to_numpy()
    close, weights = fill_forward(panel.fields["close"]), np.zeros(panel.shape, np.float32)
    # A symbol that joins the universe only later would be missing from a panel that ends here.
    is_known = np.logical_or.accumulate(panel.members, axis=0)
    coverages = []
    for index in np.unique(date_indices[first_row:]):
        rows = first_row + np.flatnonzero(date_indices[first_row:] == index)
        dated = np.bincount(columns + 1, values[index], panel.shape[1] + 1)[1:] * is_known[rows]
        coverages.append(dated.sum(axis=1))
        if coverages[-1][0] < _MIN_COVERAGE:
            raise DataError(
                f"The universe has {coverages[-1][0]:.0%} of the weight in {given.name} on "
                f"{days[rows[0]]}, and needs {_MIN_COVERAGE:.0%}. Give this universe's benchmark."
            )
        base_row = max(np.searchsorted(days, dates[index], side="right") - 1, 0)
        dated *= np.nan_to_num(close[rows] / close[base_row], nan=1)
        weights[rows] = dated / dated.sum(axis=1, keepdims=True)

    coverage, last_date = np.concatenate(coverages).mean(), dates[date_indices[-1]]
    age = int((days[-1] - last_date).astype(int))
    used_period = slice(pd.Timestamp(dates[date_indices[first_row]]), pd.Timestamp(days[-1]))
    skipped_count = int((~is_complete[used_period]).sum())
    notes = {
        f"The universe has {coverage:.1%} of the weight in {given.name}, which is rescaled to "
        "100%.": coverage < _WARNING_COVERAGE,
        f"The newest weights in {given.name} are of {last_date}, {age} days before the last bar. "
        "They have drifted with prices since.": age > _MAX_WEIGHT_AGE_DAYS,
        f"{skipped_count} dates in {given.name} are skipped, because their weights sum to under "
        f"{_MIN_WEIGHT_SUM:.0%} of the usual total.": skipped_count,
    }
    applicable_notes = tuple(note for note, applies in notes.items() if applies)
    return Benchmark(given.name, weights, is_default=False, notes=applicable_notes)
