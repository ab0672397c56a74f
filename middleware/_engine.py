"""The engine: a transcript and its saved state go in, a view and the new state come out.

Every adapter calls this, sync or async, and so does `simulate`.
"""

import logging
import threading
import time
from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial

from cachetools import LRUCache

from pairctx.triggers import Decision, Never, Signals
from pairctx.triggers._log import log
from pairctx.triggers._signals import decide

from ._actions import actions_in, is_error
from ._agent_tools import COMPACT, RECALL
from ._background import Background
from ._compaction import Compaction
from ._content import to_json
from ._effects import Effect, Effects
from ._errors import CompactionError, cause_of, reported_window
from ._events import announce
from ._frame import measure
from ._guard import Guard, Usage
from ._literals import Finder
from ._plan import Plan
from ._policy import Policy
from ._reader import Reader
from ._recorder import BoundaryRecord
from ._state import State
from ._step import Request, Step
from ._turns import Turn, split_turns
from ._view import Layout, View

_REMEMBERED_THREADS = 512
_REMEMBERED_STATES = 4


class Engine:
    def __init__(self, layout: Layout, finder: Finder, timeout: float, raises: bool, background: bool) -> None:
        self.layout, self.finder, self.guard, self._raises = layout, finder, Guard(timeout), raises
        self.background = Background(self.guard) if background else None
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
            if self.background:
                self.background.start_if_due(compaction)
            return Step(view, changed, signals, decision, shadows)
        plan = compaction.plan()
        self._warn_if_crowded(request, plan, decision)
        if not plan.worthwhile and not (request.focus is not None and plan.view.cut > view.cut):
            return Step(view, changed, signals, decision, shadows)
        after, boundary = yield from self._compact(compaction, plan)
        self._remember(request.scope, after.state)
        return Step(after, True, signals, decision, shadows, boundary)

    def _read(self, request: Request) -> tuple[View, bool]:
        reading = self._reader.take(request.scope, request.transcript)
        view, changed, saved = reading.view, False, request.saved or {}
        with self._lock:
            recent = self._recent.get(request.scope, ())
        if not view or saved != reading.saved or (recent and recent[0].boundaries > view.state.boundaries):
            view, changed = self._restore(request, view.turns if view else split_turns(request.transcript), recent)
        reading.hold(view, None if changed else saved)
        self._reader.keep(request.scope, reading)
        return view, changed

    def _restore(self, request: Request, turns: Sequence[Turn], recent: tuple[State, ...]) -> tuple[View, bool]:
        """The view under the latest state that still describes the transcript, and whether it needs saving."""
        saved = View(turns, self._load(request), self.layout)
        current = saved.is_current()
        for state in recent:
            if request.focus is not None and state.step >= saved.steps:
                continue  # it is from a fork of this very step, which had another focus or none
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
        capacity = decision.capacity or (signals._room(signals.window) if signals.window else 0)
        if request.focus is not None:
            return replace(decision, compact=True, reason="request", capacity=capacity or None)
        if isinstance(policy.trigger, Never):
            return decision
        if request.overflow:
            # There is one retry, and our count has just proved unreliable, so aim well under.
            window = reported_window(request.overflow)
            capacity = min(signals._room(window), signals.tokens) * 3 // 4 if window else signals.tokens // 2
            return replace(decision, compact=True, reason="overflow", capacity=max(capacity, 1))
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
            for action in actions_in(entry.message for entry in view.turns[view.newest].entries):
                allowed = action.result is not None and not is_error(action.result)
                if action.name == COMPACT and allowed and isinstance(action.args, dict):
                    return replace(request, focus=str(action.args.get("focus", "")))
        return request

    def _compact(self, compaction: Compaction, plan: Plan) -> Effects[tuple[View, BoundaryRecord]]:
        request, policy = compaction.request, compaction.policy
        announce(logging.DEBUG, "pairctx.compaction.start", **compaction.event)
        started, usage = time.monotonic(), Usage()
        summary, found, fallback = compaction.view.state.summary, None, None
        try:
            if self.background and (drafted := (yield from self.background.take(compaction))):
                plan, (summary, found, usage) = drafted
            elif plan.folded and compaction.needs_model:
                summary = yield from self.guard.compress(policy.compressor, compaction.span(plan), usage)
        except Exception as error:
            self.failed("compressor", error, request.thread)
            fallback = cause_of(error)
        after = yield Effect(
            partial(compaction.settled, plan, summary, found, fallback is not None, self._note(request))
        )
        seconds = time.monotonic() - started
        ending = {"tokens_after": after.tokens, "duration": round(seconds, 3), "fallback": fallback}
        announce(logging.INFO, "pairctx.compaction.end", **compaction.event, **ending)
        return after, compaction.record(after, fallback, seconds, usage)

    def _note(self, request: Request) -> str:
        frame = request.frame
        offered = RECALL in to_json(frame.tools) or not (frame.tools or frame.observed)
        has_recall = RECALL in self.tools and offered and not request.replaces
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
