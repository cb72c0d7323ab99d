"""Wall-clock time of each main command, through the command line, Python and REST.

    python -m benchmarks.commands [--sizes 50x1000 500x1000] [cli] [python] [rest]

The command line first runs every command with an empty kernel cache (cold). Each interface then
runs them on a market of each size, as symbols x days, with kernels cached but no calibration. The
command line starts a new process for each command. `label` is `eval --label`, and `adopt` is
`library add`. Use an idle machine.
"""

import argparse
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

from benchmarks.markdown import print_header, print_row
from tests.server.server import Server

FORMULA = "-ts_corr(high, amount, 10) * rank(ts_std(returns, 20))"
LABEL = "lead(vwap, 11) / lead(vwap, 1) - 1"
COMMANDS = (
    *("check", "eval", "label", "mine", "show", "holdout", "backtest", "export", "apply"),
    *("report", "adopt", "monitor", "walk-forward"),
)
Session = dict[str, Callable[[], object]]


@dataclass(frozen=True)
class Market:
    path: Path
    last_date: str


def write_market(size: str, path: Path, seed: int) -> Market:
    from goant.market.simulator import simulate_market

    symbols, days = map(int, size.split("x"))
    table = simulate_market(symbols=symbols, days=days, seed=seed)
    table.to_parquet(path)
    return Market(path, str(table["date"].max().date()))


def run_goant(*arguments: object) -> None:
    command = [sys.executable, "-m", "goant.cli", *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode and not result.stdout:  # `monitor` signals an alarm by its exit code.
        raise RuntimeError(result.stderr)


def time_session(session: Session) -> list[float]:
    seconds = []
    for command in COMMANDS:
        start_time = perf_counter()
        session[command]()
        seconds.append(perf_counter() - start_time)
    return seconds


def time_cli(market: Market, run: Path) -> list[float]:
    library = f"{run}-library"
    arguments = {
        "check": ["check", market.path],
        "eval": ["eval", market.path, f"--formula={FORMULA}"],
        "label": ["eval", market.path, f"--formula={FORMULA}", "--label", LABEL],
        "mine": ["mine", market.path, "--out", run],
        "export": ["export", run, "--to", "python"],
        "apply": ["apply", run, market.path, "--as-of", market.last_date],
        "adopt": ["library", "add", library, run, "--top", 10],
        "monitor": ["monitor", library, market.path],
        "walk-forward": ["walk-forward", market.path, "--out", f"{run}-steps"],
    }
    return time_session(
        {c: lambda c=c: run_goant(*arguments.get(c, [c, run]), "--json") for c in COMMANDS}
    )


def time_python(market: Market, run: Path) -> list[float]:
    from goant import api

    return time_session(
        {
            "check": lambda: api.check(market.path).summary(),
            "eval": lambda: api.evaluate(market.path, FORMULA).table,
            "label": lambda: api.evaluate(market.path, FORMULA, label=LABEL).table,
            "mine": lambda: api.mine(market.path, run),
            "show": lambda: api.open_run(run).summary(),
            "holdout": lambda: api.open_run(run).holdout(),
            "backtest": lambda: api.backtest(run).summary(),
            "export": lambda: api.export(run, "python"),
            "apply": lambda: api.apply(run, market.path, as_of=market.last_date),
            "report": lambda: api.report(run, run / "report.html"),
            "adopt": lambda: api.Library(f"{run}-library").add_run(run, top=10),
            "monitor": lambda: api.monitor(f"{run}-library", market.path).summary(),
            "walk-forward": lambda: api.walk_forward(market.path, f"{run}-steps"),
        }
    )


@contextmanager
def open_interface(
    name: str, data: Path, runs: Path
) -> Iterator[Callable[[Market, Path], list[float]]]:
    if name == "cli":
        yield time_cli
    elif name == "python":
        with ProcessPoolExecutor(1, get_context("spawn")) as interpreter:
            yield lambda *arguments: interpreter.submit(time_python, *arguments).result()
    else:
        with Server(data, runs, "--dashboard-port", 0) as server:
            yield lambda market, _: time_rest(server, market)


def time_rest(server: Server, market: Market) -> list[float]:
    data, run_ids = {"data": market.path.name}, []

    def bind_request(route: str, body: dict[str, object] | None = None) -> Callable[[], object]:
        method = "GET" if body is None else "POST"
        return lambda: server.http.request(
            method, route.format(*run_ids), json=body
        ).raise_for_status()

    def mine_and_wait() -> None:
        run_ids.append(server.submit_run(**data))
        assert server.wait_for_end(run_ids[0])["status"] == "finished"

    def adopt_run() -> None:
        bind_request("/v1/libraries/{}/runs", {"run": run_ids[0], "top": 10})()

    def walk_forward_and_wait() -> None:
        run_id = bind_request("/v1/walk-forwards", data)().json()["id"]
        assert server.wait_for_end(run_id)["status"] == "finished"

    return time_session(
        {
            "check": bind_request("/v1/audits", data),
            "eval": bind_request("/v1/evaluations", data | {"formulas": [FORMULA]}),
            "label": bind_request(
                "/v1/evaluations", data | {"formulas": [FORMULA], "label": LABEL}
            ),
            "mine": mine_and_wait,
            "show": bind_request("/v1/runs/{}"),
            "holdout": bind_request("/v1/runs/{}/holdout", {}),
            "backtest": bind_request("/v1/runs/{}/backtest", {}),
            "export": bind_request("/v1/runs/{}/export?to=python"),
            "apply": bind_request("/v1/runs/{}/apply", data | {"as_of": market.last_date}),
            "report": bind_request("/v1/runs/{}/report"),
            "adopt": adopt_run,
            "monitor": bind_request("/v1/libraries/{}/monitor", data),
            "walk-forward": walk_forward_and_wait,
        }
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("interfaces", nargs="*", default=["cli", "python", "rest"])
    parser.add_argument("--sizes", nargs="+", default=["50x1000", "500x1000"])
    options = parser.parse_args()
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed package has its bytecode.
    sizes = [options.sizes[0], *options.sizes]
    titles = [f"{sizes[0]}, cold", *sizes[1:]]

    print_header("seconds", "market", *(f"`{command}`" for command in COMMANDS))
    with TemporaryDirectory() as temp_directory:
        data = Path(temp_directory, "data")
        data.mkdir()
        markets = [write_market(size, data / f"{n}.parquet", n) for n, size in enumerate(sizes)]
        if "cli" in options.interfaces:
            os.environ["NUMBA_CACHE_DIR"] = f"{temp_directory}/kernels"
        for name in options.interfaces:
            home = Path(temp_directory, name)
            (home / "runs").mkdir(parents=True)
            os.environ.update(GOANT_CACHE=str(home), GOANT_LEDGER=str(home / "ledger.sqlite"))
            with open_interface(name, data, home / "runs") as time_commands:
                for title, market in zip(titles, markets, strict=True):
                    if "cold" in title and name != "cli":
                        continue
                    seconds = time_commands(market, home / "runs" / market.path.stem)
                    print_row(name, title, *(f"{second:.2f}" for second in seconds))


if __name__ == "__main__":
    main()
