"""Datasets, audits and evaluations."""

import io
from collections.abc import Iterator
from typing import Annotated, Any

from anyio.from_thread import run as run_in_event_loop
from fastapi import APIRouter, File, Path, Query, Request, UploadFile
from starlette.requests import ClientDisconnect

from goant.server import job_calls, jobs
from goant.server.errors import RequestError
from goant.server.job_requests import AuditRequest
from goant.server.requests import EvaluationRequest
from goant.server.responses import (
    DataAudit,
    Dataset,
    DatasetUsage,
    ScoredFormula,
    UploadedDirectory,
)
from goant.server.routes.parameters import Control
from goant.server.upload_files import DirectoryWriter
from goant.server.upload_usage import iter_input_users

router = APIRouter(prefix="/v1", tags=["data"])

DatasetName = Annotated[str, Path(description="A name directly under the server's --data.")]
Replace = Annotated[
    bool, Query(description="Replace an upload of this name. Runs keep the version that they read.")
]
KeepSealed = Annotated[
    bool, Query(description="Read no date that a run has sealed, whatever `holdout_from` is.")
]
_SIMULATED_NAME = "simulated_market.parquet"
_FILES_SCHEMA = {"type": "array", "items": {"type": "string", "format": "binary"}}
_FILES_BODY = {
    "required": True,
    "content": {
        "multipart/form-data": {
            "schema": {"type": "object", "properties": {"files": _FILES_SCHEMA}}
        }
    },
}


@router.get("/datasets")
def list_datasets(control: Control) -> list[Dataset]:
    """List the files and directories under the server's --data, two levels deep."""
    return control.data.list_datasets()


@router.post("/datasets", status_code=201)
def upload_dataset(
    control: Control,
    file: Annotated[UploadFile, File(description="Stored under its file name.")],
    replace: Replace = False,
) -> Dataset:
    """Add a file."""
    dataset = control.data.store_upload(file.filename or "", file.file, replace=replace)
    control.remove_unused_uploads()
    return dataset


@router.put("/datasets/{dataset}", status_code=201, openapi_extra={"requestBody": _FILES_BODY})
def upload_directory(
    control: Control, request: Request, dataset: DatasetName, replace: Replace = False
) -> UploadedDirectory:
    """Add many files as one directory. Each zip or tar archive among them is extracted."""
    with control.data.uploads.create_upload(dataset, replace=replace, field="dataset") as path:
        writer = DirectoryWriter(path, control.configuration.limits)
        writer.add_multipart_body(request.headers, _iter_body_chunks(request))
    control.remove_unused_uploads()
    return UploadedDirectory(**dict(control.data.get_dataset(dataset)), skipped=writer.skipped)


@router.get("/datasets/{dataset}")
def get_dataset(control: Control, dataset: DatasetName) -> DatasetUsage:
    """Return a dataset, with the runs and libraries that read its current content."""
    description, root = control.data.get_dataset(dataset), (control.data.root / dataset).resolve()
    users: dict[str, list[str]] = {"runs": [], "libraries": []}
    for user in iter_input_users(control.runs):
        if any(path.is_relative_to(root) for path in user.paths or ()):
            users[user.kind].append(user.name)
    return DatasetUsage(**dict(description), **users)


@router.delete("/datasets/{dataset}", status_code=204)
def delete_dataset(control: Control, dataset: DatasetName) -> None:
    """Delete an upload. Its content stays on disk while a run or a library reads it."""
    control.data.get_dataset(dataset)
    control.data.uploads.delete_upload(dataset)
    control.remove_unused_uploads()


@router.post("/simulations", status_code=201)
def add_simulated_market(control: Control) -> Dataset:
    """Add the simulated market of `goant demo` as an upload, unless it exists."""
    if control.data.has_dataset(_SIMULATED_NAME):
        return control.data.get_dataset(_SIMULATED_NAME)
    content = control.job_pool.call(jobs.simulate_market_file)
    return control.data.store_upload(_SIMULATED_NAME, io.BytesIO(content))


@router.post("/audits", response_model=DataAudit)
def audit_dataset(control: Control, request: AuditRequest, keep_sealed: KeepSealed = False) -> Any:
    """Return the output of `goant check --json`."""
    return control.job_pool.call(job_calls.bind_audit(control, request), keep_sealed=keep_sealed)


@router.post("/evaluations", response_model=list[ScoredFormula])
def evaluate_formulas(control: Control, request: EvaluationRequest) -> Any:
    """Score formulas on the development window, as `goant eval --json` does."""
    return control.call_evaluation_job(jobs.evaluate_formulas, request)


def _iter_body_chunks(request: Request) -> Iterator[bytes]:
    """Read the body from a request's worker thread."""
    stream = request.stream()

    async def read_chunk() -> bytes | None:
        return await anext(stream, None)

    try:
        while (chunk := run_in_event_loop(read_chunk)) is not None:
            yield chunk
    except ClientDisconnect:
        raise RequestError(400, "The connection closed during the upload.") from None
