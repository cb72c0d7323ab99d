"""The development distribution of a combination's inputs, and the newest bar's drift from it.

A profile is stored with its combination, so daily scoring and exports need no development data.
"""

import statistics

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from goant.engine.interpreter import Engine
from goant.evaluation.evaluator import map_in_threads
from goant.evaluation.exposures import collect_exposures
from goant.evaluation.settings import ScoringSettings
from goant.formula.parser import parse
from goant.formula.tree import Formula
from goant.market.intraday_data import IntradayData
from goant.market.panel import Grid
from goant.market.rules_schema import MarketChoice
from goant.models.combination import Combination
from goant.search.records import Record

# A factor has drifted if `shift` exceeds this, or `stretch` or its reciprocal does.
DRIFT_LIMIT = 3.0
_SAMPLED_BARS = 60


class FactorProfile(Record):
    """Mean coverage, and (min, median, max) of the cross-sectional median and 10-90% range."""

    coverage: float
    medians: tuple[float, float, float]
    spreads: tuple[float, float, float]


class Profile(Record):
    """Properties of the development data.

    Attributes:
        members: The median member count of the last bars.
        adjustments: The power of `adj_factor` by which each field is multiplied.
        exposures, groups: The formulas and group columns that are removed from every factor.
        intraday_clock: The result of `measure_intraday_clock`, if the run has intraday data.
        intraday_adjustments: `adjustments`, for the fields inside reducers.
    """

    market: MarketChoice
    intraday: bool
    adjusted: bool
    members: float
    adjustments: dict[str, float]
    exposures: tuple[str, ...]
    groups: tuple[str, ...]
    factors: tuple[FactorProfile, ...]
    intraday_clock: tuple[float, float] | None = None
    intraday_adjustments: dict[str, float] = {}  # noqa: RUF012

    def list_formulas(self, combination: Combination) -> list[Formula]:
        """Return every formula that scoring computes."""
        trends = (trend.formula for trend in combination.trends)
        return [*combination.formulas, *trends, *map(parse, self.exposures)]


class Profiler:
    """Builds the profiles of combinations on the panel of `engine`."""

    def __init__(self, engine: Engine, settings: ScoringSettings) -> None:
        self._engine, self._settings = engine, settings
        self._member_rows = np.flatnonzero(engine.panel.members.any(axis=1))
        self._factors: dict[Formula, FactorProfile] = {}

    def record_values(self, formula: Formula, values: Grid) -> None:
        """Profile `formula` from its (times, symbols) `values`, with no exposure removed."""
        member_rows = self._member_rows
        warm_up_rows = self._engine.find_first_input_row(formula) + formula.lookback
        valid_rows = member_rows[member_rows >= min(warm_up_rows, member_rows[-1])]
        rows = valid_rows[np.linspace(0, len(valid_rows) - 1, _SAMPLED_BARS).astype(int)]
        coverage, *summaries = _summarize_cross_sections(
            values[rows], self._engine.panel.members[rows]
        )
        medians, spreads = map(_summarize_range, summaries)
        self._factors[formula] = FactorProfile(
            coverage=coverage.mean(), medians=medians, spreads=spreads
        )

    def build_profile(self, combination: Combination, threads: int = 1) -> Profile:
        """Return the profile, computing the formulas whose values were not recorded."""
        panel, data, settings = self._engine.panel, self._engine.panel.intraday_data, self._settings
        formulas = combination.formulas
        missing = [formula for formula in formulas if formula not in self._factors]
        list(
            map_in_threads(
                lambda f: self.record_values(f, self._engine.values(f)), missing, threads
            )
        )
        exposures = collect_exposures(panel, settings, {}, 0)
        return Profile(
            market=panel.market,
            intraday=panel.intraday,
            adjusted="adj_factor" in panel.trading,
            members=np.median(panel.members[self._member_rows[-_SAMPLED_BARS:]].sum(axis=1)),
            adjustments={name: u.price - u.shares for name, u in panel.vocabulary.fields.items()},
            exposures=tuple(map(str, [*exposures.styles, *exposures.library])),
            groups=tuple(
                name for name in dict.fromkeys(settings.neutralize) if name in panel.groups
            ),
            factors=tuple(self._factors[formula] for formula in formulas),
            intraday_clock=data and measure_intraday_clock(data),
            intraday_adjustments={n: u.price - u.shares for n, u in data.units.items()}
            if data
            else {},
        )


def measure_intraday_clock(data: IntradayData) -> tuple[float, float]:
    """Return the usual minute at which a day's first bar ends, and a bar's length in minutes."""
    days = [data.read_minutes(day) for day in [*data.days.values()][-_SAMPLED_BARS:]]
    first_minute = np.median([minutes[0] for minutes in days])
    steps = np.concatenate([np.diff(minutes) for minutes in days])
    return float(first_minute), round(float(np.median(steps)), 3) if len(steps) else 0.0


def measure_drift(combination: Combination, profile: Profile, engine: Engine) -> pd.DataFrame:
    """Return a row per factor for the last bar.

    `shift` is its median's distance from the development range, in median spreads. `stretch` is its
    spread divided by the nearest value in the development range.
    """
    records = []
    for term, baseline in zip(combination.terms, profile.factors, strict=True):
        values = engine.values(parse(term.formula))
        summaries = _summarize_cross_sections(values[-1:], engine.panel.members[-1:])
        coverage, median, spread = (float(summary[0]) for summary in summaries)
        shift, stretch = 0.0, 1.0
        # A mostly tied factor, such as a comparison, has no scale for measuring drift.
        if coverage and baseline.spreads[1] > 0:
            shift = (median - np.clip(median, *baseline.medians[::2])) / baseline.spreads[1]
            nearest_spread = np.clip(spread, *baseline.spreads[::2])
            stretch = spread / nearest_spread if nearest_spread else 1.0
        drifted = abs(shift) > DRIFT_LIMIT or not 1 / DRIFT_LIMIT <= stretch <= DRIFT_LIMIT
        records.append(
            (term.formula, term.weight, coverage, baseline.coverage, shift, stretch, drifted)
        )
    columns = ["formula", "weight", "coverage", "usual_coverage", "shift", "stretch", "drifted"]
    return pd.DataFrame(records, columns=columns)


def _summarize_cross_sections(
    values: Grid, members: NDArray[np.bool_]
) -> tuple[NDArray[np.float64], ...]:
    """Return each row's coverage, median and spread."""
    sorted_values = np.sort(np.where(members, values, np.nan), axis=1)
    counts = np.count_nonzero(~np.isnan(sorted_values), axis=1)
    indices = (np.maximum(counts - 1, 0)[:, None] * [0.1, 0.5, 0.9]).round().astype(int)
    low, median, high = np.take_along_axis(sorted_values, indices, axis=1).astype(float).T
    return counts / np.maximum(members.sum(axis=1), 1), median, high - low


def _summarize_range(values: NDArray[np.float64]) -> tuple[float, float, float]:
    present = values[~np.isnan(values)].tolist() or [0]
    return min(present), statistics.median(present), max(present)
