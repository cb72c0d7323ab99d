"""Each operator against the fastest of bottleneck, polars and falsealpha, on one thread.

    python -m benchmarks.operators [--without-avx512] [--shape 2000 500] [OPERATOR ...]

Each peer receives its preferred layout and precision; conversion is not timed. GoAnt's subtree
cache is disabled. Window operators are timed for windows of 5, 60 and 250. Exits with status 1 if
a peer is faster in any case.
"""

import argparse
import os
import sys
from collections.abc import Callable
from statistics import median

from benchmarks.markdown import print_header, print_row

WINDOWS = (5, 60, 250)
Job = Callable[[], object]


def disable_avx512() -> None:
    """Must run before NumPy and Numba are imported."""
    from llvmlite.binding import get_host_cpu_features

    features = get_host_cpu_features()
    for name in features:
        features[name] &= not name.startswith(("avx512", "avx10", "evex512"))
    os.environ["NUMBA_CPU_FEATURES"] = features.flatten()
    os.environ["NPY_DISABLE_CPU_FEATURES"] = "X86_V4 AVX512_ICL AVX512_SPR"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("operators", nargs="*")
    parser.add_argument("--without-avx512", action="store_true")
    parser.add_argument("--shape", type=int, nargs=2, default=(2000, 500))
    options = parser.parse_args()
    os.environ["POLARS_MAX_THREADS"] = "1"
    if options.without_avx512:
        disable_avx512()

    from benchmarks.operator_panel import build_random_panel, measure_best_seconds
    from benchmarks.operator_peers import Peers, build_example
    from goant.engine.interpreter import Engine
    from goant.formula.operators import DAILY_OPERATORS
    from goant.formula.tree import Formula

    panel = build_random_panel(*options.shape)
    engine, peers = Engine(panel, cache_bytes=0), Peers(panel)

    def measure_ns_per_cell(job: Job) -> float:
        return measure_best_seconds(job) * 1e9 / panel.members.size

    def time_formula(formula: Formula) -> tuple[float, dict[str, float]]:
        times = {peer: measure_ns_per_cell(job) for peer, job in peers.build_jobs(formula).items()}
        return measure_ns_per_cell(lambda: engine.values(formula)), times

    print_header("operator", "ns per cell", "fastest peer", "speedup")
    ratios = {}
    for name in options.operators or DAILY_OPERATORS:
        formulas = [
            build_example(name, w) for w in (WINDOWS if DAILY_OPERATORS[name].windowed else (0,))
        ]
        results = {formula.text: time_formula(formula) for formula in formulas}
        speedups = {
            text: min(times.values()) / goant_ns
            for text, (goant_ns, times) in results.items()
            if times
        }
        fastest = {min(times, key=times.get): None for _, times in results.values() if times}
        print_row(
            f"`{name}`",
            ", ".join(f"{goant_ns:.2f}" for goant_ns, _ in results.values()),
            ", ".join(fastest) or "none",
            ", ".join(f"{ratio:.1f}x" for ratio in speedups.values()),
        )
        ratios |= speedups
    slower_cases = [f"{text} ({ratio:.2f}x)" for text, ratio in ratios.items() if ratio < 1]
    if ratios:
        print(f"\nMedian of {len(ratios)} ratios: {median(ratios.values()):.1f}x.")
        print(f"Slower than a peer: {', '.join(slower_cases) or 'none'}.")
    return int(bool(slower_cases))


if __name__ == "__main__":
    sys.exit(main())
