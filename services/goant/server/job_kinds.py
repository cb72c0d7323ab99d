"""The kinds of background job, and their submission."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

from goant.api.serving import RunDirectory
from goant.server import job_calls, job_requests
from goant.server.background.runner import JobCall
from goant.server.background.store import Job
from goant.server.control import ControlPlane
from goant.server.errors import RequestError
from goant.server.requests import (
    ApplyRequest,
    BacktestRequest,
    InputsRequest,
    LuckRequest,
    RequestBody,
)
from goant.server.runs import create_id
from goant.server.submission import hash_text


@dataclass(frozen=True)
class JobKind:
    """A command that runs in the background.

    Attributes:
        summary: Its description in the OpenAPI schema.
        bind: Takes the control plane, the request and any target, and returns the job's function.
        target: What the job operates on, besides the data that its request names.
        is_search: Whether its budget limits it, instead of the job timeout.
    """

    summary: str
    request_type: type[RequestBody]
    bind: Callable[..., job_calls.Call]
    target: Literal["run", "library"] | None = None
    is_search: bool = False


JOB_KINDS = {
    "check": JobKind("Audit data.", job_requests.CheckRequest, job_calls.bind_audit),
    "eval": JobKind(
        "Score the valid formulas, and locate the error in each other line.",
        job_requests.FormulaLinesRequest,
        job_calls.bind_evaluation,
    ),
    "refine": JobKind(
        "Improve one formula.",
        job_requests.RefinementRequest,
        job_calls.bind_refinement,
        is_search=True,
    ),
    "compare": JobKind(
        "Compare search methods.",
        job_requests.ComparisonRequest,
        job_calls.bind_comparison,
        is_search=True,
    ),
    "rules": JobKind(
        "Evolve a buy and sell rule.",
        job_requests.RuleRequest,
        job_calls.bind_rule_evolution,
        is_search=True,
    ),
    "luck": JobKind(
        "Run a permutation test.", LuckRequest, job_calls.bind_permutation_test, "run", True
    ),
    "holdout": JobKind("Open the holdout.", InputsRequest, job_calls.bind_holdout, "run"),
    "backtest": JobKind("Backtest the run.", BacktestRequest, job_calls.bind_backtest, "run"),
    "apply": JobKind("Compute targets and orders.", ApplyRequest, job_calls.bind_apply, "run"),
    "export": JobKind("Export the run.", job_requests.ExportRequest, job_calls.bind_export, "run"),
    "report": JobKind(
        "Write the HTML report.", job_requests.ReportRequest, job_calls.bind_report, "run"
    ),
    "add-run": JobKind(
        "Add a run's model and factors.",
        job_requests.RunAdoptionRequest,
        job_calls.bind_run_adoption,
        "library",
    ),
    "add-formulas": JobKind(
        "Add formulas.",
        job_requests.FormulaAdoptionRequest,
        job_calls.bind_formula_adoption,
        "library",
    ),
    "monitor": JobKind(
        "Test the entries for decay.",
        job_requests.MonitorRequest,
        job_calls.bind_monitoring,
        "library",
    ),
}


def submit_job(
    control: ControlPlane,
    kind_name: str,
    request: RequestBody,
    idempotency_key: str | None,
    *,
    expected_openings: int | None = None,
    **target: str,
) -> Job:
    """Queue a job and return it, or return the job that has `idempotency_key`.

    Args:
        expected_openings: If the job opens a run's holdout, the count that the client knows.
        **target: The id of the `run` or the name of the `library`, if the kind has a target.
    """
    job = Job(
        id=create_id(),
        kind=kind_name,
        run=target.get("run"),
        library=target.get("library"),
        created_at=datetime.now(UTC),
        opens_holdout=_opens_holdout(kind_name, request),
        request=request.model_dump(mode="json", exclude_unset=True),
        key_hash=hash_text(idempotency_key) if idempotency_key else None,
    )
    if earlier_job := _find_submitted_job(control, job):
        return earlier_job
    call = prepare_job(control, job)
    with control.jobs.lock:
        if earlier_job := _find_submitted_job(control, job):
            return earlier_job
        if job.run and job.opens_holdout:
            control.require_opening_count(control.runs.get_directory(job.run), expected_openings)
        return control.jobs.start_job(job, call)


def prepare_job(control: ControlPlane, job: Job) -> JobCall:
    """Validate a job's stored request against the server's current files and runs."""
    kind = JOB_KINDS[job.kind]
    targets: list[RunDirectory | Path] = []
    if job.run is not None:
        targets.append(directory := control.runs.get_directory(job.run))
        if job.kind != "report":
            control.require_finished_run(directory)
    if job.library is not None:
        targets.append(control.runs.get_library_path(job.library))
    function = kind.bind(control, kind.request_type.model_validate(job.request), *targets)
    return JobCall(function, control.search_pool if kind.is_search else control.job_pool)


def _opens_holdout(kind_name: str, request: Any) -> bool:
    if kind_name == "backtest":
        return request.window != "development"
    return kind_name == "holdout" or getattr(request, "holdout", False)


def _find_submitted_job(control: ControlPlane, job: Job) -> Job | None:
    identity = {"kind", "run", "library", "request"}
    for other in control.jobs.list_jobs() if job.key_hash else ():
        if other.key_hash == job.key_hash:
            if other.model_dump(include=identity) != job.model_dump(include=identity):
                message = f"The key was used for job {other.id}, with a different request."
                raise RequestError(409, message, "Idempotency-Key")
            return other
    return None
