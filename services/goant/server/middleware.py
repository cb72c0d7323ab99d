"""ASGI middleware that runs before a request's body is read."""

import time
from dataclasses import dataclass
from hmac import compare_digest

from prometheus_client import CollectorRegistry, Histogram
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from goant.server.configuration import Limits
from goant.server.errors import RequestError, create_error_response

# The page contains no data: it prompts for the token and sends it with each request.
_PUBLIC_PATHS = frozenset({"/", "/healthz"})
_UPLOAD_PATH = "/v1/datasets"
_MULTIPART_OVERHEAD_BYTES = 4096


@dataclass(repr=False)
class AuthMiddleware:
    """Responds with 401 to a request that lacks the bearer token."""

    app: ASGIApp
    token: str

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        handler = self.app
        if scope["type"] == "http" and not self._is_authorized(scope):
            error = RequestError(401, "Send the server's token: Bearer TOKEN.", "Authorization")
            handler = create_error_response(error)
        await handler(scope, receive, send)

    def _is_authorized(self, scope: Scope) -> bool:
        scheme, _, token = Headers(scope=scope).get("authorization", "").partition(" ")
        is_valid = compare_digest(token.strip().encode(), self.token.encode())
        return scope["path"] in _PUBLIC_PATHS or (scheme.lower() == "bearer" and is_valid)


@dataclass
class BodyLimitMiddleware:
    """Responds with 413 to a request whose body exceeds its size limit."""

    app: ASGIApp
    limits: Limits

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        is_upload = scope["path"].startswith(_UPLOAD_PATH)
        limit = self.limits.upload_bytes if is_upload else self.limits.body_bytes
        remaining_bytes = limit + is_upload * _MULTIPART_OVERHEAD_BYTES
        error = RequestError(413, f"The limit is {limit:,} bytes.", "file" if is_upload else "body")

        async def receive_within_limit() -> Message:
            """Count the received bytes, since a chunked request declares no length."""
            nonlocal remaining_bytes
            message = await receive()
            remaining_bytes -= len(message.get("body", b""))
            if remaining_bytes < 0:
                raise error
            return message

        if int(Headers(scope=scope).get("content-length", 0)) > remaining_bytes:
            return await create_error_response(error)(scope, receive, send)
        return await self.app(scope, receive_within_limit, send)


class TimingMiddleware:
    """Records the time until each response starts, by route and status code."""

    def __init__(self, app: ASGIApp, registry: CollectorRegistry) -> None:
        self._app = app
        self._histogram = Histogram(
            "goant_request_seconds", "Response latency.", ["route", "status"], registry=registry
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        start_time = time.monotonic()

        async def send_and_record_latency(message: Message) -> None:
            if message["type"] == "http.response.start":
                route = getattr(scope.get("route"), "name", "none")
                latency = time.monotonic() - start_time
                self._histogram.labels(route, message["status"]).observe(latency)
            await send(message)

        await self._app(scope, receive, send_and_record_latency)
