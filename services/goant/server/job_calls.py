"""Validates the request of each operation, and binds its arguments to the function that does it.

A synchronous route and a background job execute the same call.
"""

from functools import partial
from pathlib import Path
from typing import Any

from goant.api import choices, libraries, serving
from goant.api.serving import REFERENCE_FORMULA_COUNT, InputOverrides, RunDirectory
from goant.api.settings import (
    MODEL_FREE_ALLOCATORS,
    AdoptionSettings,
    ApplySettings,
    BacktestSettings,
    CombinationName,
    MonitorSettings,
    RuleSettings,
)
from goant.api.walking_forward import is_walk_forward
from goant.errors import DataError
from goant.server import job_requests, jobs, library_jobs, search_jobs
from goant.server.control import ControlPlane
from goant.server.errors import RequestError, attribute_errors_to_field
from goant.server.requests import (
    ApplyRequest,
    BacktestRequest,
    InputsRequest,
    LuckRequest,
    require_closed_options,
)

type Call = partial[Any]


def bind_audit(control: ControlPlane, request: job_requests.AuditRequest) -> Call:
    return partial(
        jobs.audit_data,
        control.data.resolve_names(request.data),
        runs_directory=control.runs.root,
        **request.resolve_settings(control.data),
        **request.model_dump(include={"write", "holdout"}),
    )


def bind_evaluation(control: ControlPlane, request: job_requests.FormulaLinesRequest) -> Call:
    options: dict[str, Any] = {"values": request.values}
    options |= _resolve_formula_file(control, request.file)
    return control.bind_evaluation(partial(jobs.evaluate_formula_lines, **options), request)


def bind_refinement(control: ControlPlane, request: job_requests.RefinementRequest) -> Call:
    _require_budget(control, request.budget, "budget")
    options = {"formula": request.formula, "holdout": request.holdout}
    return control.bind_scoring(search_jobs.refine_formula, request, **options)


def bind_comparison(control: ControlPlane, request: job_requests.ComparisonRequest) -> Call:
    for arm in request.methods:
        method, *assignments = arm.split(":")
        # Checked first, since parsing an arm loads its allocator.
        for name, _, value in (assignment.partition("=") for assignment in assignments):
            if name == "queen_model" or (name == "queen" and value not in MODEL_FREE_ALLOCATORS):
                raise RequestError(422, f"{name}={value} cannot be set over REST.", "methods")
            with attribute_errors_to_field("methods"):
                require_closed_options(method, {name}, "methods")
    options = request.model_dump(include={"methods", "presets", "seeds"})
    with (
        attribute_errors_to_field("methods"),
        attribute_errors_to_field("presets", ["preset"]),
        attribute_errors_to_field("seeds", ["seed"]),
    ):
        budget = choices.count_comparison_evaluations(**options, budget=request.budget)
    _require_budget(control, budget, "budget", " for all methods and seeds together")
    if request.extend and not control.jobs.store.get_comparison_path(request.extend).is_dir():
        raise RequestError(422, f"There is no comparison '{request.extend}'.", "extend")
    options |= request.model_dump(include={"extend", "rescore"})
    options |= {"threads": control.configuration.cpus, "ray": control.configuration.ray}
    return control.bind_scoring(
        search_jobs.compare_methods, request, sealed=not request.holdout, **options
    )


def bind_rule_evolution(control: ControlPlane, request: job_requests.RuleRequest) -> Call:
    rule_count = request.population * request.generations
    _require_budget(control, rule_count, "population", " rules in all generations together")
    return partial(
        search_jobs.evolve_rule,
        control.data.resolve_names(request.data),
        symbol=request.symbol,
        holdout=request.holdout,
        runs_directory=control.runs.root,
        **request.dump_settings(RuleSettings) | request.resolve_settings(control.data),
    )


