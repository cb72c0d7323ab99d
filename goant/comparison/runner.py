"""Executes a comparison.

1. Each arm and seed is an ordinary run, in a directory that is named after its settings.
2. Missing and unfinished runs are executed. Those whose cell count depends on another run go last.
3. Each run is measured from its journal and, unless the comparison is sealed, on the holdout.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from goant.comparison.arms import Arm, get_run_name, parse_arm
from goant.comparison.directory import (
    bind_directory,
    bind_intraday_data,
    read_inherited_settings,
    require_comparison_directory,
)
from goant.comparison.files import check_result_paths, write_results
from goant.comparison.jobs import Job, SharedContext
from goant.comparison.measures import MEASURES
from goant.comparison.result import Comparison
from goant.errors import SettingsError
from goant.evaluation.calibration import compute_holdout_floor
from goant.market.loading import DataSource
from goant.runs.holdout import load_holdout_evaluator
from goant.runs.jobs.backends import Backend
from goant.runs.jobs.executor import execute_jobs
from goant.runs.library import LibrarySource, list_library_paths
from goant.runs.preparation import prepare_search
from goant.runs.summary import summarize_run
from goant.search.context import EvaluationContext, get_window
from goant.search.directory import RunDirectory
from goant.search.ledger import update_ledger

type _OnProgress = Callable[[int, int], None]
_PER_ARM_SETTINGS = {
    "method": "name the arms with --methods",
    "seed": "use --seeds",
    "options": "put them in an arm, as in gp:selection=rank",
}


@dataclass(frozen=True)
class ComparisonRunner:
    """A validated comparison in the directory `path`. `arms` is keyed by each arm's text."""

    path: Path
    tables: Mapping[str, Sequence[str]]
    arms: Mapping[str, Arm]
    context: EvaluationContext

    def run_comparison(
        self,
        seeds: Sequence[int],
        *,
        sealed: bool,
        rescore: bool,
        backend: Backend,
        on_progress: _OnProgress | None,
    ) -> Comparison:
        """Execute the pending runs and write the results. See `goant.api.compare`."""
        context, holdout_until = self.context, None
        calibration = context.get_data_record().calibration
        if not sealed:
            evaluator = load_holdout_evaluator(context, self.path.resolve().parent)
            # The workers then find the floor in the cache.
            compute_holdout_floor(evaluator, calibration, threads=context.threads)
            holdout_until = get_window(evaluator.panel).last
        data_paths = bind_directory(self.path, context)
        intraday = bind_intraday_data(self.path, context)
        settings = context.settings.model_copy(update={"intraday": intraday})
        template = Job(self.path, data_paths, settings, holdout_until, rescore, context)
        self._execute_jobs(backend, template, seeds, on_progress or (lambda done, total: None))
        comparison = self._collect_results(template, seeds)
        write_results(comparison)
        return comparison

    def _execute_jobs(
        self, backend: Backend, template: Job, seeds: Sequence[int], on_progress: _OnProgress
    ) -> None:
        independent_arms = [arm.sizing_arm or arm for arm in self.arms.values()]
        dependent_arms = [arm for arm in self.arms.values() if arm.sizing_arm]
        completed_count, total_count = 0, len(seeds) * (len(independent_arms) + len(dependent_arms))

        def report_job(*_: object) -> None:
            nonlocal completed_count
            completed_count += 1
            on_progress(completed_count, total_count)

        for arms in (independent_arms, dependent_arms):
            jobs = [_create_job(template, arm, seed) for seed in seeds for arm in arms]
            pending_jobs = list({job.path: job for job in jobs if not job.is_complete}.values())
            total_count -= len(jobs) - len(pending_jobs)
            on_progress(completed_count, total_count)
            execute_jobs(pending_jobs, self.context, backend, report_job)

    def _collect_results(self, template: Job, seeds: Sequence[int]) -> Comparison:
        runs, curves = [], []
        for text, arm in self.arms.items():
            for seed in seeds:
                job = _create_job(template, arm, seed)
                directory = RunDirectory(job.path)
                measures = pd.Series(job.read_measures(), dtype=float)
                runs.append({"arm": text, "seed": seed, "run": job.path.name, **measures})
                curves += [(text, seed, *point) for point in directory.require_fact(MEASURES).curve]
        # Unlike the context's, a run's warnings say if its split overlaps an earlier holdout.
        warnings = tuple(summarize_run(directory, include_trials=False)["data"]["warnings"])
        return Comparison(
            path=self.path,
            tables=self.tables,
            runs=pd.DataFrame(runs),
            curves=pd.DataFrame(curves, columns=["arm", "seed", "spent", "yield"]),
            data=self.context.get_data_record().model_copy(update={"warnings": warnings}),
            usage=update_ledger(directory),
        )


def prepare_comparison(
    data: DataSource,
    path: Path,
    tables: Mapping[str, Sequence[str]],
    settings: dict[str, Any],
    *,
    library: LibrarySource | None,
    dialect: str,
    threads: int | None,
) -> ComparisonRunner:
    """Validate the directory, data, settings and arms. Nothing is written."""
    for name in settings.keys() & _PER_ARM_SETTINGS.keys():
        raise SettingsError(f"A comparison has no shared '{name}': {_PER_ARM_SETTINGS[name]}.")
    require_comparison_directory(path)
    settings = read_inherited_settings(path) | settings
    library_paths = list_library_paths(library)
    context = prepare_search(
        data,
        settings,
        library=library_paths,
        dialect=dialect,
        threads=threads,
        runs_directory=path.resolve().parent,
        context_type=SharedContext,
    )
    check_result_paths(path, tables, [context.inputs, library_paths])
    resolved_names = {"library_formulas", "library_values", "intraday"}
    shared = settings | context.settings.model_dump(include=resolved_names)
    arms = {text: parse_arm(text, shared) for texts in tables.values() for text in texts}
    return ComparisonRunner(path, tables, arms, context)


def _create_job(template: Job, arm: Arm, seed: int) -> Job:
    cell_count = None
    if arm.sizing_arm:
        sizing_run = RunDirectory(_create_job(template, arm.sizing_arm, seed).path)
        cell_count = max(1, sizing_run.snapshot.cells)
    settings = arm.build_settings(seed, cell_count)
    settings = settings.model_copy(update={"intraday": template.settings.intraday})
    return replace(template, path=template.path / get_run_name(settings), settings=settings)
