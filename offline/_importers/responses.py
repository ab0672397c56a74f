"""Calls to OpenAI's Responses API, as an application logs them: a request, a response, or both."""

from typing import Any

from pairctx.middleware._messages import digest

from .fields import Fields, fields_of, first, first_text, listed, seconds, thread_in
from .items import items_in, oldest_first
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
    if _has_failed(record, response):
        return Span("", "", SOURCE)  # it adds nothing, and has no time by which to place it

    inputs = {key: value for key, value in request.items() if key not in ("output", "text", "prompt", "response")}
    inputs["input"] = first(request, "input") or _listed_input(first({**record, **request}, "inputitems"))
    outputs = {key: value for key, value in response.items() if key not in ("input", "text", "prompt")}
    exchange = exchange_of(inputs, outputs if outputs.keys() & {"output", "choices", "content"} else None)

    thread = exchange.conversation or thread_in(fields_of(request.get("metadata"))) or thread_in(record)
    name = first_text(response, "id") or digest(raw)[:_ID_LENGTH]
    span = Span(name, name, SOURCE, kind=Kind.MODEL, thread=thread, exchange=exchange)
    span.start = seconds(first(response, "createdat", "created"))
    span.task = first_text(record, "task")
    if isinstance(record.get("reward"), int | float):
        span.scores["reward"] = record["reward"]
    return span


def _has_failed(record: Fields, response: Fields) -> bool:
    if "response" in record and not record["response"]:
        return True
    has_error = first(record, "error") or first(response, "error")
    return bool(has_error) and not first(response, "output")


def _listed_input(listing: Any) -> list[Any]:
    """Read what the API lists as a stored response's input: a page, or the items of one."""
    return items_in(listing) or oldest_first(listed(listing))


def _body(value: Any) -> Fields:
    fields = fields_of(value)
    return fields_of(fields.get("body")) or fields
