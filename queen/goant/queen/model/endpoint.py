"""A client for one model on an OpenAI-compatible server, as the Queen or as a teacher.

Servers accept different parameters. After a rejected request, the client relaxes its
`RequestOptions` and repeats it. The first options that succeed are used from then on.
"""

import json
import re
import threading
from collections.abc import Callable
from concurrent.futures import Future
from copy import replace
from dataclasses import dataclass
from typing import Any, Literal

from goant.queen.model.completions import parse_completion
from goant.queen.model.question import SCHEMA, Answer, build_messages, format_answer
from goant.queen.model.transport import StatusError, Transport
from goant.queen.summary import SearchSummary

_GREEDY_PARAMETERS = {"temperature": 0, "max_tokens": 32, "logprobs": True, "top_logprobs": 20}
_REJECTION_STATUSES = (400, 422)
_STREAM_PATTERN = re.compile(r"\bstream", re.IGNORECASE)


@dataclass(frozen=True)
class RequestOptions:
    """The defaults suit a trained adapter.

    is_greedy: request the most probable answer and its log-probabilities, in 32 tokens. Otherwise
        the server's sampling and token limit apply, as reasoning models require.
    describes_format: add the schema to the instruction, for a server that does not enforce it.
    """

    is_greedy: bool = True
    describes_format: bool = False
    response_format: Literal["json_schema", "json_object"] | None = "json_schema"
    has_system_message: bool = True
    is_streamed: bool = False

    def relax(self, error_body: str) -> RequestOptions | None:
        """Return the options to try after a rejection, or None if there are no others."""
        if not self.is_streamed and _STREAM_PATTERN.search(error_body):
            return replace(self, is_streamed=True)
        if self.is_greedy:
            return replace(self, is_greedy=False)
        if self.response_format == "json_schema":
            return replace(self, response_format="json_object", describes_format=True)
        if self.response_format:
            return replace(self, response_format=None, describes_format=True)
        return replace(self, has_system_message=False) if self.has_system_message else None


ADAPTER_OPTIONS = RequestOptions()
TEACHER_OPTIONS = RequestOptions(is_greedy=False, describes_format=True)


def build_chat_request(
    model: str, summary: SearchSummary, options: RequestOptions = ADAPTER_OPTIONS
) -> dict[str, Any]:
    messages, schema = build_messages(summary), SCHEMA
    if options.describes_format:
        description = (
            f"Reply with only a json object of the form {format_answer('...')} that matches this "
            f"schema: {json.dumps(schema)}"
        )
        messages[0] = messages[0] | {"content": f"{messages[0]['content']}\n{description}"}
    if not options.has_system_message:
        messages = [{"role": "user", "content": "\n\n".join(m["content"] for m in messages)}]
    request: dict[str, Any] = {"model": model, "messages": messages}
    if options.response_format:
        request["response_format"] = {"type": options.response_format}
    if options.response_format == "json_schema":
        constraint = {"name": "allocation", "strict": True, "schema": schema}
        request["response_format"]["json_schema"] = constraint
    if options.is_streamed:
        request["stream"] = True
    return request | (_GREEDY_PARAMETERS if options.is_greedy else {})


class Endpoint:
    """With `is_adapter`, an invalid answer leaves the prompt as it was in training."""

    def __init__(self, transport: Transport, model: str, options: RequestOptions) -> None:
        self.transport, self.model, self._options = transport, model, options
        self.is_adapter = False

    def fetch_answer(self, summary: SearchSummary) -> Answer:
        """Return the model's answer, which may have no plan, or raise `NoAnswerError`."""
        options = self._options
        while True:
            request = build_chat_request(self.model, summary, options)
            try:
                completion = self.transport.request("chat/completions", request, parse_completion)
            except StatusError as error:
                relaxed = options.relax(error.body) if error.status in _REJECTION_STATUSES else None
                if relaxed is None:
                    raise
                options = relaxed
                continue
            answer = completion.extract_answer()
            if not (answer.plan or self.is_adapter):
                # The server did not enforce the schema, or reasoning used up the token limit.
                options = replace(options, describes_format=True)
                if completion.is_truncated and options.is_greedy:
                    self._options = options = replace(options, is_greedy=False)
                    continue
            self._options = options
            return replace(answer, text=self.transport.redact_key(answer.text))

    def close(self) -> None:
        self.transport.close()


def run_in_background[T](function: Callable[[], T]) -> Future[T]:
    """Call `function` in a daemon thread, because Python would join a pool's after Ctrl-C."""
    future: Future[T] = Future()

    def resolve_future() -> None:
        try:
            future.set_result(function())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=resolve_future, name="queen", daemon=True).start()
    return future
