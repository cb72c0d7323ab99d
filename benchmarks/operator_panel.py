"""The panel and timer of the operator and library benchmarks."""

import time
from collections.abc import Callable

import numpy as np

from goant.formula.vocabulary import Vocabulary
from goant.market.panel import Panel


def build_random_panel(row_count: int, column_count: int) -> Panel:
    """Return random walks in whole cents, without gaps: gaps slow the peers but not GoAnt."""
    rng = np.random.default_rng(0)

    def sample_noise(scale: float) -> np.ndarray:
        return np.exp(rng.normal(0, scale, (row_count, column_count)))

    close = (50 * np.cumprod(sample_noise(1 / row_count**0.5), axis=0)).round(2) + 1
    open_ = (close * sample_noise(0.01)).round(2)
    high = (np.maximum(open_, close) * np.maximum(sample_noise(0.01), 1)).round(2)
    low = (np.minimum(open_, close) * np.minimum(sample_noise(0.01), 1)).round(2)
    vwap, volume = (open_ + high + low + close) / 4, (1e6 * sample_noise(1)).round()
    fields = {"open": open_, "high": high, "low": low, "close": close, "vwap": vwap}
    fields |= {"volume": volume, "amount": volume * vwap}
    fields["returns"] = close / np.vstack([close[:1], close[:-1]]) - 1
    industry = rng.integers(0, min(30, column_count), column_count, np.int32)
    return Panel(
        times=np.arange(row_count).astype("datetime64[m]").astype("datetime64[ns]"),
        symbols=tuple(map(str, range(column_count))),
        fields={name: grid.astype(np.float32) for name, grid in fields.items()},
        members=np.ones((row_count, column_count), bool),
        vocabulary=Vocabulary({}),
        groups={"industry": np.tile(industry, (row_count, 1))},
    )


def measure_best_seconds(job: Callable[[], object]) -> float:
    """Return the minimum CPU time of at least three runs, which excludes first-call loading."""
    times: list[float] = []
    while len(times) < 3 or sum(times[1:]) < 0.03:
        start = time.process_time()
        result = job()
        times.append(time.process_time() - start)
        del result
    return min(times)
