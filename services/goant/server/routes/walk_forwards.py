"""Starting a walk-forward. Everything else about it is served under `/v1/runs/{id}`."""

from fastapi import APIRouter, Response

from goant.server.responses import AcceptedRun
from goant.server.routes.parameters import Control, IdempotencyKey
from goant.server.submission import submit_run
from goant.server.walk_forward_request import WalkForwardRequest

router = APIRouter(prefix="/v1/walk-forwards", tags=["runs"])


@router.post("", status_code=202)
def start_walk_forward(
    request: WalkForwardRequest,
    control: Control,
    response: Response,
    idempotency_key: IdempotencyKey = None,
) -> AcceptedRun:
    """Validate the data and queue a walk-forward. The id is that of a run with `steps`."""
    run_id = submit_run(control, request, idempotency_key or None)
    response.headers["Location"] = f"/v1/runs/{run_id}"
    return AcceptedRun(id=run_id)
