"""Measure the optimised portfolio against its targets. Exits 1 if one is missed.

    python -m benchmarks.portfolio solver
    python -m benchmarks.portfolio rules WALK_FORWARD...
    python -m benchmarks.portfolio search DATA --universe in_csi300 --holdout-from 2022-01-01
    python -m benchmarks.portfolio replay RUN DATA

`solver` times successive rebalances on a simulated A-share market against cvxpy with Clarabel on
the same factor-structured problems. GoAnt's time includes building the problem and the orders.
`rules` backtests each walk-forward's development steps as the optimised and the top-k portfolio.
`search` times a default search, and a default backtest of its last four development years.
`replay` feeds `apply` the backtest's fills on each of the last development days.
Times are CPU time on one thread.
"""

import argparse
import sys
import warnings
from collections.abc import Callable
from datetime import timedelta
from functools import partial
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from time import process_time

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks.markdown import print_header, print_row
from goant import api
from goant.evaluation.settings import ScoringSettings
from goant.market.loading import load_market
from goant.market.simulator import simulate_market
from goant.portfolio.industries import build_industries
from goant.portfolio.orders import Account, size_orders
from goant.portfolio.rebalancing import Rebalancer
from goant.portfolio.settings import PortfolioSettings
from tests.portfolio.reference import build_cvxpy_problem, solve_with_cvxpy

MIN_SPEEDUP, MAX_WEIGHT_DIFFERENCE = 5, 1e-5
MIN_RATIO_GAIN, MAX_TRACKING_DEVIATION = 0.3, 0.25


def time_call[T](function: Callable[[], T]) -> tuple[float, T]:
    start = process_time()
    result = function()
    return process_time() - start, result


def measure_solver(_: argparse.Namespace) -> bool:
    print_header(
        *("stocks", "GoAnt, ms", "cvxpy, ms", "ratio", "Clarabel alone, ms", "ratio"),
        "largest weight difference",
    )
    is_met = True
    for stock_count, rebalance_count in ((300, 20), (3000, 6)):
        scoring = ScoringSettings(market="cn", holdout_from="2100-01-01")
        market = load_market(simulate_market(symbols=stock_count, days=250), scoring)
        panel = market.build_full_panel()
        scores = -pd.DataFrame(panel.fields["returns"]).ewm(halflife=10).mean().to_numpy("f4")
        industries = build_industries(market, panel)
        rebalancer = Rebalancer(panel, scores, scoring, PortfolioSettings(), 0, industries)

        def run_rebalance(row: int, account: Account, rebalancer: Rebalancer = rebalancer) -> tuple:
            quotes = rebalancer.get_quotes(row)
            allocation = rebalancer.compute_allocation(row, account, quotes)
            return quotes, allocation.weights, size_orders(allocation, account, quotes)

        account, records = run_rebalance(135, Account(np.zeros(stock_count), 1e8))[2], []
        for row in range(140, 140 + 5 * rebalance_count, 5):
            seconds, (quotes, weights, next_account) = time_call(
                partial(run_rebalance, row, account)
            )
            equity, optimizer = account.compute_equity(quotes.price), rebalancer.optimizer
            current, limits = account.shares * quotes.price / equity, optimizer.resolve_limits(row)
            problem, columns, _ = optimizer.build_problem(row, current, equity, quotes, limits)
            peer_problem = build_cvxpy_problem(problem)[0]
            peer_seconds, _ = time_call(partial(peer_problem.solve, solver="CLARABEL"))
            # Clarabel reports elapsed time, so its call is timed again as CPU time.
            data, chain, _ = peer_problem.get_problem_data("CLARABEL")
            solver_seconds, _ = time_call(partial(chain.solve_via_data, peer_problem, data))
            expected = solve_with_cvxpy(problem)
            difference = np.abs(weights[columns] - expected).max()
            records.append((seconds, peer_seconds, solver_seconds, difference))
            account = next_account
        goant_ms, peer, solver, _ = np.median(records, axis=0) * 1e3
        difference = np.max(records, axis=0)[3]
        cells = (
            f"{value:.1f}" for value in (goant_ms, peer, peer / goant_ms, solver, solver / goant_ms)
        )
        print_row(f"{stock_count:,}", *cells, f"{difference:.0e}")
        is_met &= solver / goant_ms >= MIN_SPEEDUP and difference <= MAX_WEIGHT_DIFFERENCE
    return is_met


