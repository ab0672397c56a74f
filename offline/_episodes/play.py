"""Drive an episode's graph to its end, from its start or from a boundary."""

import asyncio
import copy
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from typing import Any

from langchain_core.messages import HumanMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.pregel import Pregel
from langgraph.types import Command

from pairctx.middleware import Compactor, Compressor, Policy, Recorder, Span
from pairctx.middleware._agent_tools import COMPACT
from pairctx.middleware._effects import Effects
from pairctx.middleware._graph import reducer_of
from pairctx.middleware._guard import Guard, Usage
from pairctx.middleware._runner import ModelCall, Outcome, Runner
from pairctx.middleware._state import STATE_KEY
from pairctx.middleware._step import Request

from .._errors import SuiteError
from .._jobs import Meter
from .suite import compactor_options


class _OutOfSteps(RuntimeError):
    pass


@dataclass(frozen=True)
class _Patient:
    """An agent cannot wait out a rate limit on its compressor, but an experiment can, and must."""

    compressor: Compressor
    meter: Meter

    def compress(self, span: Span, /) -> str:
        return self.meter.patiently(lambda: self.compressor.compress(span))


class _PatientGuard(Guard):
    def __init__(self, meter: Meter) -> None:
        super().__init__(timeout=86_400)  # the work has a time limit of its own
        self._meter = meter

    def compress(self, compressor: Compressor, span: Span, usage: Usage) -> Effects[str]:
        return super().compress(_Patient(compressor, self._meter), span, usage)


def patient_compactor(policy: Policy, meter: Meter, recorder: Recorder | None = None, **options: Any) -> Compactor:
    compactor = Compactor(policy=policy, recorder=recorder, **options)
    compactor._runner.engine.guard = _PatientGuard(meter)
    compactor._runner.engine.warned_of_crowding = True  # or each of thousands of episodes would
    return compactor


@dataclass(frozen=True)
class _CountingRunner(Runner):
    """A step is one call of the agent's model, so steps are counted where every adapter passes."""

    most: int
    at_boundary: Callable[[], None]
    """Called before the user's node runs, since that node may also run tools."""
    taken: list[tuple[Request, Outcome]] = field(default_factory=list)

    def _prepare(self, request: Request, policy: Policy) -> Effects[Outcome]:
        outcome = yield from super()._prepare(request, policy)
        if outcome.step and outcome.step.boundary:
            self.at_boundary()
        return outcome

    def step(self, request: Request, model: ModelCall | None = None) -> Effects[tuple[Any, Outcome]]:
        if len(self.taken) >= self.most:
            raise _OutOfSteps
        result, outcome = yield from super().step(request, model)
        self.taken.append((request, outcome))
        return result, outcome


class Play:
    def __init__(
        self,
        episode: Any,
        policy: Policy,
        thread: str,
        task: str,
        steps: int,
        meter: Meter,
        recorder: Recorder | None = None,
    ) -> None:
        compactor = patient_compactor(policy, meter, recorder, **compactor_options(episode))
        plain = {item.name: getattr(compactor._runner, item.name) for item in fields(Runner)}
        compactor._runner = runner = _CountingRunner(
            **plain, most=steps, at_boundary=getattr(recorder, "at_boundary", lambda: None)
        )
        graph = episode.graph(compactor)
        if not isinstance(graph, Pregel):
            raise SuiteError(f"an episode's graph() must return a compiled graph, not {type(graph).__name__}")
        # In memory only, and with no node cache, which would give every draw the same answer.
        serde = JsonPlusSerializer(pickle_fallback=True, allowed_msgpack_modules=True)
        self.graph: Any = graph.copy({"checkpointer": InMemorySaver(serde=serde), "cache": None})
        own = getattr(episode, "config", None) or {}
        options = {**own.get("configurable", {}), "thread_id": thread, "pairctx_task": task}
        self.config: Any = {**own, "recursion_limit": 50 * (steps + 1), "configurable": options}
        if own.get("callbacks"):
            self.config["callbacks"] = [*own["callbacks"], meter]
        self.context, self.taken = getattr(episode, "context", None), runner.taken
        self._engine = runner.engine
        self._episode, self._meter, self._steps, self._is_async = episode, meter, steps, False

    @property
    def state(self) -> dict[str, Any]:
        return {key: value for key, value in self.graph.get_state(self.config).values.items() if key != STATE_KEY}

    @property
    def messages(self) -> list[Any]:
        return list(self.state.get(self._messages_key, []))

    def refuse_requests(self) -> None:
        """A request to compact overrules any trigger, so turning compaction off takes this too."""
        self._engine.tools.discard(COMPACT)
        self.config["configurable"].pop("pairctx_compact", None)

    def run(self, input: Any) -> dict[str, Any]:
        """Run to the end, and return the reward, the steps and how it ended. None resumes from the checkpoint."""
        ending = "out of steps"
        for _ in range(self._steps + 1):
            if (failure := self._advance(input)) or (input := self.users_reply()) is None:
                ending = failure or "finished"
                break
        if not self.taken and ending == "finished":
            raise SuiteError("the episode's graph ran without the compactor that graph() was given")
        reward = self._episode.reward(self.state)
        if not isinstance(reward, int | float) or not 0 <= reward <= 1:
            raise SuiteError(f"an episode's reward must be a number from 0 to 1, not {reward!r}")
        return {"reward": float(reward), "steps": len(self.taken), "ending": ending}

    def invoke(self, graph: Any, input: Callable[[], Any], **options: Any) -> Any:
        """Sync, unless the graph turns out to have parts that are async only."""
        if not self._is_async:
            try:
                return graph.invoke(input(), self.config, context=self.context, **options)
            except (TypeError, NotImplementedError) as error:
                if "sync" not in str(error).lower():
                    raise
                self._is_async = True
        return asyncio.run(graph.ainvoke(input(), self.config, context=self.context, **options))

    def _advance(self, input: Any) -> str | None:
        pending = [copy.deepcopy(input)]

        def next_input() -> Any:
            """After a failure the graph goes on from its checkpoint, so no earlier step is paid for again."""
            return pending.pop() if pending else None

        try:
            self._meter.patiently(lambda: self.invoke(self.graph, next_input, durability="exit"))
        except _OutOfSteps:
            return "out of steps"
        except Exception as error:
            if self._meter.stopped or self._meter.is_outage(error):
                raise
            return f"error: {type(error).__name__}: {error}"[:300]
        return None

    def users_reply(self) -> Any:
        reply = getattr(self._episode, "reply", None)
        said = self._meter.patiently(lambda: reply(self.state)) if reply else None
        if said is None or isinstance(said, Command) or (isinstance(said, dict) and "role" not in said):
            return said
        messages = said if isinstance(said, list) else [HumanMessage(said) if isinstance(said, str) else said]
        appends = reducer_of(self.graph.channels[self._messages_key]) != "none"
        return {self._messages_key: messages if appends else [*self.messages, *messages]}

    @property
    def _messages_key(self) -> str:
        return self.taken[0][0].site.messages_key if self.taken else "messages"
