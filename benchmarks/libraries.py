"""Alpha101 and Alpha158 against qweave and KunQuant, on one thread.

    python -m benchmarks.libraries [--shape 2000 500] [alpha101] [alpha158]

Each engine computes the formulas common to all three, into newly allocated memory. Input conversion
and KunQuant's C++ compilation (which takes minutes and needs g++) are not timed. GoAnt starts each
run with an empty cache. Exits 1 if the speedup is below TARGET_SPEEDUP.
"""

import argparse
import contextlib
import io
import os
import sys
from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from benchmarks.markdown import print_header, print_row
from benchmarks.operator_panel import build_random_panel, measure_best_seconds
from goant.engine.interpreter import Engine
from goant.formula.library import load_builtin_library
from goant.market.panel import Panel

TARGET_SPEEDUP = 3
INPUTS = ("open", "high", "low", "close", "volume", "amount", "vwap")
Job = Callable[[], Collection[Any]]


def build_kunquant_graph(library: str) -> tuple[Any, list[str]]:
    from KunQuant.Op import Builder, Input, Output
    from KunQuant.predefined import Alpha101, Alpha158
    from KunQuant.Stage import Function

    builder = Builder()
    with builder:
        inputs = {name: Input(name) for name in INPUTS}
        if library == "alpha101":
            data = Alpha101.AllData(**inputs)
            outputs = {alpha.__name__: alpha(data) for alpha in Alpha101.all_alpha}
        else:
            prices = [(name, inputs[name]) for name in ("open", "high", "low", "vwap")]
            config = {"kbar": {}, "price": {"windows": [0], "feature": prices}, "rolling": {}}
            values, names = Alpha158.AllData(**inputs).build(config)
            outputs = dict(zip(names, values, strict=True))
        for name, value in outputs.items():
            Output(value, name)
    return Function(builder.ops), list(outputs)


def create_kunquant_job(graph: Any, panel: Panel) -> Job:
    """Use KunQuant's fastest configuration: float32, the widest SIMD vectors, blocked layout."""
    from KunQuant.Driver import KunCompilerConfig
    from KunQuant.jit import cfake
    from KunQuant.runner import KunRunner
    from llvmlite.binding import get_host_cpu_features

    lane_count = 16 if get_host_cpu_features().get("avx512f") else 8
    config = KunCompilerConfig(blocking_len=lane_count)
    compiled = cfake.compileit([("alphas", graph, config)], "alphas", cfake.CppCompilerConfig())
    row_count, column_count = panel.shape

    def convert_to_blocked(name: str) -> np.ndarray:
        padded = np.pad(panel.fields[name], ((0, 0), (0, -column_count % lane_count)), "wrap")
        return np.ascontiguousarray(padded.reshape(row_count, -1, lane_count).transpose(1, 0, 2))

    inputs, executor = (
        {name: convert_to_blocked(name) for name in INPUTS},
        KunRunner.createSingleThreadExecutor(),
    )
    return lambda: KunRunner.runGraph(executor, compiled.getModule("alphas"), inputs, 0, row_count)


def create_qweave_job(library: str, names: list[str], panel: Panel) -> Job:
    import polars as pl
    import qweave

    row_count, column_count = panel.shape
    keys = {
        "symbol": np.repeat(np.arange(column_count), row_count),
        "time": np.tile(np.arange(row_count), column_count),
    }
    fields = {name: panel.fields[name].T.astype(np.float64).reshape(-1) for name in INPUTS}
    frame = pl.DataFrame(keys | fields)
    with contextlib.redirect_stdout(io.StringIO()):
        if library == "alpha101":
            alphas = qweave.worldquant_alpha101({}, [f"alpha{int(name[5:])}" for name in names])
        else:
            alphas = qweave.qlib_alpha158({}, names)
    return lambda: qweave.compute_alphas(frame, "symbol", "time", alphas).drop(*keys).get_columns()


def create_goant_job(library: str, names: list[str], panel: Panel) -> Job:
    builtin_library = load_builtin_library(library)
    assert builtin_library is not None
    formulas, _ = builtin_library.bind_available(panel.fields, panel.groups)
    return lambda: list(map(Engine(panel).values, (formulas[name] for name in names)))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("libraries", nargs="*", default=["alpha101", "alpha158"])
    parser.add_argument("--shape", type=int, nargs=2, default=(2000, 500))
    options = parser.parse_args()
    os.environ["POLARS_MAX_THREADS"] = os.environ["RAYON_NUM_THREADS"] = "1"
    panel = build_random_panel(*options.shape)
    ratios = []
    print_header("CPU seconds", "KunQuant", "qweave", "GoAnt", "faster peer over GoAnt")
    for library in options.libraries:
        graph, names = build_kunquant_graph(library)
        jobs = {
            "KunQuant": create_kunquant_job(graph, panel),
            "qweave": create_qweave_job(library, names, panel),
            "GoAnt": create_goant_job(library, names, panel),
        }
        assert all(len(job()) == len(names) for job in jobs.values())
        seconds = {name: measure_best_seconds(job) for name, job in jobs.items()}
        ratios.append(min(seconds["KunQuant"], seconds["qweave"]) / seconds["GoAnt"])
        times = (f"{time:.2f}" for time in seconds.values())
        print_row(f"{library}, {len(names)} formulas", *times, f"{ratios[-1]:.1f}x")
    return int(min(ratios) < TARGET_SPEEDUP)


if __name__ == "__main__":
    sys.exit(main())
