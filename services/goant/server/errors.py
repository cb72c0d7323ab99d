"""Error responses: one JSON shape, with a message and the name of the invalid field."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from fastapi import Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException

from goant.errors import DataError, FormulaError, GoAntError, OutputError, RunError, SettingsError

# The settings that can be validated only after the data is read.
_SETTING_NAME = re.compile(r"holdout[-_]from|universe")
_FIELD_BY_ERROR_TYPE: dict[type, str] = {DataError: "data", FormulaError: "formulas"}
_HEADERS_BY_STATUS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "10"}}


class ErrorBody(BaseModel):
    detail: str = Field(examples=["budget: Input should be greater than or equal to 1."])
    field: str | None = Field(None, description="The invalid request field, if there is one.")


class RequestError(HTTPException):
    """An HTTP error whose message is prefixed with `field`, the invalid request field."""

    def __init__(self, status_code: int, message: str, field: str | None = None) -> None:
        detail = f"{field}: {message}" if field else message
        super().__init__(status_code, detail, _HEADERS_BY_STATUS.get(status_code))
        self.field = field


@contextmanager
def attribute_errors_to_field(field: str, terms: Iterable[object] = ("",)) -> Iterator[None]:
    """Convert a `GoAntError` raised in the block to an HTTP 422 error for `field`.

    With `terms`, convert it only if its message contains one of them.
    """
    try:
        yield
    except GoAntError as error:
        if any(str(term) in str(error) for term in terms):
            raise RequestError(422, str(error), field) from None
        raise


def convert_to_http_error(error: Exception) -> HTTPException:
    """Map a validation error or a `GoAntError` to its 4xx error."""
    if isinstance(error, HTTPException):
        return error
    if isinstance(error, RequestValidationError):
        first_error = error.errors()[0]
        location, *path = first_error["loc"]
        if first_error["type"] == "json_invalid":
            return RequestError(422, f"Invalid JSON: {first_error['ctx']['error']}.", "body")
        message = first_error["msg"].removeprefix("Value error, ").rstrip(".")
        if first_error["type"] == "extra_forbidden":
            message = "Unknown field. /openapi.json lists the fields of this route"
        return RequestError(422, f"{message}.", str(path[0] if path else location))
    if isinstance(error, RunError | OutputError):
        return RequestError(409, str(error))
    if isinstance(error, SettingsError) and (match := _SETTING_NAME.search(str(error))):
        return RequestError(422, str(error), match[0].replace("-", "_"))
    return RequestError(422, str(error), _FIELD_BY_ERROR_TYPE.get(type(error)))


def create_error_response(error: HTTPException, detail: str | None = None) -> Response:
    """Serialise `error` as an `ErrorBody`. `detail` overrides its message."""
    # ASCII escapes are required: a message may quote request text that UTF-8 cannot encode.
    body = json.dumps({"detail": detail or error.detail, "field": getattr(error, "field", None)})
    return Response(body, error.status_code, error.headers, "application/json")
