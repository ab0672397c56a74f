"""What the adapters need to know about the graph that they run in."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import count
from typing import Annotated, Any, Literal, NamedTuple
from uuid import uuid4

from cachetools import LRUCache, cached
from langchain_core.messages import HumanMessage, RemoveMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.channels import BaseChannel, BinaryOperatorAggregate, UntrackedValue
from langgraph.config import get_config
from langgraph.graph.message import REMOVE_ALL_MESSAGES
from langgraph.runtime import get_runtime

from ._data import as_data, is_data
from ._errors import SettingsError
from ._frame import Frame
from ._recorder import GraphState, Site
from ._state import STATE_KEY
from ._step import Request

_SEND = "<send>"
Reducer = Literal["none", "merge", "append"]


def latest(_: Any, new: Any) -> Any:
    """Our channel's reducer, so that model nodes which run in parallel can each write to it."""
    return new


SavedState = Annotated[dict[str, Any], latest]


def state_channel() -> BaseChannel[Any, Any, Any]:
    channel = BinaryOperatorAggregate(dict, latest)
    channel.key = STATE_KEY
    return channel


def read_request(transcript: Sequence[Any], saved: Mapping[str, Any] | None, frame: Frame, key: str) -> Request:
    config, info = get_config(), get_runtime().execution_info
    options = config["configurable"]
    thread, task = (None if options.get(name) is None else str(options[name]) for name in ("thread_id", "pairctx_task"))
    first = next((message for message in transcript if isinstance(message, HumanMessage)), None)
    run = _run_of(running_channels().get(STATE_KEY) or object())
    name = thread or run.name
    scope = thread or (first and first.id) or name
    site = Site(
        task=task,
        checkpoint=info.checkpoint_id if info else None,
        namespace=options.get("checkpoint_ns", "").rpartition("|")[0],
        node=config["metadata"].get("langgraph_node"),
        messages_key=key,
    )
    request = Request(transcript, saved, frame, thread, name, scope, site, options.get("pairctx_policy"))
    if (asked := options.get("pairctx_compact")) and next(run.steps) == 0:  # once for the call, not at every step of it
        return replace(request, focus=asked if isinstance(asked, str) else "")
    return request


class _Run(NamedTuple):
    channel: object
    """Kept so that its id cannot pass to another run's."""
    name: str
    steps: Iterator[int]


@cached(LRUCache(1_024), key=lambda channel: id(channel), lock=threading.Lock())
def _run_of(channel: object) -> _Run:
    """Each run of a graph has channels of its own."""
    return _Run(channel, f"run-{uuid4().hex}", count())


def graph_state(messages_key: str) -> GraphState:
    ours = (messages_key, STATE_KEY, "llm_input_messages")
    values = {
        name: channel.get()
        for name, channel in running_channels().items()
        if name not in ours and not name.startswith(("__", "join:", "branch:"))
        if channel.is_available() and not isinstance(channel, UntrackedValue)
    }
    converted = [name for name, value in values.items() if not is_data(value)]
    return GraphState(values=as_data(values), converted=converted, scheduled=_scheduled())


def runs_alone() -> bool:
    return len(_scheduled()) == 1 and _SEND not in _scheduled()


def _scheduled() -> list[str]:
    """The nodes that run in this step of the graph. Tasks made by `Send` go under one name."""
    due = [name for name, channel in running_channels().items() if channel.is_available()]
    edges = [name.rpartition(":")[2] for name in due if name.startswith(("branch:to:", "join:"))]
    return list(dict.fromkeys(edges)) + [_SEND] * ("__pregel_tasks" in due)


def running_channels() -> Mapping[str, Any]:
    """The channels of the graph that is running.

    LangGraph has no public way for a node to see beyond its input schema, so this is the one place
    that reaches into it. Widening that schema instead would change what routers, cache keys and
    error handlers are given.
    """
    read = (var_child_runnable_config.get() or {}).get("configurable", {}).get("__pregel_read")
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


@contextmanager
def inherited(config: RunnableConfig) -> Iterator[None]:
    """Most nodes call their model with no config, and it then takes the one in this variable."""
    token = var_child_runnable_config.set(config)
    try:
        yield
    finally:
        var_child_runnable_config.reset(token)
