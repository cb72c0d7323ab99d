"""Persistent libraries and their monitoring. Each is a directory under the server's --runs."""

import json
from datetime import date
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, Query
from pydantic import BaseModel, Field

from goant.api.libraries import EntryStatus, Library
from goant.api.reporting import Document
from goant.server import job_calls
from goant.server.control import ControlPlane
from goant.server.errors import attribute_errors_to_field
from goant.server.job_requests import FormulaAdoptionRequest, MonitorRequest, RunAdoptionRequest
from goant.server.requests import RequestBody
from goant.server.routes.parameters import AnyLibrary, Control
from goant.server.routes.reports import create_html_response

router = APIRouter(prefix="/v1/libraries", tags=["libraries"])


class RetirementRequest(RequestBody):
    ids: list[int] = Field(min_length=1, max_length=10_000, description="The entries to retire.")
    reason: str | None = Field(None, description="A note to store.")


class MonitorResult(BaseModel):
    verdict: str
    flagged: list[int] = Field(description="The entries that have decayed or have no values.")
    false_alarm_rate: float
    last_date: date
    simulated: bool
    warnings: list[str]
    entries: list[EntryStatus]


def _get_existing_library(control: Control, path: AnyLibrary) -> Library:
    control.runs.require_library(path.name)
    return Library(path)


ExistingLibrary = Annotated[Library, Depends(_get_existing_library)]


@router.get("")
def list_libraries(control: Control) -> list[str]:
    """List the libraries' names."""
    return control.runs.list_library_names()


@router.get("/{name}")
def list_library_entries(
    control: Control, library: ExistingLibrary, retired: bool = False
) -> list[dict[str, Any]]:
    """Return the output of `goant library list --json`."""
    return [_redact_entry(control, e.summary()) for e in library.list_entries(retired=retired)]


@router.post("/{name}/runs")
def add_library_run(
    control: Control, path: AnyLibrary, request: RunAdoptionRequest
) -> dict[str, Any]:
    """Add a run's model and factors, as `goant library add` does. It creates the library."""
    result = control.job_pool.call(job_calls.bind_run_adoption(control, request, path))
    return result | {"added": [_redact_entry(control, entry) for entry in result["added"]]}


@router.post("/{name}/formulas")
def add_library_formulas(
    control: Control, path: AnyLibrary, request: FormulaAdoptionRequest
) -> dict[str, Any]:
    """Add formulas, as `goant library add --formula` does. The library is created if absent."""
    call = job_calls.bind_formula_adoption(control, request, path)
    with attribute_errors_to_field("library", call.keywords["library"] or ()):
        result = control.job_pool.call(call)
    return result | {"added": [_redact_entry(control, entry) for entry in result["added"]]}


@router.post("/{name}/retire")
def retire_library_entries(
    control: Control, library: ExistingLibrary, request: RetirementRequest
) -> list[dict[str, Any]]:
    """Retire entries, and return them."""
    return [
        _redact_entry(control, e.summary()) for e in library.retire(request.ids, request.reason)
    ]


@router.post(
    "/{name}/monitor", response_model=MonitorResult, responses={200: {"content": {"text/html": {}}}}
)
def monitor_library(
    control: Control,
    library: ExistingLibrary,
    request: MonitorRequest,
    result_format: Annotated[Literal["json", "html"], Query(alias="format")] = "json",
) -> Any:
    """Return the output of `goant monitor --json`, or its report. `flagged` lists the alarms."""
    call = job_calls.bind_monitoring(control, request, library.path)
    result = control.job_pool.call(call, as_html=result_format == "html")
    if isinstance(result, Document):
        return create_html_response(result)
    return result


def _redact_entry(control: ControlPlane, entry: dict[str, Any]) -> dict[str, Any]:
    return json.loads(control.redact_paths(json.dumps(entry, ensure_ascii=False)))
