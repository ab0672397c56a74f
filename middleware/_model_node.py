"""The node that `wrap` puts in place of the user's model node. It runs the original on the view."""

import operator
import threading
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from cachetools import LRUCache
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import BaseMessage, SystemMessage
from langchain_core.runnables import Runnable, RunnableConfig, RunnableLambda
from langchain_core.runnables.config import merge_configs
from langgraph.errors import ParentCommand
from langgraph.types import Command

from ._effects import Effect, Effects
from ._entries import Entry
from ._frame import REPLY_LIMITS, Frame
from ._graph import Reducer, inherited, read_request, running_channels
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
        if isinstance(original, RunnableLambda):
            # Under the node's own name, LangGraph would stream the view that it hands back.
            original = original.with_config(run_name=f"{original.get_name()} on the view")
        self._original, self._runner, self._key, self._reducer = original, runner, key, reducer
        # A system prompt may hold one user's data, so each thread sees only its own.
        self._frames: LRUCache[str, Frame] = LRUCache(1_024)
        self._lock = threading.Lock()

    def effects(self, state: Any, config: RunnableConfig) -> Effects[Any]:
        transcript = value_of(state, self._key)
        if not isinstance(transcript, list | tuple) or not transcript:
            return (yield _invocation(self._original, state, config))
        channel = running_channels().get(STATE_KEY)
        request = read_request(list(transcript), channel.get() if channel else None, Frame(), self._key)
        with self._lock:
            request = replace(request, frame=self._frames.get(request.name, request.frame))
        call = _NodeCall(self._original, state, config, request)
        try:
            result, outcome = yield from self._runner.where_safe().step(request, call)
        except ParentCommand as handoff:  # from an agent that the node called with the view
            if call.outcome and not call.outcome.replaces:
                handoff.args = (self._restored(handoff.args[0], call.outcome, request),)
            raise
        finally:
            with self._lock:
                self._frames[request.name] = call.frame
        return self._applied(result, outcome, request)

    def _applied(self, result: Any, outcome: Outcome, request: Request) -> Any:
        view, update = outcome.view, outcome.update
        if view and outcome.replaces:
            pending = [view]  # only the node's first write takes the view with it
            result = map_writes(
                result, self._key, lambda write: replacement(pending.pop(), self._reducer, write) if pending else write
            )
            if pending:
                update[self._key] = replacement(view, self._reducer)
        else:
            result = self._restored(result, outcome, request)
        if not update:
            return result
        return {**result, **update} if isinstance(result, dict) else [*_each(result), Command(update=update)]

    def _restored(self, result: Any, outcome: Outcome, request: Request) -> Any:
        if not outcome.view or outcome.view.messages == request.transcript:
            return result
        restored = partial(restore, view=outcome.view, transcript=request.transcript, reducer=self._reducer)
        return map_writes(result, self._key, restored, handoffs=True)


def _each(result: Any) -> list[Any]:
    return list(result) if isinstance(result, list | tuple) else [result]


class _NodeCall(BaseCallbackHandler):
    """Runs the user's node. The system prompt and tools live inside it, so they are learnt from its model call."""

    run_inline = True

    def __init__(self, node: Runnable[Any, Any], state: Any, config: RunnableConfig, request: Request) -> None:
        self._node, self._state, self._config, self._key = node, state, config, request.site.messages_key
        self.frame, self._transcript, self._longest = request.frame, request.transcript, 0
        self.outcome: Outcome | None = None

    def effect(self, outcome: Outcome) -> Effect:
        self.outcome, self._longest, state, messages = outcome, 0, self._state, list(outcome.messages)
        if len(messages) != len(self._transcript) or any(map(operator.is_not, messages, self._transcript)):
            state = with_value(
                state, self._key, tuple(messages) if isinstance(value_of(state, self._key), tuple) else messages
            )
        return _invocation(self._node, state, merge_configs(self._config, {"callbacks": [self]}))

    def reply_in(self, result: Any) -> Sequence[Any]:
        writes: list[Any] = []
        map_writes(result, self._key, writes.append)
        written: Any = next((getattr(write, "value", write) for write in writes), [])
        last = written[-1:] if isinstance(written, list) else [written]
        sent = set(map(id, self.outcome.messages if self.outcome else ()))
        return [message for message in last if id(message) not in sent and Entry.read(message).role == "assistant"]

    def on_chat_model_start(self, serialized: Any, messages: list[list[BaseMessage]], **kwargs: Any) -> None:
        sent, params = messages[0], kwargs.get("invocation_params") or {}
        if len(sent) < self._longest:
            return  # a side call, such as a classifier's
        self._longest = len(sent)
        own = [entry.message for entry in self.outcome.view.system] if self.outcome and self.outcome.view else []
        # A node puts its own prompt first or last, so the turns between need no look.
        ends = sent if len(sent) < 16 else sent[:8] + sent[-8:]
        system = [message for message in ends if isinstance(message, SystemMessage)]
        self.frame = Frame(
            system=[message for message in system if message not in own],
            tools=schemas_of(params.get("tools") or ()),
            model=(kwargs.get("metadata") or {}).get("ls_model_name"),
            reply_tokens=next(filter(None, map(params.get, REPLY_LIMITS)), 0),
            observed=True,
        )


def _invocation(node: Runnable[Any, Any], state: Any, config: RunnableConfig) -> Effect:
    def call() -> Any:
        with inherited(config):
            return node.invoke(state, config)

    async def acall() -> Any:
        with inherited(config):
            return await node.ainvoke(state, config)

    return Effect(call, acall)
