"""The node that `wrap` puts in place of the user's model node. It runs the original on the view."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

from cachetools import LRUCache
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import BaseMessage, SystemMessage
from langchain_core.runnables import Runnable, RunnableConfig
from langchain_core.runnables.config import merge_configs, var_child_runnable_config
from langgraph.types import Command

from ._effects import Effect, Effects
from ._entries import as_message
from ._frame import REPLY_LIMITS, Frame
from ._graph import Reducer, read_request, running_channels
from ._handback import replacement, restore
from ._nodes import Node
from ._runner import Outcome, Runner
from ._state import STATE_KEY
from ._step import Request
from ._tools import schemas_of
from ._updates import map_writes, value_of, with_value


class ModelNode(Node):
    def __init__(self, original: Runnable[Any, Any], runner: Runner, key: str, reducer: Reducer) -> None:
        self.name = original.name
        self._original, self._runner, self._key, self._reducer = original, runner, key, reducer
        # A system prompt may hold one user's data, so each thread sees only its own.
        self._frames: LRUCache[str, Frame] = LRUCache(1_024)
        self._lock = threading.Lock()

    def effects(self, state: Any, config: RunnableConfig) -> Effects[Any]:
        transcript = value_of(state, self._key)
        if not isinstance(transcript, list | tuple) or not transcript:
            return (yield self._call(state, config))
        channel = running_channels().get(STATE_KEY)
        request = read_request(transcript, channel.get() if channel else None, Frame())
        with self._lock:
            request = replace(request, frame=self._frames.get(request.scope, request.frame))
        watcher = _Watcher(request)
        watched = merge_configs(config, {"callbacks": [watcher]})

        def call(messages: list[Any]) -> Effect:
            unchanged = len(messages) == len(transcript) and all(
                a is b for a, b in zip(messages, transcript, strict=True)
            )
            return self._call(state if unchanged else with_value(state, self._key, type(transcript)(messages)), watched)

        try:
            result, outcome = yield from self._runner.call_model(request, call)
        finally:
            with self._lock:
                self._frames[request.scope] = watcher.frame
        return self._applied(result, outcome, request)

    def _call(self, state: Any, config: RunnableConfig) -> Effect:
        def call() -> Any:
            with _inherited(config):
                return self._original.invoke(state, config)

        async def acall() -> Any:
            with _inherited(config):
                return await self._original.ainvoke(state, config)

        return Effect(call, acall)

    def _applied(self, result: Any, outcome: Outcome, request: Request) -> Any:
        view, update = outcome.view, outcome.update
        if view and outcome.replaces:
            pending = [view]  # only the node's first write takes the view with it
            result = map_writes(
                result, self._key, lambda write: replacement(pending.pop(), self._reducer, write) if pending else write
            )
            if pending:
                update[self._key] = replacement(view, self._reducer)
        elif view and view.messages != list(request.transcript):
            restored = partial(restore, view=view, transcript=request.transcript, reducer=self._reducer)
            result = map_writes(result, self._key, restored, handoffs=True)
        if not update:
            return result
        return {**result, **update} if isinstance(result, dict) else [*_each(result), Command(update=update)]


def _each(result: Any) -> list[Any]:
    return list(result) if isinstance(result, list | tuple) else [result]


class _Watcher(BaseCallbackHandler):
    """Learns the system prompt and tools, which live inside the user's node, from its model call."""

    run_inline = True

    def __init__(self, request: Request) -> None:
        self.frame, self._transcript, self._longest = request.frame, request.transcript, 0

    def on_chat_model_start(self, serialized: Any, messages: list[list[BaseMessage]], **kwargs: Any) -> None:
        sent, params = messages[0], kwargs.get("invocation_params") or {}
        if len(sent) < self._longest:
            return  # a side call, such as a classifier's
        self._longest = len(sent)
        system = [message for message in sent if isinstance(message, SystemMessage)]
        own = [m for m in map(as_message, self._transcript) if isinstance(m, SystemMessage)] if system else []
        self.frame = Frame(
            system=[message for message in system if message not in own],
            tools=schemas_of(params.get("tools") or ()),
            model=(kwargs.get("metadata") or {}).get("ls_model_name"),
            reply_tokens=next(filter(None, map(params.get, REPLY_LIMITS)), 0),
        )


@contextmanager
def _inherited(config: RunnableConfig) -> Iterator[None]:
    """Most nodes call their model with no config, and it then takes the one in this variable."""
    token = var_child_runnable_config.set(config)
    try:
        yield
    finally:
        var_child_runnable_config.reset(token)
