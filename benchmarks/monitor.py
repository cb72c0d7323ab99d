"""The false-alarm rate and the detection delay of `goant monitor`'s test, by simulation.

A library has `--entries` entries, each inspected daily for five years. Each is the best of 500
equally good trials on its reference window, unless that window is out of sample. With
`--data`, the noise is also resampled from real daily ICs.

    python -m benchmarks.monitor [--libraries 200] [--data cn_daily.parquet --universe in_csi300]

`--markets N` instead mines N simulated markets whose signals never change, adds each run with its
holdout sealed, and monitors it. That tests the correction for selection after a real search.
"""

import argparse
import os
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.signal import lfilter

from benchmarks.markdown import print_header, print_row
from goant.runs.factor_library.decay import (
    compute_log_evidence,
    compute_selection_bias,
    estimate_ic_distribution,
)

type Floats = NDArray[np.float64]
type NoiseSampler = Callable[[np.random.Generator, int], Floats]

LEVEL = 0.05
LIVE_DAYS = 1250
CANDIDATES = 1000  # 500 trials, each with either sign
BLOCK_DAYS = 120


def sample_noise(
    rng: np.random.Generator, days: int, overlap: int, deviation: float, is_heavy: bool = False
) -> Floats:
    """Return ICs less their mean. Heavy noise has fat tails and persistent volatility."""
    count = days + overlap - 1
    shocks = rng.standard_normal(count)
    if is_heavy:
        log_scale = lfilter([0.05], [1, -0.99], rng.standard_normal(count))
        shocks = rng.standard_t(4, count) / np.sqrt(2) * np.exp(log_scale - 0.125)
    return deviation * np.convolve(shocks, np.ones(overlap) / np.sqrt(overlap), "valid")


