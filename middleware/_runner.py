"""One step of an agent, as every adapter runs it: compact, call the model, and retry after an overflow."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from ._effects import Effect, Effects
from ._engine import Engine
from ._errors import CompactionError, is_overflow
from ._policy import Policy
from ._state import STATE_KEY
from ._step import Request, Step
from ._view import View, count_steps


@dataclass(frozen=True)
class Outcome:
    messages: list[Any]
    """What the model is sent."""
    step: Step | None
    """None if the engine failed, in which case the model is sent the transcript."""
    replaces: bool
    """Whether the adapter must write the view over the transcript."""

    @property
    def view(self) -> View | None:
        return self.step.view if self.step else None

    @property
    def update(self) -> dict[str, Any]:
        """The write to our channel, if one is due."""
        if not self.step or not (self.step.changed or self.replaces):
            return {}
        view = self.step.view
        state = view.state.after_replacing(view.steps - count_steps(view.entries)) if self.replaces else view.state
        return {STATE_KEY: state.dump()}


@dataclass
class Runner:
    engine: Engine
    policy: Policy
    replaces: bool
    retries_overflow: bool

    def prepare(self, request: Request, policy: Policy | None = None, *, replaces: bool = False) -> Effects[Outcome]:
        try:
            step = yield from self.engine.step(request, policy or self.policy)
        except CompactionError:
            raise
        except Exception as error:
            self.engine.failed("engine", error, request.thread)
            return Outcome(list(request.transcript), None, False)
        state = step.view.state
        replaces = (replaces or self.replaces) and bool(state.span or state.clips)
        return Outcome(step.view.messages, step, replaces)

    def call_model(self, request: Request, call: Callable[[list[Any]], Effect]) -> Effects[tuple[Any, Outcome]]:
        policy = self.policy
        outcome = yield from self.prepare(request, policy)
        try:
            return (yield call(outcome.messages)), outcome
        except Exception as error:
            if not (self.retries_overflow and outcome.view and is_overflow(error)):
                raise
            refused = outcome.view
            outcome = yield from self.prepare(replace(request, saved=refused.state.dump(), overflow=error), policy)
            if not outcome.view or outcome.view.tokens >= refused.tokens:
                raise
        return (yield call(outcome.messages)), outcome
