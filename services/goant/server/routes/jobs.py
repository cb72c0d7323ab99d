"""Background jobs: start one of each kind, follow it, and fetch its result and files."""

from typing import Annotated, Any

from fastapi import APIRouter, Depends, Path, Response
from fastapi.responses import FileResponse

from goant.api.serving import Status
from goant.errors import RunError
from goant.server.background.store import Job, JobSummary
from goant.server.errors import RequestError
from goant.server.job_kinds import JOB_KINDS, JobKind, prepare_job, submit_job
from goant.server.responses import Page
from goant.server.routes.parameters import (
    AnyLibrary,
    AnyRun,
    Control,
    ExpectedOpenings,
    IdempotencyKey,
    Limit,
    Offset,
)

router = APIRouter(prefix="/v1", tags=["jobs"])


def _get_job(control: Control, job_id: Annotated[str, Path(description="The job's id.")]) -> Job:
    return control.jobs.get_job(job_id)


AnyJob = Annotated[Job, Depends(_get_job)]


def _get_run_target(directory: AnyRun, openings: ExpectedOpenings = None) -> dict[str, Any]:
    return {"run": directory.path.name, "expected_openings": openings}


def _get_library_target(path: AnyLibrary) -> dict[str, Any]:
    return {"library": path.name}


_PREFIX_AND_TARGET = {
    None: ("", lambda: {}),
    "run": ("/runs/{id}", _get_run_target),
    "library": ("/libraries/{name}", _get_library_target),
}


def _add_submission_route(kind_name: str, kind: JobKind) -> None:
    prefix, get_target = _PREFIX_AND_TARGET[kind.target]

    def start_job(
        control: Control,
        request: kind.request_type,  # type: ignore[name-defined]
        target: Annotated[dict[str, Any], Depends(get_target)],
        idempotency_key: IdempotencyKey = None,
    ) -> Job:
        return submit_job(control, kind_name, request, idempotency_key, **target)

    name = f"start_{kind_name.replace('-', '_')}_job"
    path = f"{prefix}/jobs/{kind_name}"
    router.post(path, status_code=202, name=name, description=kind.summary)(start_job)


for _kind_name, _kind in JOB_KINDS.items():
    _add_submission_route(_kind_name, _kind)


@router.get("/jobs", response_model=Page[JobSummary])
def list_jobs(
    control: Control,
    kind: str | None = None,
    run: str | None = None,
    library: str | None = None,
    offset: Offset = 0,
    limit: Limit = 50,
) -> Any:
    """List the jobs, newest first. `kind`, `run` and `library` filter them."""
    jobs = [
        job
        for job in control.jobs.list_jobs()
        if kind in (None, job.kind) and run in (None, job.run) and library in (None, job.library)
    ]
    items = [
        control.jobs.get_job(job.id) if job.status is Status.RUNNING else job
        for job in jobs[offset : offset + limit]
    ]
    return {"items": items, "total": len(jobs), "offset": offset, "limit": limit}


@router.get("/jobs/{job_id}")
def get_job(job: AnyJob) -> Job:
    """Return the job's request, status and progress."""
    return job


@router.get("/jobs/{job_id}/result", response_model=dict[str, Any])
def get_job_result(control: Control, job: AnyJob) -> Response:
    """Return the result of a finished job. Fields beyond the command's `--json` may change."""
    if job.status is not Status.FINISHED:
        raise RunError(f"The job is {job.status}, so it has no result.")
    path = control.jobs.store.get_output(job.id).result_path
    return FileResponse(path, media_type="application/json")


@router.get("/jobs/{job_id}/files/{file_name}", response_class=FileResponse)
def download_job_file(control: Control, job: AnyJob, file_name: str) -> Response:
    """Download one of the job's `files`."""
    if file_name not in job.files:
        raise RequestError(404, f"The job has no file '{file_name}'.", "file_name")
    path = control.jobs.store.get_output(job.id).files_directory / file_name
    media_type = "application/octet-stream"
    if path.suffix == ".html":
        return Response(control.redact_paths(path.read_text("utf-8")), media_type=media_type)
    return FileResponse(path, media_type=media_type, filename=file_name)


@router.post("/jobs/{job_id}/cancel", status_code=202)
def cancel_job(control: Control, job: AnyJob) -> Job:
    """Stop the job, unless it has ended."""
    control.jobs.cancel_job(job.id)
    return job


@router.post("/jobs/{job_id}/resume", status_code=202)
def resume_job(control: Control, job: AnyJob, openings: ExpectedOpenings = None) -> Job:
    """Queue a cancelled, interrupted or failed job again. A comparison keeps its finished runs."""
    call = prepare_job(control, job)
    with control.jobs.lock:
        if job.run and job.opens_holdout:
            control.require_opening_count(control.runs.get_directory(job.run), openings)
        return control.jobs.start_job(job, call)


@router.delete("/jobs/{job_id}", status_code=204)
def delete_job(control: Control, job: AnyJob) -> None:
    """Delete a job that has ended, with its result and files."""
    control.jobs.delete_job(job)
