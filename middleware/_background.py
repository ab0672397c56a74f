"""Write a summary ahead of its boundary, so that the agent does not wait for it."""

import asyncio
import logging
import threading
from concurrent.futures import Future
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from cachetools import LRUCache
from langchain_core.runnables import ensure_config

from pairctx.triggers._log import log

from ._compaction import Compaction
from ._effects import Effect, Effects, detach, run
from ._errors import cause_of
from ._graph import inherited
from ._guard import Guard, Usage
from ._literals import Literal
from ._plan import Plan
from ._policy import Policy
from ._turns import entries_of
from ._view import View

_STEPS_AHEAD = 5
_Key = tuple[str, str, str]
"""The scope, the boundary whose summary a draft extends, and the anchor of the last turn that it covers."""


class Written(NamedTuple):
    summary: str
    literals: list[Literal]
    usage: Usage


@dataclass(frozen=True)
class _Draft:
    policy: Policy
    written: Future[Written]


class Background:
    def __init__(self, guard: Guard) -> None:
        self._guard, self._lock = guard, threading.Lock()
        self._drafts: LRUCache[_Key, _Draft] = LRUCache(512)
        self._spent, self._adopted_tokens = Usage(), 0

    @property
    def unused_tokens(self) -> int:
        return self._spent.tokens - self._adopted_tokens

    def start_if_due(self, compaction: Compaction) -> None:
        if not _is_due(compaction) or self._find(compaction):
            return
        if not (plan := compaction.plan()).worthwhile or plan.crowded:
            return
        # The call's own settings may choose the model. Its callbacks and streams will be over before the draft is.
        options = ensure_config().get("configurable", {})
        options = {name: value for name, value in options.items() if not name.startswith(("__", "checkpoint"))}
        with inherited({"configurable": options, "callbacks": [self._spent]}):
            draft = _Draft(compaction.policy, detach(lambda: self._write(compaction, plan)))
        with self._lock:
            self._drafts[_key(compaction, plan.view.cut)] = draft

    def take(self, compaction: Compaction) -> Effects[tuple[Plan, Written] | None]:
        """The plan that adopts this boundary's draft, if there is one to use."""
        request = compaction.request
        if request.overflow or request.focus is not None or not (cut := self._find(compaction)):
            return None
        with self._lock:
            draft = self._drafts.pop(_key(compaction, cut), None)
        plan = compaction.plan(cut)
        if not draft or (draft.written.done() and draft.written.exception()) or not _has_room(plan, ""):
            return None
        written: Written = yield Effect(draft.written.result, lambda: asyncio.wrap_future(draft.written))
        if not _has_room(plan, written.summary):
            return None
        with self._lock:
            self._adopted_tokens += written.usage.tokens
        return plan, written

    def _find(self, compaction: Compaction) -> int | None:
        """Where to cut for a draft whose turns are still there, unchanged."""
        with self._lock:
            drafts = ((cut, self._drafts.get(_key(compaction, cut))) for cut in reversed(compaction.view.starts) if cut)
            return next((cut for cut, draft in drafts if draft and draft.policy == compaction.policy), None)

    def _write(self, compaction: Compaction, plan: Plan) -> Written:
        usage = Usage()
        try:
            summary = run(self._guard.compress(compaction.policy.compressor, compaction.span(plan), usage))
        except Exception as error:
            log(logging.WARNING, "pairctx.draft.failed", thread=compaction.request.thread, cause=cause_of(error))
            raise
        return Written(summary, compaction.literals(plan), usage)


def _key(compaction: Compaction, cut: int) -> _Key:
    view = compaction.view
    return compaction.request.scope, view.state.boundary, view.turns[cut - 1].anchor


def _has_room(plan: Plan, summary: str) -> bool:
    """A draft is no use if so much has come since that it would be clipped, or the next boundary be due at once."""
    tokens = plan.view.layout.counter.text(summary)
    after = plan.view.tokens + max(tokens, plan.allowance // 2)
    return not plan.crowded and tokens <= plan.room * 2 // 3 and after <= plan.budget * 9 // 10


def _is_due(compaction: Compaction) -> bool:
    """From about five steps before the budget, but not in its first half."""
    view, budget = compaction.view, compaction.decision.budget
    if not budget or view.tokens < budget // 2 or not (compaction.needs_model and view.has_turns):
        return False
    return view.tokens >= budget - max(_recent_growth(view), budget // 10)


def _recent_growth(view: View) -> int:
    """What the last few steps added. In a chat a step is two turns, and in a tool loop one."""
    replies = (at for at in range(view.newest, view.cut - 1, -1) if view.turns[at].role == "assistant")
    starts = list(islice(replies, _STEPS_AHEAD))
    recent = entries_of(view.turns[starts[-1] :]) if starts else []
    return view.layout.counter.entries(recent) * _STEPS_AHEAD // max(len(starts), 1)
