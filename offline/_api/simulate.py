"""Run the engine over recorded conversations, with no agent model."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, fields
from itertools import takewhile
from typing import Any
from uuid import uuid4

from langchain_core.messages import AIMessage, BaseMessage

from pairctx.middleware import Compactor
from pairctx.middleware._compactor import engine_of
from pairctx.middleware._engine import BoundaryRecord, Request, Site, Step
from pairctx.middleware._io import Operation, run
from pairctx.middleware._messages import calls_of, entries_of, full_text, leaves
from pairctx.middleware._view import STATE_KEY, Frame

from .._importers import Conversation


@dataclass(frozen=True)
class SimulatedBoundary:
    conversation: str
    step: int
    tokens_before: int
    tokens_after: int
    fallback: str | None
    before: list[BaseMessage]
    after: list[BaseMessage]


@dataclass
class Simulation:
    """Token figures are for the view without its system messages, as the budget is."""

    conversations: int = 0
    requests: int = 0
    peak_tokens: int = 0
    peak_tokens_uncompacted: int = 0
    total_tokens: int = 0
    total_tokens_uncompacted: int = 0
    over_budget: int = 0
    over_budget_uncompacted: int = 0
    needed_ids: int = 0
    needed_ids_in_view: int = 0
    compressor_calls: int = 0
    compressor_tokens: int = 0
    boundaries: list[SimulatedBoundary] = field(default_factory=list)

    @property
    def needed_id_recall(self) -> float | None:
        return self.needed_ids_in_view / self.needed_ids if self.needed_ids else None

    def figures(self) -> dict[str, Any]:
        return {
            **{item.name: getattr(self, item.name) for item in fields(self)},
            "boundaries": len(self.boundaries),
            "fallbacks": sum(boundary.fallback is not None for boundary in self.boundaries),
            "needed_id_recall": self.needed_id_recall,
        }


def simulate(conversations: Iterable[Conversation], compactor: Compactor) -> Simulation:
    """Ask the compactor for a view before each recorded reply. The replies stay as they were recorded."""
    result = Simulation()
    for conversation in conversations:
        result.conversations += 1
        for at, step in _steps(conversation, compactor):
            _add_request(result, step, conversation.messages[:at], conversation.messages[at])
            if step.boundary:
                _add_boundary(result, step.boundary, conversation.id)
    return result


def needed_ids(history: Iterable[BaseMessage], reply: BaseMessage) -> list[str]:
    """The reply's id-like arguments that it can only have had from the history."""
    values = [value for call in calls_of(reply) for _, value in leaves(call["args"]) if isinstance(value, str)]
    ids = [value for value in values if len(value) >= 5 and " " not in value and any(map(str.isdigit, value))]
    earlier = "\n".join(map(full_text, history)) if ids else ""
    return [value for value in ids if value in earlier]


def _steps(conversation: Conversation, compactor: Compactor) -> Iterator[tuple[int, Step]]:
    """Each recorded reply's position, with the step that would have come before it."""
    engine = engine_of(compactor)
    frame = Frame(tools=conversation.tools)
    cache_key = uuid4().hex  # two conversations with one id must not share a summary
    saved = None
    for at, message in enumerate(conversation.messages):
        if at == 0 or not isinstance(message, AIMessage):
            continue
        request = Request(
            transcript=conversation.messages[:at],
            saved=saved,
            frame=frame,
            thread_id=conversation.id,
            log_name=conversation.id,
            cache_key=cache_key,
            site=Site(task=conversation.task),
        )
        _, outcome = run(engine.step(request, _Recorded(frame, conversation.messages, at)))
        if outcome.step is None:
            raise ValueError(f"conversation {conversation.id}: compaction failed before message {at + 1}")
        saved = outcome.update.get(STATE_KEY, saved)
        yield at, outcome.step
    if flush := getattr(engine.settings.recorder, "flush", None):
        flush()  # a simulation could outrun the recorder's buffer


@dataclass
class _Recorded:
    """Stands where the agent's model would, and answers with the recorded reply and its results."""

    frame: Frame
    messages: Sequence[BaseMessage]
    at: int

    def operation(self, outcome: object) -> Operation:
        return Operation(lambda: self.messages[self.at])

    def reply_in(self, result: Any) -> Sequence[Any]:
        results = takewhile(lambda message: message.type == "tool", self.messages[self.at + 1 :])
        return [result, *results]


def _add_request(result: Simulation, step: Step, history: Iterable[BaseMessage], reply: BaseMessage) -> None:
    view = step.view
    budget = step.decision.budget
    uncompacted = view.layout.size(entries_of(view.turns))
    result.requests += 1
    result.peak_tokens = max(result.peak_tokens, view.tokens)
    result.peak_tokens_uncompacted = max(result.peak_tokens_uncompacted, uncompacted)
    result.total_tokens += view.tokens
    result.total_tokens_uncompacted += uncompacted
    if budget and view.tokens > budget:
        result.over_budget += 1
    if budget and uncompacted > budget:
        result.over_budget_uncompacted += 1

    needs_compaction = uncompacted > budget if budget else view.state.boundaries > 0
    if needs_compaction:
        ids = needed_ids(history, reply)
        result.needed_ids += len(ids)
        result.needed_ids_in_view += len([value for value in ids if value in view.text])


def _add_boundary(result: Simulation, boundary: BoundaryRecord, conversation: str) -> None:
    result.compressor_calls += boundary.usage.calls
    result.compressor_tokens += boundary.usage.tokens
    simulated = SimulatedBoundary(
        conversation=conversation,
        step=boundary.signals.steps,
        tokens_before=boundary.tokens_before,
        tokens_after=boundary.tokens_after,
        fallback=boundary.fallback,
        before=list(boundary.pre),
        after=list(boundary.post),
    )
    result.boundaries.append(simulated)
