"""Write a summary ahead of its boundary, so that the agent does not wait for it."""

import threading
from concurrent.futures import Future
from contextvars import Context
from dataclasses import dataclass
from itertools import islice

from cachetools import LRUCache

from ._compaction import Compaction
from ._effects import detach, run
from ._guard import Guard, Usage
from ._literals import Literal
from ._plan import Plan
from ._policy import Policy
from ._turns import entries_of
from ._view import View

_STEPS_AHEAD = 5


@dataclass(frozen=True)
class Draft:
    policy: Policy
    follows: str
    """The id of the boundary whose summary it extends."""
    cut: int
    span: str
    written: Future[tuple[str, list[Literal]]]
    """The summary, and the literals of the turns that it covers."""
    usage: Usage

    def fits(self, view: View, policy: Policy) -> bool:
        """Whether the turns that it covers are still there, unchanged."""
        same_span = self.cut <= view.newest and view.turns[self.cut - 1].anchor == self.span
        return same_span and policy is self.policy and view.state.boundary == self.follows

    @property
    def has_failed(self) -> bool:
        return self.written.done() and self.written.exception() is not None


class Background:
    def __init__(self, guard: Guard) -> None:
        self._guard, self._lock = guard, threading.Lock()
        self._drafts: LRUCache[str, Draft] = LRUCache(512)
        self.unused_tokens = 0

    def start_if_due(self, compaction: Compaction) -> None:
        if not self._is_due(compaction) or not (plan := compaction.plan()).worthwhile or plan.crowded:
            return
        usage, policy, after = Usage(), compaction.policy, plan.view
        span = compaction.span(plan)

        def write() -> tuple[str, list[Literal]]:
            try:
                return run(self._guard.compress(policy.compressor, span, usage)), compaction.literals(plan)
            finally:
                self._count(usage, 1)

        # In an empty context: the step that starts it, with its callbacks and streams, will be over.
        draft = Draft(policy, after.state.boundary, after.cut, after.state.span, Context().run(detach, write), usage)
        with self._lock:
            self._drafts[compaction.request.scope] = draft

    def take(self, compaction: Compaction) -> tuple[Draft, Plan] | None:
        """The draft for this boundary and the plan that adopts it, if there is one to use."""
        request = compaction.request
        with self._lock:
            draft = self._drafts.pop(request.scope, None)
        if not draft or draft.has_failed or not draft.fits(compaction.view, compaction.policy):
            return None
        if request.overflow or request.focus is not None:
            return None
        plan = compaction.plan(draft.cut)
        # It is no use if so much has come since that the next boundary would be due at once.
        return (draft, plan) if plan.view.tokens + plan.allowance // 2 <= plan.budget * 9 // 10 else None

    def adopted(self, draft: Draft) -> None:
        self._count(draft.usage, -1)

    def _is_due(self, compaction: Compaction) -> bool:
        """From about five steps before the budget, but not in its first half."""
        view, budget = compaction.view, compaction.decision.budget
        if not budget or view.tokens < budget // 2 or not (compaction.needs_model and view.has_turns):
            return False
        with self._lock:
            draft = self._drafts.get(compaction.request.scope)
        if draft and draft.fits(view, compaction.policy):
            return False
        return view.tokens >= budget - max(_recent_growth(view), budget // 10)

    def _count(self, usage: Usage, sign: int) -> None:
        with self._lock:
            self.unused_tokens += sign * (usage.input_tokens + usage.output_tokens)


def _recent_growth(view: View) -> int:
    """What the last few steps added. In a chat a step is two turns, and in a tool loop one."""
    replies = (at for at in range(view.newest, view.cut - 1, -1) if view.turns[at].role == "assistant")
    starts = list(islice(replies, _STEPS_AHEAD))
    recent = entries_of(view.turns[starts[-1] :]) if starts else []
    return view.layout.counter.entries(recent) * _STEPS_AHEAD // max(len(starts), 1)
