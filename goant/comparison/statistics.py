"""The statistics of a comparison. The seed is the sampling unit, and the arms are independent."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.stats import mannwhitneyu

from goant.search.verdict import FAMILY_WISE_LEVEL, adjust_holm

type Sample = NDArray[np.float64]
type _Row = dict[str, Any]

# Higher is better for each of these, so they are tested and reported as ratios.
TESTED_MEASURES = ("yield", "holdout_yield", "tradable", "combined_ic")
_RESAMPLE_COUNT = 10_000
_SAMPLE_COLUMNS = ("seeds", "mean", "median", "low", "high")
_TEST_COLUMNS = ("ratio", "ratio_low", "ratio_high", "effect", "p_value", "holm_p_value", "finding")


def compute_interval(sample: Sample) -> tuple[float, float]:
    """Return the 95% percentile bootstrap interval of the mean, or NaNs for a single value."""
    if len(sample) < 2:
        return np.nan, np.nan
    return _compute_percentiles(_bootstrap_means(sample, seed=0))


def compute_ratio(first: Sample, other: Sample) -> tuple[float, float, float]:
    """Return `first.mean() / other.mean()` and its 95% interval, with NaN where not finite."""
    if other.mean() <= 0:
        return np.nan, np.nan, np.nan
    numerators, denominators = _bootstrap_means(first, seed=0), _bootstrap_means(other, seed=1)
    ratios = np.full(_RESAMPLE_COUNT, np.inf)
    np.divide(numerators, denominators, out=ratios, where=denominators > 0)
    low, high = _compute_percentiles(ratios) if min(len(first), len(other)) > 1 else (np.nan,) * 2
    return float(first.mean() / other.mean()), low, high if np.isfinite(high) else np.nan


def run_rank_test(first: Sample, other: Sample) -> tuple[float, float]:
    """Return the rank-biserial effect (1 if `first` is always higher) and Mann-Whitney's p."""
    result = mannwhitneyu(first, other, alternative="two-sided")
    effect = 2 * result.statistic / (len(first) * len(other)) - 1
    return float(effect), float(np.nan_to_num(result.pvalue, nan=1.0))


def compute_statistics(
    runs: pd.DataFrame, tables: Mapping[str, Sequence[str]], measures: Sequence[str]
) -> pd.DataFrame:
    """Return a row per table, measure and arm. A table's first arm is tested against its others."""
    rows = [
        {"table": table, "measure": measure, **row}
        for table, arms in tables.items()
        for measure in measures
        for row in _describe_arms(runs, arms, measure)
    ]
    return pd.DataFrame(rows, columns=["table", "arm", "measure", *_SAMPLE_COLUMNS, *_TEST_COLUMNS])


def select_leads(statistics: pd.DataFrame) -> pd.DataFrame:
    """Return, per table and tested measure, the best arm whose method is not the first arm's."""
    methods = statistics["arm"].map(lambda arm: arm.partition(":")[0])
    first_methods = methods.groupby(statistics["table"]).transform("first")
    candidates = statistics[statistics["finding"].notna() & (methods != first_methods)]
    best_rows = candidates.groupby(["table", "measure"], sort=False)["mean"].idxmax()
    return candidates.loc[best_rows].reset_index(drop=True)


def _bootstrap_means(sample: Sample, seed: int) -> Sample:
    return np.random.default_rng(seed).choice(sample, (_RESAMPLE_COUNT, len(sample))).mean(axis=1)


def _compute_percentiles(estimates: Sample) -> tuple[float, float]:
    low, high = np.percentile(estimates, [2.5, 97.5], method="nearest")
    return float(low), float(high)


def _describe_arms(runs: pd.DataFrame, arms: Sequence[str], measure: str) -> Iterator[_Row]:
    samples = {arm: runs.loc[runs["arm"] == arm, measure].dropna().to_numpy(float) for arm in arms}
    tests = _test_first_arm(samples) if measure in TESTED_MEASURES else {}
    for arm, sample in samples.items():
        if len(sample):
            values = (len(sample), sample.mean(), np.median(sample), *compute_interval(sample))
            yield dict(zip(_SAMPLE_COLUMNS, values, strict=True), arm=arm) | tests.get(arm, {})


def _test_first_arm(samples: Mapping[str, Sample]) -> dict[str, _Row]:
    first, *others = samples
    results = {arm: run_rank_test(samples[first], samples[arm]) for arm in others}
    adjusted_p_values = adjust_holm([p_value for _, p_value in results.values()])
    tests = {}
    for arm, adjusted_p_value in zip(others, adjusted_p_values, strict=True):
        effect, p_value = results[arm]
        direction = "behind" if effect > 0 else "ahead"
        finding = "unresolved" if adjusted_p_value > FAMILY_WISE_LEVEL else direction
        ratio = compute_ratio(samples[first], samples[arm])
        values = (*ratio, effect, p_value, adjusted_p_value, finding)
        tests[arm] = dict(zip(_TEST_COLUMNS, values, strict=True))
    return tests
