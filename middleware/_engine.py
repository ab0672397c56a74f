"""The engine: a transcript and its saved state go in, a view and the new state come out.

Every adapter calls this, sync or async, and so does `simulate`.
"""

import logging
import threading
import time
from dataclasses import asdict, replace
from functools import partial
from typing import Any

from cachetools import LRUCache

from pairctx.triggers import Decision, Never, Signals
from pairctx.triggers._log import log
from pairctx.triggers._signals import decide

from ._block import settle
from ._compressors import Extract, Span, prompt_of
from ._content import text_of
from ._effects import Effect, Effects
from ._entries import digest
from ._errors import CompactionError, cause_of, reported_window
from ._events import announce
from ._frame import Frame, measure, name_of
from ._guard import Guard, Usage
from ._literals import Finder
from ._plan import Plan, make_plan, plan_trimming
from ._policy import Policy
from ._recorder import BoundaryRecord
from ._state import State
from ._step import Request, Step
from ._trimmers import Trimmer
from ._turns import split_turns
from ._view import Layout, View

_REMEMBERED_THREADS = 512
_REMEMBERED_STATES = 4


class Engine:
    def __init__(self, layout: Layout, finder: Finder, timeout: float, raises: bool) -> None:
        self.layout, self._finder, self.guard, self._raises = layout, finder, Guard(timeout), raises
        # A failed step and a subgraph both lose their checkpointed state, and must not pay for it again.
        self._recent: LRUCache[str, tuple[State, ...]] = LRUCache(_REMEMBERED_THREADS)
        self._lock = threading.Lock()
        self._warned_of_crowding = False

    def step(self, request: Request, policy: Policy) -> Effects[Step]:
        view, changed = self._restore(request)
        signals = measure(view, request.frame, policy.tool_kinds)
        decision = self._decide(request, policy, signals)
        shadows = self._ask_shadows(request, policy, signals)
        if decision.compact and view.has_turns:
            plan = _plan(view, policy, decision)
            self._warn_if_crowded(request, plan, decision)
            if plan.worthwhile or (request.force and plan.folded):
                after, boundary = yield from self._compact(request, policy, view, plan, signals, decision)
                self._remember(request.scope, after.state)
                return Step(after, True, signals, decision, shadows, boundary)
        return Step(view, changed, signals, decision, shadows)

    def _restore(self, request: Request) -> tuple[View, bool]:
        """The view under the latest state that still describes the transcript, and whether it needs saving."""
        saved = View(split_turns(request.transcript), self._load(request), self.layout)
        current = saved.is_current()
        with self._lock:
            recent = self._recent.get(request.scope, ())
        for state in recent:
            view = replace(saved, state=state)
            if (state.boundaries > saved.state.boundaries or not current) and view.is_current():
                return (view if current else view.detached()), True
        return (saved, False) if current else (replace(saved, state=State()).detached(), True)

    def _load(self, request: Request) -> State:
        try:
            return State.load(request.saved) if request.saved else State()
        except Exception as error:  # after a rollback, say; the transcript is enough to start again
            self.failed("state", error, request.thread)
            return State()

    def _decide(self, request: Request, policy: Policy, signals: Signals) -> Decision:
        try:
            decision = decide(policy.trigger, signals)
        except Exception as error:
            self.failed("trigger", error, request.thread)
            decision = Decision(False, "trigger failed")
        if decision.score is not None:
            log(logging.INFO, "pairctx.decision", thread=request.thread, tokens=signals.tokens, **asdict(decision))
        if request.force:
            return replace(decision, compact=True, reason="request")
        if isinstance(policy.trigger, Never):
            return decision
        if request.overflow:
            # There is one retry, and our count has just proved unreliable, so aim well under.
            window = reported_window(request.overflow)
            capacity = min(signals.room(window), signals.tokens) * 3 // 4 if window else signals.tokens // 2
            return replace(decision, compact=True, reason="overflow", capacity=max(capacity, 1))
        capacity = decision.capacity or (signals.room(signals.window) if signals.window else 0)
        if 0 < capacity < signals.tokens and not decision.compact:
            return replace(decision, compact=True, reason="window", capacity=capacity)
        return replace(decision, capacity=capacity or None)

    def _ask_shadows(self, request: Request, policy: Policy, signals: Signals) -> dict[str, Decision]:
        decisions = {}
        for name, trigger in () if request.overflow else policy.shadows.items():
            try:
                decision = decisions[name] = decide(trigger, signals)
            except Exception as error:  # a shadow never acts, not even with on_error="raise"
                log(logging.WARNING, "pairctx.shadow.failed", thread=request.thread, shadow=name, cause=cause_of(error))
            else:
                level = logging.INFO if decision.compact else logging.DEBUG
                log(
                    level,
                    "pairctx.shadow",
                    thread=request.thread,
                    shadow=name,
                    tokens=signals.tokens,
                    **asdict(decision),
                )
        return decisions

    def _compact(
        self, request: Request, policy: Policy, view: View, plan: Plan, signals: Signals, decision: Decision
    ) -> Effects[tuple[View, BoundaryRecord]]:
        compressor, prompt = policy.compressor, prompt_of(policy.compressor)
        event: dict[str, Any] = {
            "thread": request.thread,
            "reason": decision.reason,
            "tokens_before": view.tokens,
            "policy_hash": policy.hash,
            "prompt_hash": prompt and prompt.hash,
        }
        announce(logging.DEBUG, "pairctx.compaction.start", **event)
        started, usage, summary, fallback = time.monotonic(), Usage(), view.state.summary, None
        if plan.folded and not isinstance(compressor, Extract):
            span = self._span(view, plan, request.frame)
            if getattr(compressor, "fills_room", False):
                span = replace(span, max_tokens=plan.allowance)
            try:
                summary = yield from self.guard.compress(compressor, span, usage)
            except Exception as error:
                self.failed("compressor", error, request.thread)
                fallback = cause_of(error)
        finder = replace(self._finder, fields=prompt.fields if prompt else ())
        guarantee = fallback is not None or getattr(compressor, "literals", True)
        after = plan.view
        if not isinstance(compressor, Trimmer):
            after = yield Effect(partial(settle, plan, summary, finder if guarantee else None, request.frame))
        seconds = time.monotonic() - started
        event |= {"tokens_after": after.tokens, "duration": round(seconds, 3), "fallback": fallback}
        announce(logging.INFO, "pairctx.compaction.end", **event)
        model = name_of(getattr(compressor, "model", None))
        # The summary is left out of the id: after a restart it is another text, for the same boundary.
        cut = view.state.boundary, after.state.span, after.state.clips, after.state.masked, view.turns[-1].anchor
        state = replace(
            after.state,
            boundaries=view.state.boundaries + 1,
            boundary=digest(request.name, request.site.node, policy.hash, model, *cut)[:16],
        )
        return replace(after, state=state), BoundaryRecord(
            id=state.boundary,
            previous=view.state.boundary or None,
            index=state.boundaries,
            pre=view.messages,
            post=after.messages,
            summary=state.block,
            outlines={"pre": view.state.outline(), "post": state.outline()},
            tokens_before=view.tokens,
            tokens_after=after.tokens,
            signals=signals,
            decision=decision,
            prompt_hash=event["prompt_hash"],
            compressor_model=model,
            fallback=fallback,
            seconds=seconds,
            usage=usage,
        )

    def _span(self, view: View, plan: Plan, frame: Frame) -> Span:
        # The last request stands in for the span only if it showed all of the previous summary.
        complete = view.state.summary in view.state.block
        prefix = [entry.message for entry in view.entries_before(plan.view.cut, then="user")]
        return Span(
            messages=[entry.message for entry in plan.folded],
            summary=view.state.summary,
            task=text_of(view.task.message.content) if view.task and view.task_is_before(plan.view.cut) else "",
            max_tokens=plan.summary_tokens,
            system=[*frame.system, *(entry.message for entry in view.entries if entry.role == "system")],
            tools=frame.tools,
            prefix=[*frame.system, *prefix] if complete else [],
            count=self.layout.counter.text,
            redact=self._finder.redact,
        )

    def failed(self, stage: str, error: Exception, thread: str | None) -> None:
        announce(logging.WARNING, "pairctx.compaction.failed", thread=thread, stage=stage, cause=cause_of(error))
        if self._raises:
            raise CompactionError(f"the {stage} failed: {cause_of(error)}") from error

    def _warn_if_crowded(self, request: Request, plan: Plan, decision: Decision) -> None:
        if plan.crowded and decision.budget and not self._warned_of_crowding:
            self._warned_of_crowding = True
            log(
                logging.WARNING,
                "pairctx.budget.full",
                thread=request.thread,
                budget=plan.budget,
                verbatim=plan.view.tokens,
            )

    def _remember(self, scope: str, state: State) -> None:
        with self._lock:
            self._recent[scope] = (state, *self._recent.get(scope, ()))[:_REMEMBERED_STATES]


def _plan(view: View, policy: Policy, decision: Decision) -> Plan:
    if isinstance(policy.compressor, Trimmer):
        return plan_trimming(view, policy.compressor, decision.budget, decision.capacity)
    plan = make_plan(view, decision.budget, decision.capacity)
    if plan.crowded and decision.ceiling and view.tokens >= decision.ceiling:
        return make_plan(view, decision.ceiling - 1, decision.capacity)
    return plan
