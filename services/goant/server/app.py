"""The FastAPI application."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import Any

from anyio.to_thread import current_default_thread_limiter
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from goant.errors import GoAntError
from goant.server.control import ControlPlane
from goant.server.errors import (
    ErrorBody,
    RequestError,
    convert_to_http_error,
    create_error_response,
)
from goant.server.metrics import create_registry
from goant.server.middleware import AuthMiddleware, BodyLimitMiddleware, TimingMiddleware
from goant.server.routes import (
    data,
    jobs,
    libraries,
    operations,
    reports,
    results,
    runs,
    trading,
    walk_forwards,
)


class _Application(FastAPI):
    def openapi(self) -> dict[str, Any]:
        """Add the bearer scheme, which FastAPI cannot infer from `AuthMiddleware`."""
        schema = super().openapi()
        schema["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        schema["security"] = [{"token": []}]
        return schema


def create_app(control: ControlPlane) -> FastAPI:
    """Create the ASGI application whose routes operate on `control`."""

    @asynccontextmanager
    async def reserve_job_threads(app: FastAPI) -> AsyncIterator[None]:
        # Each pending job blocks a request thread, and must not starve status requests.
        current_default_thread_limiter().total_tokens += (
            control.job_pool.max_pending + control.preparation_pool.max_pending
        )
        yield

    async def handle_client_error(request: Request, error: Exception) -> Response:
        http_error = convert_to_http_error(error)
        return create_error_response(http_error, control.redact_paths(http_error.detail))

    async def handle_internal_error(request: Request, error: Exception) -> Response:
        return create_error_response(RequestError(500, "Internal error. See the server's log."))

    app = _Application(
        title="GoAnt",
        summary="Start, monitor and inspect searches for alpha factors.",
        version=version("goant"),
        # Both documentation pages would load their scripts from another host.
        docs_url=None,
        redoc_url=None,
        responses={"4XX": {"model": ErrorBody, "description": "`detail` states the cause."}},
        generate_unique_id_function=lambda route: route.name,
        lifespan=reserve_job_threads,
    )
    app.state.control = control
    app.state.registry = create_registry(control)
    modules = runs, walk_forwards, results, reports, trading, data, libraries, jobs, operations
    for module in modules:
        app.include_router(module.router)
    # The middleware that is added last runs first.
    app.add_middleware(BodyLimitMiddleware, limits=control.configuration.limits)
    app.add_middleware(AuthMiddleware, token=control.configuration.token)
    app.add_middleware(TimingMiddleware, registry=app.state.registry)
    for error_type in (HTTPException, RequestValidationError, GoAntError):
        app.add_exception_handler(error_type, handle_client_error)
    app.add_exception_handler(Exception, handle_internal_error)
    return app
