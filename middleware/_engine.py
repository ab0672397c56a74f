"""The engine: a transcript and its saved state go in, a view and the new state come out.

Every adapter calls this, sync or async, and so does `simulate`.
"""

import asyncio
import logging
import threading
import time
from dataclasses import asdict, replace
from functools import partial

from cachetools import LRUCache

from pairctx.triggers import Decision, Never, Signals
from pairctx.triggers._log import log
from pairctx.triggers._signals import decide

from ._agent_tools import COMPACT, RECALL
from ._background import Background
from ._compaction import Compaction
from ._content import calls_of, to_json
from ._effects import Effect, Effects, run
from ._errors import CompactionError, cause_of, reported_window
from ._events import announce
from ._frame import Frame, measure
from ._guard import Guard, Usage
from ._literals import Finder
from ._plan import Plan
from ._policy import Policy
from ._reader import Reader
from ._recorder import BoundaryRecord
from ._state import State
from ._step import Request, Step
from ._turns import split_turns
from ._view import Layout, View

_REMEMBERED_THREADS = 512
_REMEMBERED_STATES = 4


class Engine:
    def __init__(self, layout: Layout, finder: Finder, timeout: float, raises: bool, background: bool) -> None:
        self.layout, self.finder, self.guard, self._raises = layout, finder, Guard(timeout), raises
        self.background = Background() if background else None
        self.tools: set[str] = set()
        """The names of those of our tools that the application has asked for."""
        # A failed step and a subgraph both lose their checkpointed state, and must not pay for it again.
        self._recent: LRUCache[str, tuple[State, ...]] = LRUCache(_REMEMBERED_THREADS)
        self._reader, self._lock = Reader(), threading.Lock()
        self.warned_of_crowding = False

    def step(self, request: Request, policy: Policy) -> Effects[Step]:
        view, changed = self._read(request)
        request = self._with_agents_request(request, view)
        signals = measure(view, request.frame, policy.tool_kinds)
        decision, shadows = self._decide(request, policy, signals), self._ask_shadows(request, policy, signals)
        compaction = Compaction(request, policy, view, signals, decision, self.finder)
        if not decision.compact or not view.has_turns:
            self._draft_ahead(compaction)
            return Step(view, changed, signals, decision, shadows)
        plan = compaction.plan()
        self._warn_if_crowded(request, plan, decision)
        if not plan.worthwhile and not (request.focus is not None and plan.view.cut > view.cut):
            return Step(view, changed, signals, decision, shadows)
        after, boundary = yield from self._compact(compaction, plan)
        self._remember(request.scope, after.state)
        return Step(after, True, signals, decision, shadows, boundary)

    def _read(self, request: Request) -> tuple[View, bool]:
        view = self._reader.extend(request.scope, request.transcript, request.saved)
        with self._lock:
            recent = self._recent.get(request.scope, ())
        if view and not (recent and recent[0].boundaries > view.state.boundaries):
            return view, False
        view, changed = self._restore(request, recent)
        if not changed:
            self._reader.remember(request.scope, request.transcript, request.saved, view)
        return view, changed

    def _restore(self, request: Request, recent: tuple[State, ...]) -> tuple[View, bool]:
        """The view under the latest state that still describes the transcript, and whether it needs saving."""
        saved = View(split_turns(request.transcript), self._load(request), self.layout)
        current = saved.is_current()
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
        if request.focus is not None:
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

    def _with_agents_request(self, request: Request, view: View) -> Request:
        if COMPACT in self.tools and view.turns and not request.overflow and view.steps > view.state.step:
            for call in calls_of(view.turns[view.newest].entries[0].message):
                if call["name"] == COMPACT and isinstance(call["args"], dict):
                    return replace(request, focus=str(call["args"].get("focus", "")))
        return request

    def _draft_ahead(self, compaction: Compaction) -> None:
        scope, policy, budget = compaction.request.scope, compaction.policy, compaction.decision.budget
        background = self.background if compaction.needs_model and compaction.view.has_turns else None
        if background and budget and background.wants(scope, compaction.view, policy, budget):
            plan = compaction.plan()
            if plan.worthwhile and not plan.crowded:
                write = partial(self.guard.compress, policy.compressor, compaction.span(plan))
                background.start(scope, plan.view, policy, lambda usage: run(write(usage)))

    def _compact(self, compaction: Compaction, plan: Plan) -> Effects[tuple[View, BoundaryRecord]]:
        request, policy = compaction.request, compaction.policy
        announce(logging.DEBUG, "pairctx.compaction.start", **compaction.event)
        started, usage, summary, fallback = time.monotonic(), Usage(), compaction.view.state.summary, None
        draft = self.background.take(request.scope, compaction.view, policy) if self.background else None
        early = compaction.plan(draft.cut) if draft and not request.overflow and request.focus is None else None
        try:
            # A draft is no use if so much has come since that the next boundary would be due at once.
            if (
                self.background
                and draft
                and early
                and early.view.tokens + early.allowance // 2 <= early.budget * 9 // 10
            ):
                summary = yield Effect(draft.summary.result, lambda: asyncio.wrap_future(draft.summary))
                plan, usage = early, draft.usage
                self.background.adopted(draft)
            elif plan.folded and compaction.needs_model:
                summary = yield from self.guard.compress(policy.compressor, compaction.span(plan), usage)
        except Exception as error:
            self.failed("compressor", error, request.thread)
            fallback = cause_of(error)
        after = yield Effect(
            partial(compaction.settled, plan, summary, fallback is not None, self._note(request.frame))
        )
        seconds = time.monotonic() - started
        ending = {"tokens_after": after.tokens, "duration": round(seconds, 3), "fallback": fallback}
        announce(logging.INFO, "pairctx.compaction.end", **compaction.event, **ending)
        return after, compaction.record(after, fallback, seconds, usage)

    def _note(self, frame: Frame) -> str:
        has_recall = RECALL in self.tools and (not frame.tools or RECALL in to_json(frame.tools))
        return f"The tool {RECALL} can search those turns." if has_recall else ""

    def failed(self, stage: str, error: Exception, thread: str | None) -> None:
        announce(logging.WARNING, "pairctx.compaction.failed", thread=thread, stage=stage, cause=cause_of(error))
        if self._raises:
            raise CompactionError(f"the {stage} failed: {cause_of(error)}") from error

    def _warn_if_crowded(self, request: Request, plan: Plan, decision: Decision) -> None:
        if plan.crowded and decision.budget and not self.warned_of_crowding:
            self.warned_of_crowding = True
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