def resample_blocks(rng: np.random.Generator, days: int, series: list[Floats]) -> Floats:
    """Return circular blocks of one real series, less its mean."""
    ics = series[rng.integers(len(series))]
    starts = rng.integers(len(ics), size=days // BLOCK_DAYS + 1)
    return (ics - ics.mean())[(starts[:, None] + np.arange(BLOCK_DAYS)).ravel()[:days] % len(ics)]


def load_real_ics(path: str, universe: str | None) -> list[Floats]:
    from goant import api

    scores = api.evaluate(path, file="alpha158", universe=universe, holdout_from="2022-01-01")
    series = (evaluation.daily_ic.astype(float) for evaluation in scores.evaluations.values())
    return [ics[~np.isnan(ics)] for ics in series]


@dataclass(frozen=True)
class Scenario:
    name: str
    sample_noise: NoiseSampler
    overlap: int = 5
    reference_days: int = 1000
    is_selected: bool = False
    live_scale: float = 1.0

    def sample_ics(self, rng: np.random.Generator, mean: float) -> tuple[Floats, Floats]:
        noise = self.sample_noise(rng, self.reference_days + LIVE_DAYS)
        past, live = noise[: self.reference_days], noise[self.reference_days :] * self.live_scale
        if self.is_selected:
            # The noise's mean is independent of its shape, so selection only replaces that mean.
            error = past.std() * np.sqrt(self.overlap / len(past))
            past = past - past.mean() + error * rng.standard_normal(CANDIDATES).max()
        return past + mean, live + mean

    def find_alarm(self, past: Floats, live: Floats, entry_count: int) -> float:
        """Return the first day with an alarm, or infinity."""
        bias = compute_selection_bias(1, CANDIDATES) * self.is_selected
        evidence = compute_log_evidence(live, estimate_ic_distribution(past, self.overlap, bias))
        is_alarm = evidence >= np.log(entry_count / LEVEL)
        return is_alarm.argmax() + 1 if is_alarm.any() else np.inf


def has_naive_alarm(past: Floats, live: Floats, overlap: int) -> bool:
    """Test daily, at the 5% level, whether the mean so far is below the reference window's."""
    days = np.arange(1, len(live) + 1)
    z = (live - past.mean()).cumsum() / (past.std() * np.sqrt(overlap * days))
    return bool((z[20:] < -1.645).any())


def measure_false_alarms(scenario: Scenario, libraries: int, entries: int) -> list[str]:
    rng = np.random.default_rng(0)
    alarms = np.zeros((libraries, entries, 3), bool)
    for index in np.ndindex(libraries, entries):
        past, live = scenario.sample_ics(rng, 0.05)
        bias = compute_selection_bias(1, CANDIDATES) * scenario.is_selected
        reference = estimate_ic_distribution(past, scenario.overlap, bias)
        peak = np.exp(compute_log_evidence(live, reference).max())
        is_naive = has_naive_alarm(past, live, scenario.overlap)
        alarms[index] = peak >= 1 / LEVEL, peak >= entries / LEVEL, is_naive
    single, _, naive = alarms.mean(axis=(0, 1))
    rates = (single, alarms[..., 1].any(axis=1).mean(), naive)
    return [scenario.name, *(f"{rate:.1%}" for rate in rates)]


def measure_delay(
    scenario: Scenario, mean: float, final_mean: float, start: int, entries: int, repeats: int
) -> list[str]:
    rng, cells = np.random.default_rng(1), []
    for entry_count in (1, entries):
        delays = np.empty(repeats)
        for index in range(repeats):
            past, live = scenario.sample_ics(rng, mean)
            live[start:] += final_mean - mean
            delays[index] = scenario.find_alarm(past, live, entry_count) - start
        median = np.quantile(delays, 0.5, method="higher")
        cells.append(f"{median:.0f}" if median < np.inf else f"over {LIVE_DAYS - start}")
    return [scenario.name, f"{mean} to {final_mean}", str(start), *cells]


def measure_mined_libraries(market_count: int, strength: float) -> list[str]:
    """Mine 750 days, adopt at their end, and monitor the next 750."""
    from goant import api
    from goant.market.simulator import simulate_market

    tables = []
    for seed in range(market_count):
        market = simulate_market(symbols=100, days=1500, seed=seed, strength=strength)
        adopted_on = market["date"].drop_duplicates().iloc[749]
        past, holdout_from = market[market["date"] <= adopted_on], adopted_on + timedelta(days=1)
        with TemporaryDirectory() as directory:
            os.environ["GOANT_LEDGER"] = f"{directory}/ledger.sqlite"
            run = api.mine(past, f"{directory}/run", budget=200, holdout_from=holdout_from.date())
            library = api.Library(f"{directory}/library")
            observed = [entry.reference.observed_rank_ic for entry in library.add_run(run).added]
            tables.append(api.monitor(library, market).table.assign(observed=observed, seed=seed))
    table = pd.concat(tables)
    means = table.groupby("kind")[["observed", "reference_rank_ic", "rank_ic"]].mean()
    alarm_count = table.loc[table["status"] == "decayed", "seed"].nunique()
    ics = (", ".join(f"{ic:.3f}" for ic in means.loc[kind]) for kind in ("factor", "model"))
    return [str(strength), str(len(table)), f"{alarm_count} of {market_count}", *ics]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--libraries", type=int, default=200)
    parser.add_argument("--entries", type=int, default=10)
    parser.add_argument("--markets", type=int)
    parser.add_argument("--data")
    parser.add_argument("--universe")
    arguments = parser.parse_args()
    if arguments.markets:
        ics = "observed, reference and later IC"
        print_header("planted IC", "entries", "libraries flagged", f"factors: {ics}", "models")
        for strength in (0.0, 0.03):
            print_row(*measure_mined_libraries(arguments.markets, strength))
        return
    libraries, entries = arguments.libraries, arguments.entries

    def create_noise(overlap: int = 5, deviation: float = 0.1, **options: bool) -> NoiseSampler:
        return partial(sample_noise, overlap=overlap, deviation=deviation, **options)

    holdout = Scenario("holdout reference", create_noise())
    selected = Scenario("in-sample reference", create_noise(), 5, 1500, is_selected=True)
    scenarios = [
        holdout,
        selected,
        Scenario("horizon 1", create_noise(1), overlap=1),
        Scenario("horizon 20", create_noise(20), overlap=20),
        Scenario("reference of 50 days", create_noise(), reference_days=50),
        Scenario("horizon 1, reference of 20 days", create_noise(1), 1, reference_days=20),
        Scenario("fat tails, clustered volatility", create_noise(is_heavy=True)),
        Scenario("noise doubles at adoption", create_noise(), live_scale=2),
    ]
    if arguments.data:
        series = load_real_ics(arguments.data, arguments.universe)
        scenarios.append(Scenario("real ICs, resampled", partial(resample_blocks, series=series)))
    print_header("no decay", "one entry", f"any of {entries}", "one entry, daily 5% test")
    for scenario in scenarios:
        print_row(*measure_false_alarms(scenario, libraries, entries))
    changes = [(0.1, 0.0, 0), (0.1, 0.0, 500), (0.1, 0.05, 0), (0.05, 0.0, 0), (0.05, -0.05, 0)]
    print_header("reference", "rank IC", "from day", "median delay, 1 entry", f"{entries} entries")
    for scenario in (holdout, selected):
        for change in changes:
            print_row(*measure_delay(scenario, *change, entries, libraries))


if __name__ == "__main__":
    main()
