"""The peak memory of whole commands, on two threads.

    python -m benchmarks.memory [--size 5000x2500] [--budget 500] [simulated] [csi300]

The CSI 300 needs GOANT_TEST_DATA, and its holdout stays sealed. Exits 1 if mining exceeds its
limit.
"""

import argparse
import os
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.commands import write_market
from benchmarks.markdown import print_header, print_row

MAX_GIGABYTES = {"simulated": 4, "csi300": 2}


def measure_command(market: str, *arguments: object) -> float:
    """Run one command, print its row, and return its peak resident set in gigabytes."""
    command = [sys.executable, "-m", "goant.cli", *map(str, arguments), "--json"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        error_output = process.stderr.read().decode()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(error_output)
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
    print_row(market, f"`{arguments[0]}`", f"{peak:.2f}", f"{usage.ru_utime + usage.ru_stime:.0f}")
    return peak


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(MAX_GIGABYTES))
    parser.add_argument("--size", default="5000x2500", help="Simulated symbols x days.")
    parser.add_argument("--budget", type=int, default=500)
    options = parser.parse_args()

    print_header("market", "command", "peak GB", "CPU seconds")
    exceeds_limit = False
    with TemporaryDirectory() as temp_directory:
        os.environ.update(GOANT_CACHE=temp_directory, GOANT_LEDGER=f"{temp_directory}/ledger")
        for case in options.cases:
            run = Path(temp_directory, case)
            mine_options = ("--out", run, "--budget", options.budget, "--threads", 2)
            if case == "simulated":
                name, path = f"{options.size}, simulated", Path(temp_directory, "market.parquet")
                # In a subprocess, since a child inherits its parent's peak resident set.
                with ProcessPoolExecutor(1) as executor:
                    executor.submit(write_market, options.size, path, 0).result()
                exceeds_limit |= (
                    measure_command(name, "mine", path, *mine_options) > MAX_GIGABYTES[case]
                )
                measure_command(name, "holdout", run, "--threads", 2)
                measure_command(name, "backtest", run)
            elif test_data_directory := os.environ.get("GOANT_TEST_DATA"):
                path = Path(test_data_directory, "data", "cn_daily.parquet")
                split_options = ("--universe", "in_csi300", "--holdout-from", "2022-01-01")
                exceeds_limit |= (
                    measure_command("CSI 300", "mine", path, *split_options, *mine_options)
                    > MAX_GIGABYTES[case]
                )
    return int(exceeds_limit)


if __name__ == "__main__":
    sys.exit(main())
