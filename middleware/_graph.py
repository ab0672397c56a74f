"""What the adapters need to know about the graph that they run in."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal
from uuid import uuid4

from langchain_core.messages import HumanMessage, RemoveMessage
from langchain_core.runnables import ensure_config
from langgraph.channels import BaseChannel, BinaryOperatorAggregate
from langgraph.graph.message import REMOVE_ALL_MESSAGES
from langgraph.runtime import get_runtime

from ._errors import SettingsError
from ._frame import Frame
from ._state import STATE_KEY
from ._step import Request

Reducer = Literal["none", "merge", "append"]


def latest(_: Any, new: Any) -> Any:
    """Our channel's reducer, so that model nodes which run in parallel can each write to it."""
    return new


SavedState = Annotated[dict[str, Any], latest]


def state_channel() -> BaseChannel[Any, Any, Any]:
    channel = BinaryOperatorAggregate(dict, latest)
    channel.key = STATE_KEY
    return channel


def read_request(transcript: Sequence[Any], saved: Mapping[str, Any] | None, frame: Frame) -> Request:
    info = get_runtime().execution_info
    thread = str(info.thread_id) if info and info.thread_id is not None else None
    first = next((message for message in transcript if isinstance(message, HumanMessage)), None)
    scope = thread or (first and first.id) or (info.task_id if info else uuid4().hex)
    return Request(transcript, saved, frame, thread, scope)


def running_channels() -> Mapping[str, Any]:
    """The channels of the graph that is running.

    LangGraph has no public way for a node to see beyond its input schema, so this is the one place
    that reaches into it. Widening that schema instead would change what routers, cache keys and
    error handlers are given.
    """
    read = ensure_config()["configurable"].get("__pregel_read")
    return next((bound for bound in getattr(read, "args", ()) if isinstance(bound, Mapping)), {})


def reducer_of(channel: Any) -> Reducer:
    """How a channel takes a write, found by trying one, since a reducer may be any function."""
    old, new = HumanMessage("old", id="old"), HumanMessage("new", id="new")

    def after(*write: Any) -> list[Any]:
        trial = channel.from_checkpoint([old])
        trial.update([list(write)])
        return list(trial.get())

    try:
        if after(new) == [new]:
            return "none"
        return "merge" if after(RemoveMessage(REMOVE_ALL_MESSAGES), new) == [new] else "append"
    except Exception:
        return "append"


def require_replaceable(key: str, reducer: Reducer) -> None:
    if reducer == "append":
        raise SettingsError(
            f"the reducer of {key!r} only appends, so the transcript cannot be replaced: "
            "use add_messages, or wrap() with transcript='keep'"
        )
