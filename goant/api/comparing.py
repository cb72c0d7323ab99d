"""Comparison of search methods on one data set, with one split, evaluator and budget."""

from collections.abc import Callable, Iterable
from os import PathLike
from pathlib import Path
from typing import Any

from goant.api.runtimes import open_backend
from goant.api.settings import DEFAULT_DIALECT, DEFAULT_SEEDS
from goant.comparison.arms import build_tables, parse_seeds
from goant.comparison.files import TABLES_NAME as TABLES_NAME
from goant.comparison.result import Comparison as Comparison
from goant.comparison.runner import prepare_comparison
from goant.market.loading import DataSource
from goant.runs.library import LibrarySource


def compare(
    data: DataSource,
    out: str | PathLike[str],
    *,
    methods: str | Iterable[str] = (),
    presets: str | Iterable[str] = (),
    seeds: str | Iterable[int] = DEFAULT_SEEDS,
    sealed: bool = False,
    rescore: bool = False,
    library: LibrarySource | None = None,
    dialect: str = DEFAULT_DIALECT,
    threads: int | None = None,
    ray: str | None = None,
    on_progress: Callable[[int, int], None] | None = None,
    **settings: Any,
) -> Comparison:
    """Run each arm with each seed, and write the tables and plots.

    Args:
        data: Paths or a DataFrame.
        out: An empty directory, or an earlier comparison, whose runs are reused.
        methods: Arms, such as `gp` or `goant:drafts=1`.
        presets: Names of predefined tables of arms.
        seeds: Integers, or text such as `101-105,200`.
        sealed: Leave the holdout sealed. Otherwise each run opens it, which the ledger counts.
        rescore: Combine and measure finished runs again.
        library: As for `mine`.
        dialect: The language of `library`.
        threads: The number of concurrent runs, by default one per core.
        ray: `local`, or the address of a Ray cluster, over which the runs are spread.
        on_progress: Receives the counts of completed and of all pending runs.
        **settings: As for `mine`, except `method`, `seed` and `options`.

    Raises:
        SettingsError: If an arm, a seed or a setting is invalid.
        RunError: If `out` holds other files, or a comparison of other data.
    """
    tables, parsed_seeds = build_tables(methods, presets), parse_seeds(seeds)
    runner = prepare_comparison(
        data, Path(out), tables, settings, library=library, dialect=dialect, threads=threads
    )
    with open_backend(ray, Path(out).name) as backend:
        return runner.run_comparison(
            parsed_seeds, sealed=sealed, rescore=rescore, backend=backend, on_progress=on_progress
        )
