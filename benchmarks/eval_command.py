"""`goant eval` against a falsealpha script, as whole processes. See `benchmarks.evaluation`."""

import json
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from collections.abc import Callable

    from goant.formula.tree import Formula
    from goant.market.panel import Panel

SYMBOL_COUNT, DAY_COUNT = 300, 1500
FORMULA_COUNT = 500  # the default budget of a search

_PEER_SCRIPT = """
import sys
import falsealpha
import numpy as np

grids = dict(np.load(sys.argv[1]))
members = grids.pop("members")
data = falsealpha.Data(grids, members)
for text in open(sys.argv[2]).read().splitlines():
    falsealpha.backtest(falsealpha.evaluate(text, data), "returns", data)
"""


def time_commands(
    sample_formulas: Callable[[Panel, int], list[Formula]],
) -> dict[str, tuple[float, float]]:
    """Return GoAnt's and the peer's CPU seconds per formula, with and without start-up.

    GoAnt reads, audits and scores a Parquet file with its default settings, which include the
    subtree cache. The peer loads ready grids of the same development window. Start-up is the time
    for one formula.
    """
    import numpy as np

    from goant.market.loading import load_market
    from goant.market.settings import DataSettings
    from goant.market.simulator import simulate_market

    with TemporaryDirectory() as name:
        directory = Path(name)
        table_path, grids_path = directory / "market.parquet", directory / "grids.npz"
        simulate_market(symbols=SYMBOL_COUNT, days=DAY_COUNT).to_parquet(table_path)
        panel = load_market(table_path, DataSettings()).development()
        grids = {name: grid.astype(float) for name, grid in panel.fields.items()}
        np.savez(grids_path, allow_pickle=False, members=panel.members, **grids)
        texts = [formula.text for formula in sample_formulas(panel, FORMULA_COUNT)]

        def time_pair(count: int, *, with_peer: bool = True) -> tuple[float, float]:
            path = directory / "formulas.txt"
            path.write_text("\n".join(texts[:count]))
            command = "-m", "goant.cli", "eval", table_path, "--file", path, "--threads", "1"
            seconds, output = _run_python(directory, *command, "--json")
            if (scored_count := len(json.loads(output))) != count:
                raise RuntimeError(f"goant eval scored {scored_count} of {count} formulas.")
            peer_command = "-c", _PEER_SCRIPT, grids_path, path
            return seconds, _run_python(directory, *peer_command)[0] if with_peer else 0.0

        time_pair(FORMULA_COUNT, with_peer=False)  # This compiles the kernels.
        start_up, total = np.array(time_pair(1)), np.array(time_pair(FORMULA_COUNT))
    title = "{:,} x {:,}, goant eval".format(*panel.shape)
    return {
        f"{title}, {FORMULA_COUNT} formulas": tuple(total / FORMULA_COUNT),
        f"{title}, without start-up": tuple((total - start_up) / (FORMULA_COUNT - 1)),
    }


def _run_python(directory: Path, *arguments: str | Path) -> tuple[float, bytes]:
    """Return the CPU seconds and the standard output of a Python process."""
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
    environment |= {"GOANT_CACHE": str(directory), "GOANT_LEDGER": str(directory / "ledger.sqlite")}
    environment |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    start = sum(os.times()[2:4])  # the user and system time of child processes
    process = subprocess.run([sys.executable, *arguments], env=environment, capture_output=True)
    if process.returncode:
        raise RuntimeError(process.stderr.decode())
    return sum(os.times()[2:4]) - start, process.stdout
