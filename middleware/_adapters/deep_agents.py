"""What we know of deepagents, which is no dependency of ours."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from .._engine import EarlierSummary
from .._messages import Entry
from .neighbours import is_a

SUMMARISER_NAME = "SummarizationMiddleware"
"""`create_deep_agent` puts a middleware of this name in the place of its own summariser."""

EVENT_KEY = "_summarization_event"
"""Its summariser keeps the transcript whole, and stores here a summary and how many messages that stands for."""

_EVICTED = "lc_evicted_to"
"""It marks a large user message that is now in a file. Such a message is cut down to a preview for each request."""


def is_its_summariser(middleware: Any) -> bool:
    return is_a(middleware, "_DeepAgentsSummarizationMiddleware")


def task_tools(stack: Sequence[Any]) -> list[Any]:
    """The tools that hold a deep agent's subagents."""
    return [tool for middleware in stack if is_a(middleware, "SubAgentMiddleware") for tool in middleware.tools]


def with_summarisers_replaced(value: Any, make_ours: Callable[[], Any]) -> Any:
    """If the value is the table from which subagents are built again for a response format, put ours in it."""
    if type(value) is not dict or not value or not all(map(_is_subagent, value.values())):
        return value
    table = {}
    for name, subagent in value.items():
        table[name] = dict(subagent)
        if "middleware" in subagent:
            stack = subagent["middleware"]
            table[name]["middleware"] = [make_ours() if is_its_summariser(item) else item for item in stack]
    has_summariser = any(is_its_summariser(item) for spec in value.values() for item in spec.get("middleware", ()))
    return table if has_summariser else value


def earlier_summary(state: Mapping[str, Any], transcript: Sequence[Any]) -> EarlierSummary:
    """The summary that deepagents has paid for. It is of no use if middleware has taken out messages that it counts."""
    event = state.get(EVENT_KEY)
    if not event or not 0 < event["cutoff_index"] < len(state["messages"]) <= len(transcript):
        return EarlierSummary()
    return EarlierSummary(event["summary_message"].text, event["cutoff_index"])


def as_it_was_shown(entry: Entry) -> Any:
    """A message that we rewrote, to be stored. It is a preview already, and a second one would cut our block out."""
    if _EVICTED in entry.message.additional_kwargs:
        return entry.without([_EVICTED]).raw
    return entry.raw


def _is_subagent(value: Any) -> bool:
    return isinstance(value, dict) and {"name", "description"} <= value.keys()