def compare_rules(options: argparse.Namespace) -> bool:
    print_header(
        *("walk-forward", "rule", "net IR", "its range over phases", "excess", "turnover"),
        *("tracking error", "predicted"),
    )
    gains, deviations = [], []
    for path in options.directories:
        top, optimized = (
            api.backtest(path, window="development", portfolio=rule, fund_sizes=())
            for rule in ("top-k", "optimized")
        )
        for result in (top, optimized):
            metrics, ratios = result.metrics, result.phase_range["information_ratio"]
            print_row(
                *(path.name, result.settings.portfolio, f"{metrics['information_ratio']:.2f}"),
                f"{ratios['min']:.2f} to {ratios['max']:.2f}",
                *(f"{metrics['excess']:+.1%}", f"{metrics['turnover']:.1f}"),
                *(f"{metrics[n]:.1%}" for n in ("tracking_error", "predicted_tracking_error")),
            )
        gains.append(optimized.metrics["information_ratio"] - top.metrics["information_ratio"])
        deviations.append(metrics["tracking_error"] / optimized.settings.tracking_error - 1)
    print(f"\nMean gain in net IR: {np.mean(gains):+.2f}.")
    print("Tracking error against its target:", ", ".join(f"{x:+.0%}" for x in deviations))
    return np.mean(gains) >= MIN_RATIO_GAIN and np.abs(deviations).max() <= MAX_TRACKING_DEVIATION


def compare_with_search(options: argparse.Namespace) -> bool:
    settings = {"universe": options.universe, "holdout_from": options.holdout_from, "threads": 1}
    with TemporaryDirectory() as directory:
        # The first run loads the kernels and caches the quality floor.
        api.backtest(
            api.mine(options.data, Path(directory, "first"), budget=50, **settings), phases=1
        )
        search_seconds, run = time_call(
            partial(api.mine, options.data, Path(directory, "run"), **settings)
        )
        start = run.directory.data.development.last - timedelta(days=4 * 365)
        seconds, result = time_call(partial(api.backtest, run, start=start))
    print(
        f"Search: {search_seconds:.1f} s. Backtest of {result.metrics['days']} days and "
        f"{len(result.phases)} phases: {seconds:.1f} s, or {seconds / search_seconds:.2f} of it."
    )
    return seconds <= search_seconds


def replay_backtest(options: argparse.Namespace) -> bool:
    table, run = pd.read_parquet(options.data), api.open_run(options.run)
    is_development = table["date"] <= pd.Timestamp(run.directory.data.development.last)
    days = np.unique(table["date"][is_development])[-options.days - 1 :]
    rule = {"benchmark_weights": options.benchmark_weights, "combination": options.combination}
    rule = {name: value for name, value in rule.items() if value}
    start = pd.Timestamp(days[0]).date()
    result = api.backtest(run, window="development", start=start, rebalance=1, **rule)
    ledger, order_count, mismatch_count = result.ledger, 0, 0
    for day, next_day in pairwise(days):
        past = ledger[ledger["date"] <= day]
        targets = api.apply(
            run,
            table[table["date"] <= day],
            holdings=past.groupby("symbol")["shares"].sum().to_dict(),
            cash=result.settings.capital + past["cash"].sum(),
            as_of=pd.Timestamp(day).date(),
            **rule,
        )
        entries = ledger[ledger["date"] == next_day].set_index("symbol")
        trades = entries[entries["kind"].isin(["buy", "sell"])]
        expected = trades["ordered"].where(trades["kind"] == "buy", -trades["ordered"])
        differences = targets.table.set_index("symbol")["order"].sub(expected, fill_value=0)
        # The ledger restates an order whose stock splits before it fills.
        differences = differences.drop(entries.index[entries["kind"] == "split"])
        order_count += len(expected)
        mismatch_count += int((differences.abs() > 1e-6).sum())
    print(f"{len(days) - 1} days, {order_count:,} orders, {mismatch_count} different.")
    return mismatch_count == 0 < order_count


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    commands = parser.add_subparsers(required=True)
    commands.add_parser("solver").set_defaults(measure=measure_solver)
    rules, search, replay = map(commands.add_parser, ("rules", "search", "replay"))
    rules.add_argument("directories", nargs="+", type=Path)
    rules.set_defaults(measure=compare_rules)
    search.add_argument("data")
    search.add_argument("--universe")
    search.add_argument("--holdout-from")
    search.set_defaults(measure=compare_with_search)
    replay.add_argument("run")
    replay.add_argument("data", help="The run's data, as Parquet with a `date` column.")
    replay.add_argument("--days", type=int, default=60)
    replay.add_argument("--benchmark-weights")
    replay.add_argument("--combination")
    replay.set_defaults(measure=replay_backtest)
    options = parser.parse_args()
    warnings.filterwarnings("ignore", "Solution may be inaccurate")
    with threadpool_limits(1):
        return int(not options.measure(options))


if __name__ == "__main__":
    sys.exit(main())
