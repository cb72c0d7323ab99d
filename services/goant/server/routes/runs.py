"""The run lifecycle: start, monitor, cancel, resume and delete."""

import asyncio
from collections.abc import AsyncIterable
from typing import Any

from fastapi import APIRouter, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.sse import EventSourceResponse, ServerSentEvent

from goant.api.serving import Status
from goant.errors import RunError
from goant.server import job_calls
from goant.server.requests import InputsRequest, LuckRequest, RunRequest
from goant.server.responses import AcceptedRun, LuckResult, Page, RunDetail, RunSummary
from goant.server.routes.parameters import (
    AnyRun,
    CheckData,
    Control,
    FinishedRun,
    IdempotencyKey,
    Limit,
    Offset,
)
from goant.server.scheduler import ACTIVE_STATUSES
from goant.server.submission import submit_run

router = APIRouter(prefix="/v1/runs", tags=["runs"])
_POLL_INTERVAL_SECONDS = 0.25


@router.post("", status_code=202)
def start_run(
    request: RunRequest,
    control: Control,
    response: Response,
    idempotency_key: IdempotencyKey = None,
    check: CheckData = False,
) -> AcceptedRun:
    """Queue a search.

    With `check`, `holdout_from`, `from_run` or a `library` source, the data is validated first.
    Otherwise an error in the data becomes the run's `error`.
    """
    run_id = submit_run(control, request, idempotency_key or None, check=check)
    response.headers["Location"] = f"{router.prefix}/{run_id}"
    return AcceptedRun(id=run_id)


@router.get("")
def list_runs(
    control: Control, status: Status | None = None, offset: Offset = 0, limit: Limit = 50
) -> Page[RunSummary]:
    """List the runs, newest first."""
    runs = [run for run in control.list_run_summaries() if status in (None, run.status)]
    return Page(items=runs[offset : offset + limit], total=len(runs), offset=offset, limit=limit)


@router.get("/{id}", response_model=RunDetail)
def get_run(control: Control, directory: AnyRun, factors: bool = True) -> Any:
    """Return the output of `goant show --json`, without the trials.

    `factors=false` leaves that list empty, since a long run has thousands.
    """
    return control.get_run_detail(directory) | ({} if factors else {"factors": []})


@router.get("/{id}/request")
def get_run_request(control: Control, directory: AnyRun) -> dict[str, Any]:
    """Return a body that starts the run again: the one that created it, or else its settings."""
    if (body := control.runs.read_request(directory)) is not None:
        return body
    detail = control.get_run_detail(directory)
    settings = detail["settings"] | detail.get("walk_forward", {})
    return {"name": detail["name"], "data": detail["datasets"]} | {
        name: value for name, value in settings.items() if name not in ("queen_model", "options")
    }


@router.get("/{id}/events", response_class=EventSourceResponse)
async def follow_run(control: Control, directory: AnyRun) -> AsyncIterable[ServerSentEvent]:
    """Stream server-sent events: `progress` at each change, then `end`. Each has the summary."""
    previous_summary = None
    while not control.stopping.is_set():
        try:
            summary = await run_in_threadpool(control.get_run_summary, directory)
        except RunError:  # The run was deleted.
            return
        summary_json = summary.model_dump_json(by_alias=True)
        if summary != previous_summary:
            yield ServerSentEvent(event="progress", raw_data=summary_json)
        if summary.status not in ACTIVE_STATUSES:
            yield ServerSentEvent(event="end", raw_data=summary_json)
            return
        previous_summary = summary
        await asyncio.sleep(_POLL_INTERVAL_SECONDS)


@router.post("/{id}/cancel", status_code=202)
def cancel_run(control: Control, directory: AnyRun) -> RunSummary:
    """Stop the run at the end of its round. It can be resumed."""
    control.scheduler.cancel_run(directory)
    return control.get_run_summary(directory)


@router.post("/{id}/resume", status_code=202)
def resume_run(
    control: Control, directory: AnyRun, request: InputsRequest | None = None
) -> RunSummary:
    """Queue a cancelled, interrupted or failed run. Its result is that of an uninterrupted run."""
    overrides = (request or InputsRequest()).resolve_overrides(control.data)
    control.scheduler.resume_run(directory, overrides)
    return control.get_run_summary(directory)


@router.post("/{id}/luck", response_model=LuckResult)
def repeat_on_shuffled_labels(
    control: Control, directory: FinishedRun, request: LuckRequest
) -> Any:
    """Return the output of `goant luck --json`, and store it. The holdout stays sealed."""
    return control.job_pool.call(job_calls.bind_permutation_test(control, request, directory))


@router.delete("/{id}", status_code=204)
def delete_run(control: Control, directory: AnyRun) -> None:
    """Delete a run that is neither queued nor running. The ledger still counts it."""
    control.delete_run(directory)
