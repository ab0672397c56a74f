"""Our own channel in a graph's state, and how the transcript's channel takes a write."""

from typing import Annotated, Any, Literal

from langchain_core.messages import HumanMessage, RemoveMessage
from langgraph.channels import BaseChannel, BinaryOperatorAggregate
from langgraph.graph.message import REMOVE_ALL_MESSAGES

from .._errors import SettingsError
from .._view import STATE_KEY

Reducer = Literal["none", "merge", "append"]

HOOK_VIEW_KEY = "llm_input_messages"
"""`create_react_agent` sends its model what a pre-model hook writes under this key."""


def latest(_: Any, new: Any) -> Any:
    """Our channel has this reducer so that model nodes which run in parallel can each write to it."""
    return new


SavedState = Annotated[dict[str, Any], latest]


def state_channel() -> BaseChannel[Any, Any, Any]:
    channel = BinaryOperatorAggregate(dict, latest)
    channel.key = STATE_KEY
    return channel


def reducer_of(channel: Any) -> Reducer:
    """How a channel takes a write, found by trying one, since a reducer may be any function."""
    old = HumanMessage("old", id="old")
    new = HumanMessage("new", id="new")

    def after(*write: Any) -> list[Any]:
        trial = channel.from_checkpoint([old])
        trial.update([list(write)])
        return list(trial.get())

    try:
        if after(new) == [new]:
            return "none"
        if after(RemoveMessage(REMOVE_ALL_MESSAGES), new) == [new]:
            return "merge"
    except Exception:
        return "append"
    return "append"


def require_replaceable(key: str, reducer: Reducer) -> None:
    if reducer == "append":
        raise SettingsError(
            f"the reducer of {key!r} only appends, so the transcript cannot be replaced: "
            "use add_messages, or wrap() with transcript='keep'"
        )
