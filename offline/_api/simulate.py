"""Run the engine over recorded conversations, with no agent model."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from itertools import takewhile
from typing import Any
from uuid import uuid4

from langchain_core.messages import AIMessage, BaseMessage

from pairctx.middleware import Compactor
from pairctx.middleware._content import calls_of, full_text, leaves
from pairctx.middleware._effects import Effect, run
from pairctx.middleware._frame import Frame
from pairctx.middleware._recorder import BoundaryRecord, Site
from pairctx.middleware._state import STATE_KEY
from pairctx.middleware._step import Request, Step
from pairctx.middleware._turns import entries_of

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
    saved, frame, runner = None, Frame(tools=conversation.tools), replace(compactor._runner, replaces=False)
    run_id = uuid4().hex  # two conversations with one id must not share a summary
    for at, message in enumerate(conversation.messages):
        if isinstance(message, AIMessage) and at:
            request = Request(
                conversation.messages[:at],
                saved,
                frame,
                conversation.id,
                conversation.id,
                run_id,
                Site(task=conversation.task),
            )
            _, outcome = run(runner.step(request, _Recorded(frame, conversation.messages, at)))
            if outcome.step is None:
                raise ValueError(f"conversation {conversation.id}: compaction failed before message {at + 1}")
            saved = outcome.update.get(STATE_KEY, saved)
            yield at, outcome.step
    if flush := getattr(runner.recorder, "flush", None):
        flush()  # a simulation could outrun the recorder's buffer


@dataclass
class _Recorded:
    """Stands where the agent's model would, and answers with the recorded reply and its results."""

    frame: Frame
    messages: Sequence[BaseMessage]
    at: int

    def effect(self, outcome: object) -> Effect:
        return Effect(lambda: self.messages[self.at])

    def reply_in(self, result: Any) -> Sequence[Any]:
        return [result, *takewhile(lambda message: message.type == "tool", self.messages[self.at + 1 :])]


def _add_request(result: Simulation, step: Step, history: Iterable[BaseMessage], reply: BaseMessage) -> None:
    view, budget = step.view, step.decision.budget
    whole = view.layout.counter.entries(entry for entry in entries_of(view.turns) if entry.role != "system")
    result.requests += 1
    result.peak_tokens = max(result.peak_tokens, view.tokens)
    result.peak_tokens_uncompacted = max(result.peak_tokens_uncompacted, whole)
    result.total_tokens += view.tokens
    result.total_tokens_uncompacted += whole
    if budget:
        result.over_budget += view.tokens > budget
        result.over_budget_uncompacted += whole > budget
    if whole > budget if budget else view.state.boundaries:
        ids = needed_ids(history, reply)
        result.needed_ids += len(ids)
        result.needed_ids_in_view += sum(value in view.text for value in ids)


def _add_boundary(result: Simulation, boundary: BoundaryRecord, conversation: str) -> None:
    result.compressor_calls += boundary.usage.calls
    result.compressor_tokens += boundary.usage.tokens
    sizes, views = (boundary.tokens_before, boundary.tokens_after), (list(boundary.pre), list(boundary.post))
    result.boundaries.append(SimulatedBoundary(conversation, boundary.signals.steps, *sizes, boundary.fallback, *views))
