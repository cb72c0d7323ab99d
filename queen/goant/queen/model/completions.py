"""Parsing of a chat completion, whole or streamed, and extraction of the answer from its text."""

import json
import math
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from pydantic import BaseModel

from goant.queen.model.question import PLANS, Answer
from goant.queen.model.transport import EmbeddedStatusError

_REASONING_END_PATTERN = re.compile(r"</(?:think|thinking|thought)>")
_REASONING_START_PATTERN = re.compile(r"<(?:think|thinking|thought)>")
# Bounds the decoding time, which is linear in the text for each opening brace.
_MAX_JSON_CANDIDATES = 100
_UPSTREAM_ERROR_STATUS = 502


class _Token(BaseModel):
    token: str
    logprob: float | None = None
    top_logprobs: list[_Token] | None = None


class _Logprobs(BaseModel):
    content: list[_Token] | None = None


class _Message(BaseModel):
    content: str | None = None


class _Error(BaseModel):
    code: int | str | None = None
    message: str | None = None


class _Choice(BaseModel):
    """A whole response has `message`, and a stream's chunk has `delta`."""

    message: _Message | None = None
    delta: _Message | None = None
    logprobs: _Logprobs | None = None
    finish_reason: str | None = None
    error: _Error | None = None


class _Response(BaseModel):
    choices: list[_Choice] | None = None
    error: _Error | None = None


@dataclass(frozen=True)
class Completion:
    """`is_truncated` is true if generation stopped at a token limit."""

    text: str
    tokens: Sequence[_Token]
    is_truncated: bool

    def extract_answer(self) -> Answer:
        """Return the JSON answer without the reasoning, code fence or prose around it.

        The answer has no plan if the text names several, or if it is truncated and holds more than
        the JSON, which may then be a draft.
        """
        if plan := Answer(self.text).plan:
            return Answer(self.text, _compute_plan_probabilities(self.tokens, plan))
        text = _REASONING_END_PATTERN.split(self.text)[-1]
        if self.is_truncated or _REASONING_START_PATTERN.search(text):
            return Answer(self.text)
        answers = {answer.plan: answer for answer in map(Answer, _find_json(text)) if answer.plan}
        return answers.popitem()[1] if len(answers) == 1 else Answer(self.text)


def parse_completion(content: bytes) -> Completion:
    """Parse a response body that is JSON or server-sent events.

    Raises:
        EmbeddedStatusError: If the body reports an error, or the stream is incomplete.
        ValueError: If the body is not a chat completion.
    """
    lines = content.splitlines()
    events = [line[5:].strip() for line in lines if line.startswith(b"data:")]
    documents = [event for event in events if event not in (b"", b"[DONE]")] or [content]
    choices = []
    for response in map(_Response.model_validate_json, documents):
        choices += (response.choices or [])[:1]
        if error := response.error or (choices[-1].error if choices else None):
            is_status = isinstance(error.code, int) and 400 <= error.code < 600
            status = int(error.code or 0) if is_status else _UPSTREAM_ERROR_STATUS
            raise EmbeddedStatusError(status, error.message or "")
    if not choices:
        raise ValueError("the response has no choices")
    finish_reasons = {choice.finish_reason for choice in choices if choice.finish_reason}
    if events and not finish_reasons and b"[DONE]" not in events:
        raise EmbeddedStatusError(_UPSTREAM_ERROR_STATUS, "the stream ended before the answer")
    messages = [choice.message or choice.delta for choice in choices]
    return Completion(
        text="".join(message.content or "" for message in messages if message),
        tokens=[token for c in choices if c.logprobs for token in c.logprobs.content or ()],
        is_truncated="length" in finish_reasons,
    )


def _find_json(text: str) -> list[str]:
    """Return the source of each JSON object in `text`."""
    decoder, sources = json.JSONDecoder(), []
    for match in islice(re.finditer(r'\{\s*"', text), _MAX_JSON_CANDIDATES):
        with suppress(ValueError, RecursionError):
            sources.append(text[match.start() : decoder.raw_decode(text, match.start())[1]])
    return sources


def _strip_token(token: _Token) -> str:
    return token.token.strip(' \n"{}:')


def _compute_plan_probabilities(tokens: Sequence[_Token], plan: str) -> dict[str, float] | None:
    """Normalise the alternatives at the token of `plan`, which servers report unconstrained."""
    # The last occurrence, because some servers include the reasoning's tokens.
    plan_token = next((token for token in reversed(tokens) if _strip_token(token) == plan), None)
    if plan_token is None or not plan_token.top_logprobs:
        return None
    weights = dict.fromkeys(PLANS, 0.0)
    for token in {t.token: t for t in (*plan_token.top_logprobs, plan_token)}.values():
        letter = _strip_token(token)
        if letter in weights and token.logprob is not None and token.logprob <= 1e-3:
            weights[letter] += math.exp(token.logprob)
    total = sum(weights.values())
    return {letter: weight / total for letter, weight in weights.items()} if total else None
