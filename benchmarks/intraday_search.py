"""Searches with intraday data: the gain in holdout rank IC, and the peak memory.

    python -m benchmarks.intraday_search gain DAILY INTRADAY [--seeds 5]
    python -m benchmarks.intraday_search memory [--symbols 2000] [--days 125 500]

`gain` pairs each default search with one of `intraday_share=0`, which scores the same dates and
stocks. It opens the holdout, and logs that in a temporary ledger.
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from goant import api
from goant.market.intraday.simulator import iter_intraday_days
from goant.market.simulator import simulate_market


def measure_gain(options: argparse.Namespace, directory: Path) -> None:
    records = []
    for seed in range(options.first_seed, options.first_seed + options.seeds):
        for arm, share in (("with", {}), ("without", {"intraday_share": 0})):
            settings = {"intraday": options.intraday, "universe": "all", "seed": seed, **share}
            run = api.mine(options.daily, directory / f"{arm}-{seed}", threads=1, **settings)
            combined = run.holdout(threads=1).summary()["combined"]
            record = {"arm": arm, "seed": seed} | {n: combined[n] for n in ("rank_ic", "icir")}
            if options.backtest:
                summary = api.backtest(run, window="holdout").summary()
                record |= {name: summary[name] for name in ("excess", "information_ratio")}
            records.append(record)
            print(record, flush=True)
    print(pd.DataFrame(records).drop(columns="seed").groupby("arm").agg(["mean", "std"]).round(4))


def write_market(directory: Path, options: argparse.Namespace, day_count: int) -> None:
    """Write the daily bars of all days, and the intraday bars of the last `day_count`."""
    daily = simulate_market(symbols=options.symbols, days=options.daily_days, signals=())
    daily.to_parquet(directory / "daily.parquet")
    recent = daily[daily["date"].isin(daily["date"].unique()[-day_count:])]
    tables = map(pa.Table.from_pandas, iter_intraday_days(recent, options.bars, 0, 0.1))
    first = next(tables)
    layout = {"use_dictionary": ["time", "symbol"], "compression": "none"}
    with pq.ParquetWriter(directory / "bars.parquet", first.schema, **layout) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table)


def measure_memory(options: argparse.Namespace, directory: Path) -> None:
    print("| days | bars | peak memory, GB | CPU time, s | best factor |\n|--:|--:|--:|--:|---|")
    for day_count in options.days:
        with TemporaryDirectory(dir=directory) as name:
            write_market(Path(name), options, day_count)
            command = [sys.executable, "-m", "goant.cli", "mine", "daily.parquet", "--out", "run"]
            command += ["--intraday", "bars.parquet", "--budget", str(options.budget)]
            environment = os.environ | {"GOANT_CACHE": name, "GOANT_LEDGER": f"{name}/ledger"}
            process = subprocess.Popen(
                [*command, "--threads", "1"], cwd=name, env=environment, stdout=subprocess.DEVNULL
            )
            _, status, usage = os.wait4(process.pid, 0)
            if status:
                sys.exit(f"goant mine failed with wait status {status}.")
            peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
            row_count = pq.read_metadata(Path(name, "bars.parquet")).num_rows
            best = api.open_run(Path(name, "run")).factors["formula"].iloc[0]
            seconds = usage.ru_utime + usage.ru_stime
            print(
                f"| {day_count} | {row_count:,} | {peak:.2f} | {seconds:.0f} | `{best}` |",
                flush=True,
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    gain = commands.add_parser("gain")
    gain.add_argument("daily")
    gain.add_argument("intraday")
    gain.add_argument("--seeds", type=int, default=5)
    gain.add_argument("--first-seed", type=int, default=1)
    gain.add_argument("--backtest", action="store_true", help="Also report returns after costs.")
    gain.set_defaults(measure=measure_gain)
    memory = commands.add_parser("memory")
    memory.add_argument("--symbols", type=int, default=2000)
    memory.add_argument("--days", type=int, nargs="+", default=[125, 500])
    memory.add_argument("--daily-days", type=int, default=500)
    memory.add_argument("--bars", type=int, default=240)
    memory.add_argument("--budget", type=int, default=500)
    memory.set_defaults(measure=measure_memory)
    options = parser.parse_args()
    with TemporaryDirectory() as name:
        os.environ["GOANT_LEDGER"] = f"{name}/ledger.sqlite"
        options.measure(options, Path(name))


if __name__ == "__main__":
    main()
