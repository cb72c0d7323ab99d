"""A run's results, partial or final."""

from typing import Any

from fastapi import APIRouter
from fastapi.responses import JSONResponse

from goant import api
from goant.api import serving
from goant.api.reporting import get_mental_map
from goant.api.run import Run
from goant.api.walking_forward import is_walk_forward, schedule_holdout
from goant.server.errors import RequestError
from goant.server.job_calls import bind_holdout
from goant.server.requests import InputsRequest
from goant.server.responses import HoldoutResult, MentalMap, Page, Trial, YieldPoint
from goant.server.routes.parameters import (
    AnyRun,
    Control,
    ExpectedOpenings,
    FinishedRun,
    Limit,
    Offset,
)
from goant.server.yield_history import read_yield_history

router = APIRouter(prefix="/v1/runs/{id}", tags=["results"])


@router.get("/trials", response_model=Page[Trial])
def list_trials(directory: AnyRun, offset: Offset = 0, limit: Limit = 100) -> Any:
    """List the trials in order of their numbers."""
    items, total = serving.read_trial_page(directory, offset, limit)
    return {"items": items, "total": total, "offset": offset, "limit": limit}


@router.get("/factors", response_model=list[Trial])
def list_factors(directory: AnyRun) -> Any:
    """List the locked factors, best first. They can change until the run has finished."""
    return list(map(serving.flatten_trial, directory.factors))


@router.get("/map", response_model=MentalMap)
def get_map(directory: AnyRun) -> Any:
    """Return each cell's scaled centre and its elite. A method without a map has no cells."""
    return get_mental_map(Run(directory.path))


@router.get("/history", response_model=list[YieldPoint])
def list_yield_history(directory: AnyRun) -> Any:
    """List the yield at each snapshot that this server, or an earlier one, recorded."""
    return read_yield_history(directory.path)


@router.get("/decisions")
def list_queen_decisions(directory: AnyRun) -> list[dict[str, Any]]:
    """List the allocation decisions of a model, as `goant queen audit --json` does."""
    return [decision.model_dump() for decision in api.queen.audit_run(directory.path)[1]]


@router.post("/holdout", response_model=HoldoutResult)
def open_holdout(
    control: Control,
    directory: FinishedRun,
    request: InputsRequest | None = None,
    openings: ExpectedOpenings = None,
) -> Any:
    """Replay the locked factors on the holdout. Every call is logged as an opening.

    A walk-forward is instead queued to continue through the holdout: 202, with its summary.
    """
    control.require_opening_count(directory, openings)
    request = request or InputsRequest()
    if is_walk_forward(directory):
        overrides = control.resolve_run_inputs(directory, request)
        max_budget = control.configuration.limits.budget
        control.job_pool.call(schedule_holdout, directory.path, max_budget, **overrides)
        if directory.state.status is not serving.Status.FINISHED:
            control.scheduler.resume_run(directory, overrides)
        summary = control.get_run_summary(directory).model_dump(mode="json", by_alias=True)
        return JSONResponse(summary, 202)
    return control.job_pool.call(bind_holdout(control, request, directory))


@router.get("/holdout", response_model=HoldoutResult)
def get_holdout(directory: AnyRun) -> Any:
    """Return the result of the last opening, or 404 if there is none. This opens nothing."""
    holdout = Run(directory.path).get_opened_holdout()
    if holdout is None:
        raise RequestError(404, "The run has no holdout result. POST here to open the holdout.")
    return holdout.summary()
