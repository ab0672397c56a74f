"""Calls to OpenAI's Responses API, as an application logs them: a request, a response, or both."""

from typing import Any

from pairctx.middleware._messages import digest

from .fields import Fields, fields_of, first, first_text, seconds, thread_in
from .payloads import exchange_of
from .spans import Kind, Span

SOURCE = "OpenAI Responses"
HOW_TO_RECORD = "a response does not repeat its input, so save each request's `input` beside its `output`"

_ID_LENGTH = 12


def is_call(record: Fields) -> bool:
    if record.get("object") == "response" or isinstance(record.get("input"), list):
        return True
    if "input" in record and ("model" in record or isinstance(record.get("output"), list)):
        return True
    return bool(_body(record.get("request")).keys() & {"input", "messages"})


def read_call(record: Fields, raw: dict[str, Any]) -> Span:
    """Each call is a trace of its own. What its request repeats, or the response that it names, joins it to others."""
    request = _body(record.get("request")) or record
    response = _body(record.get("response")) or record
    inputs = {key: value for key, value in request.items() if key not in ("output", "text", "prompt", "response")}
    inputs["input"] = first(request, "input", "inputitems")
    outputs = {key: value for key, value in response.items() if key not in ("input", "text", "prompt")}
    exchange = exchange_of(inputs, outputs if outputs.keys() & {"output", "choices", "content"} else None)

    conversation = first(request, "conversation") or first(response, "conversation")
    thread = fields_of(conversation).get("id") or conversation or thread_in(fields_of(request.get("metadata")))
    name = first_text(response, "id") or digest(raw)[:_ID_LENGTH]
    span = Span(name, name, SOURCE, kind=Kind.MODEL, thread=str(thread or thread_in(record)), exchange=exchange)
    span.start = seconds(first(response, "createdat", "created"))
    span.task = first_text(record, "task")
    if isinstance(record.get("reward"), int | float):
        span.scores["reward"] = record["reward"]
    return span


def _body(value: Any) -> Fields:
    fields = fields_of(value)
    return fields_of(fields.get("body")) or fields
