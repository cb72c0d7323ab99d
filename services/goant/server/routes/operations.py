"""Health probes, metrics and the server's description."""

from importlib.metadata import version
from typing import Literal

from fastapi import APIRouter, Request
from fastapi.responses import PlainTextResponse
from prometheus_client import generate_latest

from goant.api import choices
from goant.api.settings import MARKET_NAMES, METHODS, MODEL_FREE_ALLOCATORS
from goant.server.errors import ErrorBody, RequestError
from goant.server.forms import FormField, describe_forms, describe_method_options
from goant.server.requests import MODEL_ALLOCATOR
from goant.server.responses import Health, ServerInfo
from goant.server.routes.parameters import Control
from goant.server.upload_files import ARCHIVE_SUFFIXES, UPLOAD_SUFFIXES

router = APIRouter(tags=["operations"])


@router.get("/healthz", openapi_extra={"security": [{}]})
async def check_health() -> Health:
    """The liveness probe. It requires no token."""
    return Health()


@router.get("/readyz", responses={503: {"model": ErrorBody}})
async def check_readiness(control: Control) -> Health:
    """The readiness probe: the server is connected to Ray, so a run can start."""
    if not control.scheduler.is_ready:
        raise RequestError(503, "Not connected to Ray. Runs wait until it is available.")
    return Health()


@router.get("/metrics", response_class=PlainTextResponse)
def get_metrics(request: Request) -> str:
    """Return the metrics in Prometheus's text format."""
    return generate_latest(request.app.state.registry).decode()


@router.get("/v1/server")
def describe_server(control: Control) -> ServerInfo:
    """Return the version, the valid choices and the limits."""
    configuration = control.configuration
    return ServerInfo(
        version=version("goant"),
        ray="embedded" if configuration.ray is None else "cluster",
        ray_dashboard=control.ray.dashboard_url,
        methods=list(METHODS),
        queens=[*MODEL_FREE_ALLOCATORS, *([MODEL_ALLOCATOR] if configuration.has_model else [])],
        default_queen=MODEL_ALLOCATOR if configuration.has_model else configuration.queen,
        presets=list(choices.PRESETS),
        markets=list(MARKET_NAMES),
        builtin_libraries=list(choices.BUILTIN_LIBRARY_NAMES),
        upload_suffixes=list(UPLOAD_SUFFIXES),
        archive_suffixes=list(ARCHIVE_SUFFIXES),
        limits=configuration.limits,
    )


@router.get("/v1/forms")
def list_forms() -> dict[str, list[FormField]]:
    """Describe the request fields of each command, in a form that is simpler than JSON Schema."""
    return describe_forms()


@router.get("/v1/forms/options")
def list_method_options(
    method: str, objective: Literal["model", "yield"] = "model"
) -> list[FormField]:
    """Describe the entries of `options` that a request can set for `method`."""
    return describe_method_options(method, objective)