def bind_permutation_test(
    control: ControlPlane, request: LuckRequest, directory: RunDirectory
) -> Call:
    # Each shuffled search fits its own quality floor, however small its budget is.
    repeat_cost = max(directory.settings.budget, REFERENCE_FORMULA_COUNT)
    if request.repeats > (max_repeats := control.configuration.limits.budget // repeat_cost):
        raise RequestError(422, f"This server's limit for this run is {max_repeats:,}.", "repeats")
    return partial(
        jobs.run_permutation_test,
        directory.path,
        repeats=request.repeats,
        threads=control.configuration.cpus,
        ray=control.configuration.ray,
        **control.resolve_run_inputs(directory, request),
    )


def bind_holdout(control: ControlPlane, request: InputsRequest, directory: RunDirectory) -> Call:
    if is_walk_forward(directory):
        raise RequestError(409, "A walk-forward opens its holdout at POST /v1/runs/{id}/holdout.")
    overrides = control.resolve_run_inputs(directory, request)
    ray = control.configuration.ray if serving.is_sharded_run(directory) else None
    return partial(jobs.open_holdout, directory.path, ray=ray, **overrides)


def bind_backtest(control: ControlPlane, request: BacktestRequest, directory: RunDirectory) -> Call:
    return partial(
        jobs.backtest_run,
        directory.path,
        request.tables,
        **_resolve_files(control, request, "benchmark", "benchmark_weights"),
        **control.resolve_run_inputs(directory, request),
        **request.dump_settings(BacktestSettings),
    )


def bind_apply(control: ControlPlane, request: ApplyRequest, directory: RunDirectory) -> Call:
    resolve_fit_inputs(control, directory, InputsRequest(), request.combination)
    holdings: object = request.holdings
    if isinstance(request.holdings, str):
        holdings = control.data.resolve_names(request.holdings, "holdings")[0]
    return partial(
        jobs.apply_run,
        directory.path,
        holdings=holdings,
        **_resolve_files(control, request, "benchmark_weights"),
        **control.resolve_run_inputs(directory, request),
        **request.dump_settings(ApplySettings),
    )


def bind_export(
    control: ControlPlane, request: job_requests.ExportRequest, directory: RunDirectory
) -> Call:
    overrides: InputOverrides = {}
    if request.to == "parquet":
        overrides = control.resolve_run_inputs(directory, request)
    elif request.to != "csv":
        overrides = resolve_fit_inputs(control, directory, request, request.combination)
    return partial(
        jobs.export_run, directory.path, request.to, combination=request.combination, **overrides
    )


def bind_report(
    control: ControlPlane, request: job_requests.ReportRequest, directory: RunDirectory
) -> Call:
    summary = control.get_run_summary(directory)
    return partial(
        jobs.write_run_report,
        directory.path,
        title=request.title or summary.name or summary.id,
        sheets=request.sheets,
        **control.resolve_run_inputs(directory, request) if request.sheets else {},
    )


def bind_run_adoption(
    control: ControlPlane, request: job_requests.RunAdoptionRequest, library_path: Path
) -> Call:
    directory = control.runs.get_directory(request.run, "run")
    control.require_finished_run(directory)
    settings = request.dump_settings(AdoptionSettings)
    settings["name"] = request.name or control.get_run_summary(directory).name
    return partial(
        library_jobs.adopt_run,
        library_path,
        directory.path,
        **control.resolve_run_inputs(directory, request),
        **settings,
    )


def bind_formula_adoption(
    control: ControlPlane, request: job_requests.FormulaAdoptionRequest, library_path: Path
) -> Call:
    options = _resolve_formula_file(control, request.file) | request.dump_settings(AdoptionSettings)
    job = partial(library_jobs.adopt_formulas, library_path, **options)
    return control.bind_evaluation(job, request)


def bind_monitoring(
    control: ControlPlane, request: job_requests.MonitorRequest, library_path: Path
) -> Call:
    control.runs.require_library(library_path.name)
    overrides = request.resolve_overrides(control.data)
    for path in set(map(Path, libraries.list_monitor_inputs(library_path, request, **overrides))):
        if not control.data.contains_path(path):
            raise DataError(
                f"The input {path.name} is not in the server's data directory. Set `data` or "
                "`joins`."
            )
        if control.data.uploads.is_retired(path) and not overrides.keys() & {"data", "joins"}:
            raise DataError(
                f"{path.name} was replaced or deleted after the entries were added. Set `data`, "
                "and `joins` if they have side tables, to the current files."
            )
    return partial(
        library_jobs.monitor_library,
        library_path,
        holdout=request.holdout,
        runs_directory=control.runs.root,
        **overrides,
        **request.dump_settings(MonitorSettings),
    )


def resolve_fit_inputs(
    control: ControlPlane, directory: RunDirectory, request: InputsRequest, name: CombinationName
) -> InputOverrides:
    """Resolve the run's inputs only if the combination `name` must still be fitted on them."""
    if serving.has_combination(directory, name):
        return {}
    return control.resolve_run_inputs(directory, request)


def _resolve_files(control: ControlPlane, request: InputsRequest, *fields: str) -> dict[str, Any]:
    """Return the paths under the data directory of those `fields` that `request` sets."""
    names = {field: getattr(request, field) for field in fields}
    return {f: control.data.resolve_names(n, f) for f, n in names.items() if n is not None}


def _resolve_formula_file(control: ControlPlane, name: str | None) -> dict[str, Any]:
    if name is None:
        return {}
    if not control.data.has_dataset(name) and name in choices.BUILTIN_LIBRARY_NAMES:
        return {"file": name}
    return {"file": control.data.resolve_names(name, "file")[0]}


def _require_budget(control: ControlPlane, budget: int, field: str, scope: str = "") -> None:
    if budget > (limit := control.configuration.limits.budget):
        raise RequestError(422, f"This server's limit is {limit:,}{scope}; got {budget:,}.", field)
