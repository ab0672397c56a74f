"""Continue from a boundary in the user's own graph, in a restored environment."""

import base64
import copy
import json
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

from langchain_core.messages import AIMessage, BaseMessage
from langgraph.checkpoint.base import empty_checkpoint
from langgraph.graph import START, StateGraph
from langgraph.prebuilt import ToolNode
from pydantic import TypeAdapter

from pairctx.middleware import Extract, Policy
from pairctx.middleware._actions import ErrorRule, actions_in
from pairctx.middleware._agent_tools import COMPACT, RECALL
from pairctx.middleware._content import full_text, text_of
from pairctx.middleware._data import as_data, is_data
from pairctx.middleware._entries import as_message
from pairctx.middleware._state import STATE_KEY
from pairctx.triggers import Never

from .._episodes import Play, Suite, max_steps, name_of_suite, opened
from .._jobs import Diverged, Meter
from .._log import Boundary, Encoder, block_of, message_from
from .cases import Arm, Case

_OFF = Policy(Never(), Extract())


@dataclass(frozen=True)
class Live:
    suite: Suite
    tasks: frozenset[str]
    is_error: ErrorRule
    mode: ClassVar[str] = "live"

    @property
    def agent(self) -> str:
        return name_of_suite(self.suite)

    def obstacle(self, case: Case) -> str | None:
        boundary = case.boundary
        if not boundary.replayable_live:
            return "it is redacted" if boundary.redacted else "it was made by a simulation"
        if case.task not in self.tasks:
            return "its task is not in the suite: set pairctx_task in the config"
        if boundary.namespace:
            return "it is inside a subgraph, whose parent's state was not logged"
        return "its step was started by Send" if "<send>" in boundary.scheduled else None

    def continuation(self, case: Case, arm: Arm, meter: Meter, encoder: Encoder) -> tuple[dict[str, Any], list[Any]]:
        boundary = case.boundary
        with opened(self.suite, case.task) as episode:
            given = episode.input.get(boundary.messages_key, [])
            taken = boundary.step - sum(
                as_message(m).type == "ai" for m in (given if isinstance(given, list) else [given])
            )
            play = Play(episode, _OFF, boundary.thread, case.task, max(max_steps(episode) - taken, 1), meter)
            play.refuse_requests()
            state = partial(_typed_state, boundary, play.graph, episode.input)
            if boundary.snapshot is not None and hasattr(episode, "restore"):
                episode.restore(base64.b64decode(boundary.snapshot))
            else:
                self._run_recorded_calls(case, play, episode.tools, state())
            _write_checkpoint(play, boundary, {**state(), STATE_KEY: _compaction_state(boundary, arm)})
            result = play.run(None)
            start = len(boundary.transcript)
            for _, outcome in play.taken[:1]:
                if [full_text(as_message(m)) for m in outcome.messages] != list(map(full_text, case.view(arm))):
                    raise Diverged("the suite's graph does not give its model the logged view")
                start = len(outcome.messages) if outcome.replaces else start
            messages = play.messages[start:]
        return result | {"actions": case.marks(actions_in(map(as_message, messages)), self.is_error)}, messages

    def _run_recorded_calls(self, case: Case, play: Play, tools: Any, state: dict[str, Any]) -> None:
        """In a small graph, so that tools get the state, context and store that they ask for."""
        key, builder = case.boundary.messages_key, play.graph.builder
        small: Any = StateGraph(builder.state_schema, builder.context_schema)
        small.add_node("tools", ToolNode(tools, messages_key=key, handle_tool_errors=True)).add_edge(START, "tools")
        graph = small.compile(store=play.graph.store)
        for number, action in enumerate(actions_in(case.history), 1):
            if action.result is None or action.name in (RECALL, COMPACT) or not isinstance(action.args, dict):
                continue
            caller = AIMessage("", tool_calls=[{"name": action.name, "args": action.args, "id": "restoring"}])
            input = {**state, key: [caller]}
            answer = as_message(play.invoke(graph, input.copy)[key][-1])
            if not self._matches(answer, action.result):
                raise Diverged(f"call {number}, to {action.name}, gave another result than the recorded one")

    def _matches(self, answer: BaseMessage, recorded: BaseMessage) -> bool:
        """Each graph words a tool's exception in its own way, so any two errors match."""
        both_failed = self.is_error(answer) and self.is_error(recorded)
        return both_failed or text_of(answer.content) == text_of(recorded.content) or _same_json(answer, recorded)


def _same_json(answer: BaseMessage, recorded: BaseMessage) -> bool:
    """A hand-written tool node may print a result with str(), where ToolNode writes JSON."""
    try:
        return str(json.loads(answer.text)) == str(recorded.text) or json.loads(answer.text) == json.loads(
            recorded.text
        )
    except ValueError:
        return False


def _typed_state(boundary: Boundary, graph: Any, first_input: dict[str, Any]) -> dict[str, Any]:
    """The log holds plain data. The graph's own schema says what each value was."""
    if missing := [name for name in (boundary.messages_key, *boundary.state) if name not in graph.channels]:
        raise Diverged(f"the suite's graph has no state key {missing[0]!r}")
    state = copy.deepcopy({**boundary.state, boundary.messages_key: boundary.transcript})
    for key in boundary.converted:
        state[key] = _typed(state[key], graph.channels[key].ValueType, first_input.get(key))
        if is_data(state[key]):
            raise Diverged(
                f"the state's {key!r} is not JSON data, and its type annotation does not say how to rebuild it"
            )
    return state


def _typed(logged: Any, annotation: Any, first: Any) -> Any:
    if as_data(first) == logged:  # it never changed, which also serves a client or a connection
        return first
    with suppress(Exception):
        if logged and all("response_metadata" in item for item in logged):
            return list(map(message_from, logged))
    with suppress(Exception):
        return TypeAdapter(annotation).validate_python(logged)
    return logged


def _compaction_state(boundary: Boundary, arm: Arm) -> dict[str, Any]:
    outline = boundary.outlines[arm]
    texts = {"block": getattr(boundary, arm), "embedded": boundary.transcript}
    return outline | {name: block_of(messages) if name in outline else "" for name, messages in texts.items()}


def _write_checkpoint(play: Play, boundary: Boundary, values: dict[str, Any]) -> None:
    """A checkpoint in which the boundary's own step is due, so that no node before it runs again."""
    if missing := [node for node in boundary.scheduled if node not in play.graph.nodes]:
        raise Diverged(f"the suite's graph has no node {missing[0]!r}")
    saver, checkpoint = play.graph.checkpointer, empty_checkpoint()
    checkpoint["channel_values"] = values | {f"branch:to:{node}": None for node in boundary.scheduled}
    versions = checkpoint["channel_versions"] = dict.fromkeys(
        checkpoint["channel_values"], saver.get_next_version(None, None)
    )
    config = {"configurable": {"thread_id": boundary.thread, "checkpoint_ns": ""}}
    saver.put(config, checkpoint, {"source": "update", "step": 0}, versions)
