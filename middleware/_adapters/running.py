"""Read the engine's request from the graph that is running."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import count
from typing import Any, NamedTuple
from uuid import uuid4

from cachetools import LRUCache, cached
from langchain_core.messages import HumanMessage
from langgraph.config import get_config
from langgraph.runtime import get_runtime

from .._engine import GraphState, Request, Site
from .._messages import as_data, is_data
from .._view import STATE_KEY, Frame
from .channels import HOOK_VIEW_KEY
from .internals import SEND, callers_options, parent_namespace, running_channels, running_values, scheduled_nodes


class _Run(NamedTuple):
    channel: object
    """It is kept so that its id cannot pass to another run's."""
    name: str
    steps: Iterator[int]


def read_request(
    transcript: Sequence[Any], saved: Mapping[str, Any] | None, frame: Frame, messages_key: str, *, replaces: bool
) -> Request:
    config = get_config()
    options = config["configurable"]
    execution = get_runtime().execution_info
    run = _run_of(running_channels().get(STATE_KEY) or object())
    thread_id = _text_or_none(options.get("thread_id"))
    site = Site(
        task=_text_or_none(options.get("pairctx_task")),
        checkpoint=execution.checkpoint_id if execution else None,
        namespace=parent_namespace(options),
        node=config["metadata"].get("langgraph_node"),
        messages_key=messages_key,
    )
    return Request(
        transcript=transcript,
        saved=saved,
        frame=frame,
        thread_id=thread_id,
        log_name=thread_id or run.name,
        cache_key=thread_id or _id_of_first_user_message(transcript) or run.name,
        site=site,
        override=options.get("pairctx_policy"),
        focus=_callers_focus(options.get("pairctx_compact"), run),
        replaces=replaces,
        read_graph_state=partial(_graph_state, messages_key),
        read_options=callers_options,
    )


def runs_alone() -> bool:
    scheduled = scheduled_nodes()
    return len(scheduled) == 1 and SEND not in scheduled


@cached(LRUCache(1_024), key=lambda channel: id(channel), lock=threading.Lock())
def _run_of(channel: object) -> _Run:
    """Each run of a graph has channels of its own."""
    return _Run(channel, f"run-{uuid4().hex}", count())


def _callers_focus(asked: object, run: _Run) -> str | None:
    """A request in the config is met once for the call, not at every step of it."""
    if not asked or next(run.steps) > 0:
        return None
    return asked if isinstance(asked, str) else ""


def _id_of_first_user_message(transcript: Sequence[Any]) -> str | None:
    for message in transcript:
        if isinstance(message, HumanMessage):
            return message.id
    return None


def _text_or_none(value: object) -> str | None:
    return None if value is None else str(value)


def _graph_state(messages_key: str) -> GraphState:
    ours = (messages_key, STATE_KEY, HOOK_VIEW_KEY)
    values = {name: value for name, value in running_values().items() if name not in ours}
    converted = [name for name, value in values.items() if not is_data(value)]
    return GraphState(values=as_data(values), converted=converted, scheduled=scheduled_nodes())
