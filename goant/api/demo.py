"""The demo: a search of a simulated market, with its holdout and report."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from goant.api.mining import mine
from goant.api.reporting import REPORT_NAME, report
from goant.api.run import Run
from goant.market.intraday.simulator import simulate_intraday
from goant.market.simulator import simulate_market
from goant.runs.holdout import Holdout


@dataclass(frozen=True)
class Demo:
    run: Run
    holdout: Holdout
    report_path: Path


def simulate_demo_market() -> pd.DataFrame:
    return simulate_market(days=1500)


def run_demo(
    out: str | PathLike[str],
    *,
    intraday: bool = False,
    threads: int | None = None,
    **arguments: Any,
) -> Demo:
    """Mine a simulated market, open its holdout and write its report. See `mine`.

    With `intraday`, the market has one signal, which only its intraday bars reveal.
    """
    daily = simulate_market(days=600, signals=()) if intraday else simulate_demo_market()
    if intraday:
        arguments["intraday"] = simulate_intraday(daily)
    run = mine(daily, out, threads=threads, **arguments)
    demo = Demo(run, run.holdout(threads=threads), run.path / REPORT_NAME)
    report(run, demo.report_path, title="Demo on a simulated market", threads=threads)
    return demo
