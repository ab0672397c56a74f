"""One step of an agent, as every adapter runs it: compact, call the model, retry after an overflow, and record."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

from pairctx.triggers._log import log

from ._effects import Effect, Effects
from ._engine import Engine
from ._errors import CompactionError, cause_of, is_overflow
from ._frame import Frame
from ._graph import graph_state, runs_alone
from ._live_policy import LivePolicy
from ._policy import Policy
from ._recorder import GraphState, Recorder, StepRecord
from ._state import STATE_KEY
from ._step import Request, Step
from ._view import View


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
        return {STATE_KEY: (view.state_once_replaced() if self.replaces else view.state).dump()}


class ModelCall(Protocol):
    """The agent's model, as an adapter that makes the call sees it."""

    frame: Frame

    def effect(self, outcome: Outcome) -> Effect: ...

    def reply_in(self, result: Any) -> Sequence[Any]: ...


@dataclass(frozen=True)
class Runner:
    engine: Engine
    policies: LivePolicy
    recorder: Recorder | None
    replaces: bool
    retries_overflow: bool

    def where_safe(self) -> "Runner":
        """Replacing waits for a step that has the transcript to itself, or it would undo its neighbours' writes."""
        return replace(self, replaces=False) if self.replaces and not runs_alone() else self

    def step(self, request: Request, model: ModelCall | None = None) -> Effects[tuple[Any, Outcome]]:
        """The model's result, if there is a model to call, and what it was sent. All of it is under one policy."""
        policy = yield from self.policies.for_request(request)
        outcomes: list[Outcome] = []
        state, result = None, None
        try:
            while True:
                outcome = yield from self._prepare(request, policy)
                if request.overflow and not (outcome.step and outcome.step.boundary):
                    raise request.overflow
                outcomes.append(outcome)
                if self.recorder and outcome.step and outcome.step.boundary:
                    state = state or graph_state(request.site.messages_key)  # before the node can change it
                try:
                    result = (yield model.effect(outcome)) if model else None
                    return result, outcome
                except Exception as error:
                    if request.overflow or not (self.retries_overflow and outcome.view and is_overflow(error)):
                        raise
                    request = replace(request, saved=outcome.view.state.dump(), overflow=error, focus=None)
        finally:
            self._record(request, policy, outcomes, state, model, result)

    def _prepare(self, request: Request, policy: Policy) -> Effects[Outcome]:
        try:
            step = yield from self.engine.step(replace(request, replaces=True) if self.replaces else request, policy)
        except CompactionError:
            raise
        except Exception as error:
            self.engine.failed("engine", error, request.thread)
            return Outcome(list(request.transcript), None, False)
        return Outcome(list(step.view.messages), step, self.replaces and step.view.state.hides_anything)

    def _record(
        self,
        request: Request,
        policy: Policy,
        outcomes: list[Outcome],
        state: GraphState | None,
        model: ModelCall | None,
        result: Any,
    ) -> None:
        steps = [outcome.step for outcome in outcomes if outcome.step]
        if not self.recorder or not steps:
            return
        try:
            view = steps[-1].view
            record = StepRecord(
                thread=request.name,
                site=request.site,
                policy=policy,
                frame=model.frame if model else request.frame,
                transcript=request.transcript,
                versions=view.digests,
                replaced_by=view.messages if outcomes[-1].replaces else None,
                reply=model.reply_in(result) if model and result is not None else [],
                tokens=view.tokens,
                signals=steps[0].signals,
                decision=steps[0].decision,
                shadows=steps[0].shadows,
                boundaries=[step.boundary for step in steps if step.boundary],
                in_force=view.state.boundary or None,
                graph_state=state,
            )
            self.recorder.record(record)
        except Exception as error:
            log(logging.WARNING, "pairctx.record.failed", thread=request.thread, cause=cause_of(error))
