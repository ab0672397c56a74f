"""The node that `wrap` puts in place of the user's model node. It runs the original on the view."""

import operator
import threading
from collections.abc import Sequence
from contextlib import suppress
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

from .._engine import Engine, Outcome, Request
from .._io import Operation, Routine, inherited
from .._messages import Binding, Entry, reply_limit, schemas_of, window_in_call
from .._view import Frame, View
from .channels import Reducer
from .handback import replacement, restore
from .nodes import Node
from .running import read_request, runs_alone
from .updates import map_writes, value_of, with_value

_MOST_BYTES_OF_FRAMES = 64 * 2**20
_LEAST_CHARGE = 2**14
_MESSAGES_AT_EACH_END = 8


class ModelNode(Node):
    def __init__(self, original: Runnable[Any, Any], engine: Engine, key: str, reducer: Reducer) -> None:
        self.name = original.name
        if isinstance(original, RunnableLambda):
            # Under the node's own name, LangGraph would stream the view that it hands back.
            original = original.with_config(run_name=f"{original.get_name()} on the view")
        self._original = original
        self._engine = engine
        self._key = key
        self._reducer = reducer
        # A system prompt may hold one user's data, so each conversation sees only its own.
        self._frames = LRUCache[str, Frame](_MOST_BYTES_OF_FRAMES, _charge_for)
        self._lock = threading.Lock()

    def routine(self, state: Any, config: RunnableConfig) -> Routine[Any]:
        transcript = value_of(state, self._key)
        if not isinstance(transcript, list | tuple) or not transcript:
            return (yield _invocation(self._original, state, config))
        request = self._request(list(transcript))
        call = _NodeCall(self._original, state, config, request)
        try:
            result, outcome = yield from self._engine.step(request, call)
        except ParentCommand as handoff:  # from an agent that the node called with the view
            if call.outcome and not call.outcome.replaces:
                handoff.args = (self._restored(handoff.args[0], call.outcome, request),)
            raise
        finally:
            self._remember_frame(request, call.frame)

        update = outcome.update
        if outcome.view and outcome.replaces:
            result = self._replacing(result, outcome.view, update)
        else:
            result = self._restored(result, outcome, request)
        return _with_update(result, update)

    def _request(self, transcript: list[Any]) -> Request:
        # Replacing waits for a step that has the transcript to itself, or it would undo its neighbours' writes.
        replaces = self._engine.settings.replaces and runs_alone()
        request = read_request(transcript, Frame(), self._key, replaces=replaces)
        with self._lock:
            return replace(request, frame=self._frames.get(request.conversation, request.frame))

    def _remember_frame(self, request: Request, frame: Frame) -> None:
        if frame is not request.frame:
            with self._lock, suppress(ValueError):  # too large to keep
                self._frames[request.conversation] = frame

    def _replacing(self, result: Any, view: View, update: dict[str, Any]) -> Any:
        """Have the node's first write take the view with it. If it makes none, the view goes into `update`."""
        is_written = False

        def with_view(write: Any) -> Any:
            nonlocal is_written
            if is_written:
                return write
            is_written = True
            return replacement(view, self._reducer, write)

        result = map_writes(result, self._key, with_view)
        if not is_written:
            update[self._key] = replacement(view, self._reducer)
        return result

    def _restored(self, result: Any, outcome: Outcome, request: Request) -> Any:
        if not outcome.view or outcome.view.messages == request.transcript:
            return result
        restored = partial(restore, view=outcome.view, transcript=request.transcript, reducer=self._reducer)
        return map_writes(result, self._key, restored, handoffs=True)


def _charge_for(frame: Frame) -> int:
    """A frame holds its text a few times over: as given, as JSON, and as entries."""
    return _LEAST_CHARGE + 4 * sum(len(str(entry.message.content)) for entry in frame.entries)


def _with_update(result: Any, update: dict[str, Any]) -> Any:
    if not update:
        return result
    if isinstance(result, dict):
        return {**result, **update}
    if isinstance(result, list | tuple):
        return [*result, Command(update=update)]
    return [result, Command(update=update)]


class _NodeCall(BaseCallbackHandler):
    """Runs the user's node. The system prompt and tools live inside it, so they are learnt from its model call."""

    run_inline = True

    def __init__(self, node: Runnable[Any, Any], state: Any, config: RunnableConfig, request: Request) -> None:
        self.frame = request.frame
        self.outcome: Outcome | None = None
        self._node = node
        self._state = state
        self._config = config
        self._key = request.site.messages_key
        self._transcript = request.transcript
        self._longest_request = 0

    def operation(self, outcome: Outcome) -> Operation:
        self.outcome = outcome
        self._longest_request = 0
        config = merge_configs(self._config, {"callbacks": [self]})
        return _invocation(self._node, self._state_with(outcome.messages), config)

    def reply_in(self, result: Any) -> Sequence[Any]:
        writes: list[Any] = []
        map_writes(result, self._key, writes.append)
        if not writes:
            return []
        written = getattr(writes[0], "value", writes[0])  # an Overwrite holds its messages in `value`
        last = written[-1:] if isinstance(written, list) else [written]
        sent = set(map(id, self.outcome.messages if self.outcome else ()))
        return [message for message in last if id(message) not in sent and Entry.read(message).role == "assistant"]

    def on_chat_model_start(self, serialized: Any, messages: list[list[BaseMessage]], **kwargs: Any) -> None:
        sent = messages[0]
        if not sent or len(sent) < self._longest_request:
            return  # a side call, such as a classifier's
        self._longest_request = len(sent)
        parameters = kwargs.get("invocation_params") or {}
        metadata = kwargs.get("metadata") or {}
        frame = Frame(
            system=self._nodes_own_prompts(sent),
            tools=schemas_of(parameters.get("tools") or ()),
            model=metadata.get("ls_model_name"),
            window=window_in_call(serialized, parameters),
            reply_tokens=reply_limit(parameters),
            observed=True,
            binding=Binding.of_call(parameters, sent[-1]),
        )
        if frame != self.frame:  # an equal one has been read and counted
            self.frame = frame

    def _state_with(self, messages: list[Any]) -> Any:
        is_the_transcript = len(messages) == len(self._transcript) and all(
            map(operator.is_, messages, self._transcript)
        )
        if is_the_transcript:
            return self._state
        if isinstance(value_of(self._state, self._key), tuple):
            return with_value(self._state, self._key, tuple(messages))
        return with_value(self._state, self._key, list(messages))

    def _nodes_own_prompts(self, sent: list[BaseMessage]) -> list[BaseMessage]:
        view = self.outcome.view if self.outcome else None
        in_view = [entry.message for entry in view.system] if view else []
        if len(sent) >= 2 * _MESSAGES_AT_EACH_END:
            # A node puts its own prompt first or last, so the turns between need no look.
            sent = sent[:_MESSAGES_AT_EACH_END] + sent[-_MESSAGES_AT_EACH_END:]
        return [message for message in sent if isinstance(message, SystemMessage) and message not in in_view]


def _invocation(node: Runnable[Any, Any], state: Any, config: RunnableConfig) -> Operation:
    def call() -> Any:
        with inherited(config):
            return node.invoke(state, config)

    async def acall() -> Any:
        with inherited(config):
            return await node.ainvoke(state, config)

    return Operation(call, acall)
