"""The web page and the HTML reports."""

import json
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Header, Query, Response
from fastapi.responses import HTMLResponse

from goant.api.reporting import Document, render_report
from goant.server import jobs
from goant.server.page import render_page
from goant.server.requests import EvaluationRequest
from goant.server.routes.parameters import AnyRun, Control, InputsQuery
from goant.server.submission import hash_text

router = APIRouter(tags=["reports"])

ReportFormat = Annotated[
    Literal["html", "json"],
    Query(alias="format", description="`json` returns the report's data, whose schema may change."),
]
_RESPONSES: dict[int | str, dict[str, Any]] = {
    200: {"content": {"text/html": {}, "application/json": {}}}
}


@router.get("/", include_in_schema=False)
def get_page() -> Response:
    return create_html_response(render_page())


@router.get(
    "/v1/runs/{id}/report",
    response_class=Response,
    responses=_RESPONSES | {304: {"description": "`If-None-Match` names the current report."}},
)
def report_run(
    control: Control,
    directory: AnyRun,
    inputs: InputsQuery,
    report_format: ReportFormat = "html",
    if_none_match: Annotated[str | None, Header(description="An earlier `ETag`.")] = None,
) -> Response:
    """Return the output of `goant report`, for a run in any status. The holdout stays sealed."""
    report_json = control.get_run_report(directory, inputs)
    entity_tag = f'"{report_format}-{hash_text(report_json)}"'
    if if_none_match == entity_tag:
        return Response(status_code=304, headers={"ETag": entity_tag})
    response = _create_report_response(report_json, report_format)
    response.headers["ETag"] = entity_tag
    return response


@router.post("/v1/evaluations/report", response_class=Response, responses=_RESPONSES)
def report_formulas(
    control: Control, request: EvaluationRequest, report_format: ReportFormat = "html"
) -> Response:
    """Return the output of `goant eval --report`."""
    report_json = control.call_evaluation_job(jobs.report_formulas, request)
    return _create_report_response(control.redact_paths(report_json), report_format)


def _create_report_response(report_json: str, report_format: str) -> Response:
    if report_format == "json":
        return Response(report_json, media_type="application/json")
    return create_html_response(render_report(json.loads(report_json)))


def create_html_response(document: Document) -> Response:
    headers = {
        "Content-Security-Policy": f"{document.content_security_policy}; frame-ancestors 'none'",
        "X-Content-Type-Options": "nosniff",
        "Cache-Control": "no-store",
    }
    return HTMLResponse(document.html, headers=headers)
