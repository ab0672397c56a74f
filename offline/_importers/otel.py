"""OpenTelemetry's spans and log records: as OTLP JSON, as Jaeger's JSON, and flattened by an SDK or a store."""

from typing import Any

from . import genai
from .fields import Fields, decoded, fields_of, first, first_text, listed, seconds
from .genai import Attributes, Event
from .spans import Kind, Span

SOURCE = "OpenTelemetry"
HOW_TO_RECORD = (
    "set OTEL_SEMCONV_STABILITY_OPT_IN=gen_ai_latest_experimental and "
    "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=SPAN_ONLY (older instrumentations take `true`, "
    "and write content to logs: export those too)"
)

_START_KEYS = ("starttimeunixnano", "starttime", "starttimestamp", "timeunixnano", "timestamp", "observedtimeunixnano")
_COLUMN = "attributes."  # a table of spans has a column for each attribute


def is_span(record: Fields) -> bool:
    return all(_ids(record)) or ("body" in record and "timeunixnano" in record)


def read_span(record: Fields, raw: dict[str, Any]) -> Span:
    trace, name = _ids(record)
    attributes = _attributes(first(record, "attributes", "tags", "spanattributes"))
    for key, value in raw.items():
        if key.startswith((_COLUMN, "gen_ai.")):
            attributes[key.removeprefix(_COLUMN)] = value

    span = Span(trace, name, SOURCE, thread=genai.thread_of(attributes))
    if "body" in record or "eventname" in record:
        _read_log_record(span, record)
        return span

    events = [_event(fields_of(event)) for event in listed(first(record, "events", "spanevents", "logs"))]
    span.parent = _parent(record)
    span.name = genai.tool_name_of(attributes) or first_text(attributes, "gen_ai.agent.name")
    span.name = span.name or first_text(record, "name", "operationname", "spanname")
    span.start = seconds(first(record, *_START_KEYS))
    span.answers = genai.call_id_of(attributes)
    span.scores = genai.scores_in([Event("", attributes), *events])
    phoenix_kind = genai.kind_of({"openinference.span.kind": record.get("spankind")})
    span.kind = genai.kind_of(attributes) or phoenix_kind or _implied_kind(span, events)
    if span.kind is Kind.TOOL:
        span.exchange = genai.result_in(attributes, events)
    elif span.kind:
        span.exchange = genai.exchange_in(attributes, events)
    return span


def _implied_kind(span: Span, events: list[Event]) -> Kind | None:
    if any(map(genai.holds_message, events)):
        return Kind.MODEL
    return None if span.parent else Kind.AGENT


def _read_log_record(span: Span, record: Fields) -> None:
    event = _event(record)
    span.is_event = True
    span.scores = genai.scores_in([event])
    span.start = seconds(first(record, *_START_KEYS))
    if genai.holds_message(event):
        span.kind = Kind.MODEL
        span.exchange = genai.exchange_in({}, [event])


def _ids(record: Fields) -> tuple[str, str]:
    holder = {**fields_of(record.get("context")), **record}
    trace = first_text(holder, "traceid", "context.traceid")
    span = first_text(holder, "spanid", "context.spanid")
    return trace.removeprefix("0x"), span.removeprefix("0x")


def _parent(record: Fields) -> str:
    parent = first_text(record, "parentspanid", "parentid")
    for reference in listed(record.get("references")):
        parent = parent or first_text(fields_of(reference), "spanid")
    return parent.removeprefix("0x")


def _event(record: Fields) -> Event:
    attributes = _attributes(first(record, "attributes", "fields"))
    body = _value(record.get("body")) or attributes.get("gen_ai.event.content")
    attributes.update(genai.flattened(body))
    name = first_text(record, "eventname", "name") or first_text(attributes, "event.name", "event")
    return Event(name, attributes)


def _attributes(value: Any) -> Attributes:
    value = decoded(value)
    if isinstance(value, list):
        value = _pairs(value)
    return genai.flattened(value)


def _pairs(pairs: list[Any]) -> dict[str, Any]:
    return {pair["key"]: _value(pair.get("value")) for pair in pairs if isinstance(pair, dict)}


def _value(value: Any) -> Any:
    """Take a value out of the object that OTLP wraps it in to give its type."""
    if not isinstance(value, dict) or len(value) != 1:
        return value
    [(kind, inner)] = fields_of(value).items()
    if kind == "arrayvalue":
        return [_value(item) for item in inner.get("values", [])]
    if kind == "kvlistvalue":
        return _pairs(inner.get("values", []))
    if kind == "intvalue":
        return int(inner)
    if kind in ("stringvalue", "doublevalue", "boolvalue", "bytesvalue"):
        return inner
    return value
