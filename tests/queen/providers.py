"""Replies for `serve_model` that imitate the documented providers. All choose plan C."""

import json

from goant.queen.model.question import format_answer
from tests.queen.servers import build_plan_response

ANSWER = format_answer("C")
DRAFT = format_answer("A")
REASONING_TOKEN_COUNT = 900


def build_response(content, finish_reason="stop", **message):
    choice = {"message": {"content": content, **message}, "finish_reason": finish_reason}
    return 200, {"choices": [choice]}


def build_rejection(message):
    return 400, {"error": {"message": message, "type": "invalid_request_error"}}


def build_stream(*deltas, is_complete=True):
    chunks = [{"choices": [{"delta": delta, "finish_reason": None}]} for delta in deltas]
    if is_complete:
        chunks += [{"choices": [{"delta": {}, "finish_reason": "stop"}]}, {"choices": []}]
    events = [*map(json.dumps, chunks), *["[DONE]"] * is_complete]
    body = ": keep-alive\n\n" + "".join(f"data: {event}\n\n" for event in events)
    return 200, body.encode(), [("Content-Type", "text/event-stream")]


def get_format(body):
    return body.get("response_format", {}).get("type")


def has_short_limit(body):
    limits = [body[name] for name in ("max_tokens", "max_completion_tokens") if name in body]
    return any(limit < REASONING_TOKEN_COUNT for limit in limits)


def describes_format(body):
    return format_answer("...") in body["messages"][0]["content"]


def reply_as_openai_reasoning_model(number, body):
    if "max_tokens" in body:
        return build_rejection("Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens'.")
    if body.get("temperature", 1) != 1 or "logprobs" in body:
        return build_rejection("Unsupported value: 'temperature' does not support 0.")
    return build_response("", "length") if has_short_limit(body) else build_response(ANSWER)


def reply_as_deepseek(number, body):
    """It reasons, takes `json_object` only, and sends empty lines while a request is queued."""
    if get_format(body) == "json_schema" or "logprobs" in body:
        return build_rejection("This response_format type is unavailable now")
    if has_short_limit(body) or not describes_format(body):
        return build_response("", "length", reasoning_content=DRAFT)
    status, response = build_response(ANSWER, reasoning_content=DRAFT)
    return status, b"\n\n" + json.dumps(response).encode()


def reply_as_dashscope_thinking_model(number, body):
    if not body.get("stream"):
        return build_rejection("parameter.enable_thinking must be false for non-streaming calls")
    if get_format(body):
        return build_rejection("Json mode response is not supported when enable_thinking is true")
    pieces = [{"content": character} for character in ANSWER]
    return build_stream({"content": None, "reasoning_content": DRAFT}, *pieces)


def reply_as_anthropic(number, body):
    """It ignores `response_format` and `logprobs`."""
    if has_short_limit(body):
        return build_response("Looking at the islands, the", "length")
    if not describes_format(body):
        return build_response('```json\n{"favour": "connector"}\n```')
    return build_response(f"```json\n{ANSWER}\n```\n\nThe connector {{leads}}.")


def reply_as_gemini(number, body):
    """Its errors are lists, and a response that ends during reasoning has no content."""
    if "logprobs" in body:
        return 400, json.dumps([{"error": {"code": 400, "status": "INVALID_ARGUMENT"}}]).encode()
    if has_short_limit(body):
        return 200, {"choices": [{"finish_reason": "length"}]}
    return build_response(ANSWER)


def reply_as_openrouter(number, body):
    """It reports an upstream failure with status 200, at the top level or in the choice."""
    if number == 1:
        return 200, {"error": {"code": 429, "message": "Rate limited upstream"}}
    if number == 2:
        return 200, {"choices": [{"message": {"content": DRAFT}, "error": {"code": 502}}]}
    return build_response(ANSWER, reasoning=DRAFT)


def reply_as_ollama_thinking_model(number, body):
    if has_short_limit(body):
        return build_response("", "length", reasoning=DRAFT)
    return build_response(ANSWER, reasoning=DRAFT)


def reply_with_inline_reasoning(number, body):
    """vLLM without a reasoning parser, or llama.cpp with `--reasoning-format none`."""
    if has_short_limit(body):
        return build_response(f"Perhaps {DRAFT}, but", "length")
    return build_response(f"Perhaps {DRAFT}, but no.\n</think>\n\n{ANSWER}")


def reply_without_system_role(number, body):
    """A chat template that has no system role, such as Gemma 2's on vLLM."""
    if body["messages"][0]["role"] == "system":
        return build_rejection("System role not supported")
    return build_plan_response("C")


PROVIDERS = {
    "openai": reply_as_openai_reasoning_model,
    "deepseek": reply_as_deepseek,
    "dashscope": reply_as_dashscope_thinking_model,
    "anthropic": reply_as_anthropic,
    "gemini": reply_as_gemini,
    "openrouter": reply_as_openrouter,
    "ollama": reply_as_ollama_thinking_model,
    "inline-reasoning": reply_with_inline_reasoning,
    "no-system-role": reply_without_system_role,
}
