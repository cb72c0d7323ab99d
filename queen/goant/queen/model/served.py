"""The client for a served model. It fetches answers in the background during the search.

A server states an adapter's question version by also listing the adapter as `MODEL@VERSION`.
"""

import math
import os
import re
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from pydantic import BaseModel

from goant.errors import SettingsError
from goant.queen.model.card import CARD_NAME, Card
from goant.queen.model.client import VERSION_CAUSE, NoAnswerError, require_question_version
from goant.queen.model.endpoint import ADAPTER_OPTIONS, Endpoint, run_in_background
from goant.queen.model.question import Answer, compute_question_version, list_question_versions
from goant.queen.model.transport import TIMEOUT_CAUSE, RetryPolicy, Transport
from goant.queen.summary import SearchSummary

KEY_VARIABLE = "GOANT_QUEEN_API_KEY"
TIMEOUT_VARIABLE = "GOANT_QUEEN_TIMEOUT"
_DEFAULT_TIMEOUT_SECONDS = 10
_MAX_TIMEOUT_SECONDS = 3600
_MAX_ATTEMPTS = 3
_LOOPBACK_HOSTS = ("127.0.0.1", "::1", "localhost")


class _Model(BaseModel):
    """llama.cpp lists further names in `aliases`. vLLM gives an adapter's directory as `root`."""

    id: str
    aliases: list[str] | None = None
    root: str | None = None


class _Models(BaseModel):
    data: list[_Model] | None


class ServedClient:
    """`question_version` is None until the server is checked, and if it states none."""

    def __init__(self, url: str, model: str) -> None:
        self.model, self._timeout = model, _read_timeout()
        self.question_version: str | None = None
        self._is_checked = False
        policy = RetryPolicy(self._timeout, _MAX_ATTEMPTS, _MAX_ATTEMPTS)
        self._transport = Transport(url, KEY_VARIABLE, policy)
        self._endpoint = Endpoint(self._transport, model, ADAPTER_OPTIONS)

    def require_model(self) -> None:
        """Raise `NoAnswerError` unless the server has the model, for a supported question."""
        url = self._transport.url
        listing = self._transport.request("models", None, _Models.model_validate_json).data or []
        models = {name: entry for entry in listing for name in (entry.id, *(entry.aliases or ()))}
        # Gemini lists a model with a prefix, and Ollama with its default tag.
        spellings = (self.model, f"models/{self.model}", f"{self.model}:latest")
        if (entry := next((models[name] for name in spellings if name in models), None)) is None:
            raise NoAnswerError(
                "no model",
                f"The server at {url} has no model '{self.model}'. Its models are: "
                f"{', '.join(list(models)[:10]) or 'none'}.",
            )
        name = self.model.partition("@")[0]
        pattern = re.compile(format_versioned_name(re.escape(name), "([0-9a-f]{12})"))
        match = pattern.fullmatch(self.model) or next(
            filter(None, map(pattern.fullmatch, models)), None
        )
        version = match[1] if match else self._read_local_version(entry)
        if version not in (None, *list_question_versions()):
            raise NoAnswerError(
                VERSION_CAUSE,
                f"The model '{self.model}' at {url} was trained on question version {version}, but "
                f"this GoAnt asks version {compute_question_version()}. Train a new adapter with "
                "`goant queen train`, and serve it with `goant queen serve`.",
            )
        # vLLM rejects the versioned name if it restarts with another version's adapter.
        self._endpoint.model = match[0] if match else self.model
        self._endpoint.is_adapter = version is not None
        self.question_version, self._is_checked = version, True

    def submit_question(self, summary: SearchSummary) -> Callable[[], Answer]:
        deadline = time.monotonic() + self._timeout
        future = run_in_background(partial(self._fetch_answer, summary))

        def wait_for_answer() -> Answer:
            try:
                return future.result(max(0, deadline - time.monotonic()))
            except TimeoutError:
                raise NoAnswerError(TIMEOUT_CAUSE) from None

        return wait_for_answer

    def close(self) -> None:
        self._endpoint.close()

    def _fetch_answer(self, summary: SearchSummary) -> Answer:
        if not self._is_checked:  # A resumed run does not call `require_model`.
            self.require_model()
        require_question_version(self.question_version, has_families=bool(summary.families))
        return self._endpoint.fetch_answer(summary)

    def _read_local_version(self, model: _Model) -> str | None:
        """Read the version from the card of an adapter that vLLM serves on this machine."""
        if self._transport.url.host not in _LOOPBACK_HOSTS or not model.root:
            return None
        path = Path(model.root) / CARD_NAME
        with suppress(OSError, ValueError):
            if path.is_absolute() and path.is_file():
                return Card.model_validate_json(path.read_bytes()).question_version
        return None


def format_versioned_name(model: str, question_version: str) -> str:
    return f"{model}@{question_version}"


def _read_timeout() -> float:
    text = os.environ.get(TIMEOUT_VARIABLE)
    try:
        seconds = float(text or _DEFAULT_TIMEOUT_SECONDS)
    except ValueError:
        seconds = math.nan
    if not 0 < seconds <= _MAX_TIMEOUT_SECONDS:
        raise SettingsError(
            f"{TIMEOUT_VARIABLE} must be in (0, {_MAX_TIMEOUT_SECONDS}] seconds; got {text!r}."
        )
    return seconds
