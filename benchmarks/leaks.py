"""Measures the leak detector on real data: its false alarms, its misses and its CPU time.

python -m benchmarks.leaks DATA [--universe COLUMN] [--holdout-from DATE] [--bar LENGTH]
"""

import argparse
import time

import numpy as np
import pandas as pd

from goant.market.leaks import find_leaks
from goant.market.loading import load_market
from goant.market.panel import Grid, Panel
from goant.market.settings import DataSettings

HORIZONS = (1, 5, 20, 60, 250)


def build_leaks(panel: Panel, horizon: int) -> dict[str, Grid]:
    close, open_, high = (pd.DataFrame(panel.fields[name]) for name in ("close", "open", "high"))
    forward = open_.shift(-1 - horizon) / open_.shift(-1) - 1
    scores = (forward.rank(axis=1, pct=True) - 0.5) * 12**0.5
    noise = np.random.default_rng(horizon).normal(size=panel.shape)
    leaks = {
        "forward return": forward,
        "negated, close to close": 1 - close.shift(-horizon) / close,
        "its rank": scores,
        "its sign": np.sign(forward),
        **{f"with noise, IC {ic}": ic * scores + (1 - ic**2) ** 0.5 * noise for ic in (0.5, 0.3)},
        "future price": close.shift(-horizon),
        "mean future price / close": close.rolling(horizon).mean().shift(-horizon) / close,
        "future high / close": high.rolling(horizon).max().shift(-horizon) / close,
    }
    return {name: table.to_numpy(np.float32) for name, table in leaks.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    for option in ("--universe", "--holdout-from", "--bar"):
        parser.add_argument(option)
    arguments = vars(parser.parse_args())
    panel = load_market(arguments.pop("data"), DataSettings(**arguments)).development()
    start = time.process_time()
    alarms = [leak.name for leak in find_leaks(panel, panel.fields)]
    seconds = time.process_time() - start
    print(f"{len(panel.fields)} real fields in {seconds:.2f} s of CPU. False alarms: {alarms}")
    results = {}
    for horizon in HORIZONS:
        leaks = build_leaks(panel, horizon)
        found = {leak.name for leak in find_leaks(panel, leaks)}
        results[horizon] = {name: "found" if name in found else "missed" for name in leaks}
    print(pd.DataFrame(results).to_string())


if __name__ == "__main__":
    main()
