"""HTTP requests to a model server, with a deadline, a size limit and retries."""

import json
import logging
import os
import re
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime

import httpx

from goant.errors import SettingsError
from goant.queen.model.client import NoAnswerError

TIMEOUT_CAUSE = "late"
_MAX_RESPONSE_BYTES = 5_000_000
# A stream spends about 300 bytes on each token, and a model may reason for 100,000 tokens.
_MAX_STREAM_BYTES = 50_000_000
_INITIAL_BACKOFF_SECONDS = 0.1
_MAX_BACKOFF_SECONDS = 30
_MIN_LOGGED_BACKOFF_SECONDS = 5
_RETRYABLE_STATUSES = (408, 409, 429)
# 529 is Anthropic's status for an overloaded API.
_THROTTLING_STATUSES = (429, 503, 529)
# Gemini states the delay in the body instead of a header.
_RETRY_DELAY_PATTERN = re.compile(r'"retryDelay":\s*"(\d{1,9}(?:\.\d+)?)s"')
_logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class RetryPolicy:
    """`timeout` bounds all attempts. `max_throttled_attempts` applies to 429, 503 and 529."""

    timeout: float
    max_attempts: int
    max_throttled_attempts: int


class StatusError(NoAnswerError):
    """The server answered with the error `status`. `body` is the response, without the key."""

    def __init__(self, status: int, body: str, message: str) -> None:
        super().__init__(f"HTTP {status}", message)
        self.status, self.body = status, body


class EmbeddedStatusError(Exception):
    """A parser found an error in a successful response, as OpenRouter and streams report them."""

    def __init__(self, status: int, body: str) -> None:
        super().__init__(body)
        self.status, self.body = status, body


class Transport:
    """Requests to one base URL. `key_variable` is the API key's environment variable."""

    def __init__(self, url: str, key_variable: str | None, policy: RetryPolicy) -> None:
        self.url, self._policy, self._key_variable = _parse_url(url), policy, key_variable
        self._key = os.environ.get(key_variable or "", "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise SettingsError(f"The key in {key_variable} must be one line of ASCII.")
        self._client = httpx.Client(
            base_url=self.url,
            headers={"Authorization": f"Bearer {self._key}"} if self._key else {},
            # Loading the certificates takes longer than a round, and plain HTTP needs none.
            verify=self.url.scheme == "https",
        )

    def request[T](self, path: str, body: object, parse: Callable[[bytes], T]) -> T:
        """POST `body`, or GET if it is None, and return `parse` of the response.

        Raises:
            NoAnswerError: If the last attempt fails, or `parse` raises `ValueError`.
        """
        policy, attempt = self._policy, 0
        deadline = time.monotonic() + policy.timeout
        while True:
            backoff = min(_INITIAL_BACKOFF_SECONDS * 3**attempt, _MAX_BACKOFF_SECONDS)
            attempt, max_attempts = attempt + 1, policy.max_attempts
            failure: NoAnswerError
            try:
                response, content = self._send_request(path, body, deadline)
                if response.is_success:
                    return parse(content)
                failure = self._build_status_error(
                    response.status_code, content.decode(errors="replace")
                )
            except EmbeddedStatusError as error:
                failure = self._build_status_error(error.status, error.body)
            except ValueError:
                problem = "did not send an OpenAI-compatible response. Check the URL."
                raise self._build_error("bad reply", problem) from None
            except httpx.TimeoutException:
                raise self._build_timeout_error() from None
            except httpx.HTTPError as error:
                problem = f"cannot be reached ({error}). Start it, or check the URL."
                failure = self._build_error("unreachable", problem)
            if isinstance(failure, StatusError):
                if failure.status < 500 and failure.status not in _RETRYABLE_STATUSES:
                    raise failure
                if failure.status in _THROTTLING_STATUSES:
                    max_attempts = policy.max_throttled_attempts
                backoff = max(backoff, _read_retry_delay(response.headers, failure.body))
            if attempt >= max_attempts or time.monotonic() + backoff >= deadline:
                raise failure
            if backoff >= _MIN_LOGGED_BACKOFF_SECONDS:
                _logger.warning("%s Retrying in %.0f s.", failure, backoff)
            time.sleep(backoff)

    def redact_key(self, text: str) -> str:
        return text.replace(self._key, "[key]") if self._key else text

    def close(self) -> None:
        self._client.close()

    def _send_request(
        self, path: str, body: object, deadline: float
    ) -> tuple[httpx.Response, bytes]:
        content, timeout = bytearray(), max(deadline - time.monotonic(), 1e-3)
        method = "GET" if body is None else "POST"
        with self._client.stream(method, path, json=body, timeout=timeout) as response:
            is_stream = "text/event-stream" in response.headers.get("Content-Type", "")
            max_bytes = _MAX_STREAM_BYTES if is_stream else _MAX_RESPONSE_BYTES
            # httpx applies the timeout to each read, which does not bound a slow stream.
            for chunk in response.iter_bytes():
                content += chunk
                if time.monotonic() > deadline:
                    raise self._build_timeout_error()
                if len(content) > max_bytes:
                    problem = f"sent a response of over {max_bytes // 10**6} MB."
                    raise self._build_error("bad reply", problem)
        return response, bytes(content)

    def _build_status_error(self, status: int, body: str) -> StatusError:
        body = self.redact_key(body)
        detail = json.dumps(" ".join(body.split())[:300])
        if status in (401, 403):
            # The body is omitted, because some servers quote part of the key.
            detail = f"Put a valid key in {self._key_variable or 'a variable, and name it'}."
        elif status == 404 and not self.url.path.endswith("/v1/"):
            detail += " Check the model's name and the URL, which usually ends in /v1."
        message = f"The model server at {self.url} answered HTTP {status}. {detail}"
        return StatusError(status, body, message)

    def _build_timeout_error(self) -> NoAnswerError:
        problem = f"did not answer within {self._policy.timeout:g} s."
        return self._build_error(TIMEOUT_CAUSE, problem)

    def _build_error(self, cause: str, problem: str) -> NoAnswerError:
        return NoAnswerError(cause, f"The model server at {self.url} {problem}")


def _read_retry_delay(headers: httpx.Headers, body: str) -> float:
    """Return the seconds that the server asks the client to wait, or 0 if it states none."""
    retry_after = headers.get("Retry-After", "")
    with suppress(ValueError):
        return max(0.0, float(retry_after))
    with suppress(ValueError, OverflowError):
        return parsedate_to_datetime(retry_after).timestamp() - time.time()
    match = _RETRY_DELAY_PATTERN.search(body)
    return float(match[1]) if match else 0.0


def _parse_url(text: str) -> httpx.URL:
    """Reject secrets, because the URL is stored with the run. The messages omit `text`."""
    try:
        url = httpx.URL(text.strip().rstrip("/") + "/")
        is_valid = url.scheme in ("http", "https") and url.host and (url.port or 0) < 2**16
    except httpx.InvalidURL, UnicodeError:
        is_valid = False
    if not is_valid:
        raise SettingsError("A model server's URL looks like http://127.0.0.1:8001/v1.")
    if url.userinfo or url.query or url.fragment:
        raise SettingsError(
            "A model server's URL is stored, so it must not contain a password, query or fragment. "
            "Set the key in the environment: GOANT_QUEEN_API_KEY, or a teacher's own variable."
        )
    return url
