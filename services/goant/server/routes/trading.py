"""From a finished run's factors to a portfolio: combine, backtest, export and apply."""

import io
import json
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO, Literal
from urllib.parse import quote

from fastapi import APIRouter, Response
from fastapi.responses import StreamingResponse
from starlette.background import BackgroundTask

from goant.api.run import Run
from goant.api.serving import RunDirectory
from goant.api.settings import DEFAULT_COMBINATION, CombinationName, ExportFormat
from goant.server import job_calls, jobs
from goant.server.background.store import JobOutput
from goant.server.job_requests import ExportRequest
from goant.server.requests import ApplyRequest, BacktestRequest, CombinationRequest
from goant.server.responses import BacktestResult, Combination, TargetHoldings
from goant.server.routes.parameters import Control, FinishedRun, InputsQuery

router = APIRouter(prefix="/v1/runs/{id}", tags=["trading"])

_MEDIA_TYPES = {
    "python": "text/x-python",
    "qlib": "text/plain",
    "worldquant": "text/plain",
    "json": "application/json",
    "parquet": "application/vnd.apache.parquet",
    "csv": "text/csv",
}
_DOWNLOAD: dict[str, Any] = {"content": {media_type: {} for media_type in _MEDIA_TYPES.values()}}
_CHUNK_BYTES = 1 << 20
_MAX_HEADER_WARNINGS = 10


@router.post("/combine", response_model=Combination)
def combine_factors(control: Control, directory: FinishedRun, request: CombinationRequest) -> Any:
    """Return the factors' weights, which are fitted once on the development window and stored."""
    overrides = job_calls.resolve_fit_inputs(control, directory, request, request.combination)
    return control.job_pool.call(
        jobs.combine_factors, directory.path, request.combination, **overrides
    )


@router.post("/backtest", response_model=BacktestResult)
def backtest_run(control: Control, directory: FinishedRun, request: BacktestRequest) -> Any:
    """Return the output of `goant backtest --json`. Trading the holdout is logged as an opening."""
    return control.job_pool.call(job_calls.bind_backtest(control, request, directory))


@router.get("/export", response_class=Response, responses={200: _DOWNLOAD})
def export_run(
    control: Control,
    directory: FinishedRun,
    inputs: InputsQuery,
    to: Literal[ExportFormat, "csv"],
    combination: CombinationName = DEFAULT_COMBINATION,
) -> Response:
    """Download an export; `csv` is the factor table. `GoAnt-Warnings` holds a JSON list."""
    if to == "csv":
        file = io.BytesIO(Run(directory.path).get_factors_csv().encode())
        return _create_download(file, directory, to)
    request = ExportRequest.model_construct(**dict(inputs), to=to, combination=combination)
    call = job_calls.bind_export(control, request, directory)
    with TemporaryDirectory() as temporary_directory:
        output = JobOutput(Path(temporary_directory))
        output.clear_files()
        warnings = control.job_pool.call(call, output=output)["warnings"]
        [path] = output.files_directory.iterdir()
        # The open file outlives its directory, so nothing remains if the client disconnects.
        response = _create_download(path.open("rb"), directory, to)
    response.headers["GoAnt-Warnings"] = json.dumps(warnings[:_MAX_HEADER_WARNINGS])
    return response


@router.post("/apply", response_model=TargetHoldings)
def apply_run(control: Control, directory: FinishedRun, request: ApplyRequest) -> Any:
    """Return scores and target holdings for the newest date of `data`. Stale data is rejected."""
    return control.job_pool.call(job_calls.bind_apply(control, request, directory))


def _create_download(file: BinaryIO, directory: RunDirectory, export_format: str) -> Response:
    name = f"{quote(directory.path.name)}.{jobs.EXPORT_SUFFIXES[export_format]}"
    headers = {
        "Content-Disposition": f'attachment; filename="{name}"',
        "Content-Length": str(file.seek(0, io.SEEK_END)),
    }
    file.seek(0)
    chunks = iter(lambda: file.read(_CHUNK_BYTES), b"")
    media_type = _MEDIA_TYPES[export_format]
    return StreamingResponse(chunks, 200, headers, media_type, BackgroundTask(file.close))
