"""Write a summary ahead of its boundary, so that the agent does not wait for it."""

import asyncio
import logging
import threading
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import NamedTuple

from cachetools import LRUCache

from pairctx.triggers._log import log

from .._compressors import Usage, last_stage
from .._errors import cause_of
from .._io import Operation, Routine, detach, inherited, run
from .._messages import entries_of
from .._policy import Policy
from .._view import Plan, View, part, shares
from .compaction import Compaction, Written

Write = Callable[[Compaction, Plan, Usage], Routine[str]]

_STEPS_AHEAD = 5
_MOST_DRAFTS = 512


class _Key(NamedTuple):
    cache_key: str
    boundary_id: str
    """The boundary whose summary the draft extends."""
    last_turn: str
    """The anchor of the last turn that the draft covers."""


@dataclass(frozen=True)
class _Draft:
    policy: Policy
    written: Future[Written]

    @property
    def has_failed(self) -> bool:
        return self.written.done() and self.written.exception() is not None


class Background:
    def __init__(self) -> None:
        self._drafts: LRUCache[_Key, _Draft] = LRUCache(_MOST_DRAFTS)
        self._spent = Usage()
        self._adopted_tokens = 0
        self._lock = threading.Lock()

    @property
    def unused_tokens(self) -> int:
        return self._spent.tokens - self._adopted_tokens

    def start_if_due(self, compaction: Compaction, write: Write) -> None:
        if not _is_near_budget(compaction) or not last_stage(compaction.policy.compressor).writer:
            return
        if self._find(compaction) or not compaction.stage.writer:  # a chain's free stage may be enough
            return
        plan = compaction.plan()
        if plan.is_crowded or not plan.is_worthwhile:
            return
        # The call's own settings may choose the model. Its callbacks and streams will be over before the draft is.
        with inherited({"configurable": compaction.request.read_options(), "callbacks": [self._spent]}):
            draft = _Draft(compaction.policy, detach(lambda: _write_draft(compaction, plan, write)))
        with self._lock:
            self._drafts[_key(compaction, plan.view.cut)] = draft

    def take(self, compaction: Compaction) -> Routine[tuple[Plan, Written] | None]:
        """This boundary's draft and the plan that adopts it, if there is one to use."""
        if compaction.request.overflow or compaction.request.focus is not None:
            return None
        cut = self._find(compaction)
        if not cut:
            return None
        with self._lock:
            draft = self._drafts.pop(_key(compaction, cut), None)
        plan = compaction.plan(cut)
        if not draft or draft.has_failed or not plan.has_room_for(""):
            return None
        written: Written = yield Operation(draft.written.result, lambda: asyncio.wrap_future(draft.written))
        if not plan.has_room_for(written.summary):
            return None
        with self._lock:
            self._adopted_tokens += written.usage.tokens
        return plan, written

    def _find(self, compaction: Compaction) -> int | None:
        """Where to cut for a draft whose turns are still there, unchanged."""
        with self._lock:
            for cut in reversed(compaction.view.possible_cuts):
                draft = self._drafts.get(_key(compaction, cut)) if cut else None
                if draft and draft.policy == compaction.policy:
                    return cut
        return None


def _write_draft(compaction: Compaction, plan: Plan, write: Write) -> Written:
    usage = Usage()
    try:
        summary = run(write(compaction, plan, usage))
    except Exception as error:
        log(logging.WARNING, "pairctx.draft.failed", thread=compaction.request.thread_id, cause=cause_of(error))
        raise
    return Written(summary, usage, notes=compaction.notes(plan))


def _key(compaction: Compaction, cut: int) -> _Key:
    view = compaction.view
    return _Key(compaction.request.cache_key, view.state.boundary_id, view.turns[cut - 1].anchor)


def _is_near_budget(compaction: Compaction) -> bool:
    """It is near from about five steps before, or in its last tenth, but never in its first half."""
    view = compaction.view
    budget = compaction.decision.budget
    if not budget or view.tokens < part(budget, shares.EARLIEST_DRAFT) or not view.has_turns:
        return False
    return view.tokens >= min(budget - _expected_growth(view), part(budget, shares.LATEST_DRAFT))


def _expected_growth(view: View) -> int:
    """What the next few steps will add, going by the last. In a chat a step is two turns, and in a tool loop one."""
    replies = [at for at in range(view.cut, view.newest + 1) if view.turns[at].role == "assistant"]
    recent = replies[-_STEPS_AHEAD:]
    if not recent:
        return 0
    added = view.layout.counter.entries(entries_of(view.turns[recent[0] :]))
    return added * _STEPS_AHEAD // len(recent)
