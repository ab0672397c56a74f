"""Write a summary ahead of its boundary, so that the agent does not wait for it."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextvars import Context
from dataclasses import dataclass

from cachetools import LRUCache

from ._effects import detach
from ._guard import Usage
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
    summary: Future[str]
    usage: Usage

    def fits(self, view: View, policy: Policy) -> bool:
        """Whether the turns that it covers are still there, unchanged."""
        same_span = self.cut <= view.newest and view.turns[self.cut - 1].anchor == self.span
        return same_span and policy is self.policy and view.state.boundary == self.follows


class Background:
    def __init__(self) -> None:
        self._drafts: LRUCache[str, Draft] = LRUCache(512)
        self._lock = threading.Lock()
        self.unused_tokens = 0

    def wants(self, scope: str, view: View, policy: Policy, budget: int) -> bool:
        """From about five steps before the budget, but not in its first half."""
        recent = view.turns[max(view.cut, len(view.turns) - _STEPS_AHEAD) :]
        lead = view.layout.counter.entries(entries_of(recent)) * _STEPS_AHEAD // max(len(recent), 1)
        if view.tokens < max(budget // 2, budget - max(lead, budget // 10)):
            return False
        with self._lock:
            draft = self._drafts.get(scope)
        return not (draft and draft.fits(view, policy))

    def start(self, scope: str, after: View, policy: Policy, write: Callable[[Usage], str]) -> None:
        usage = Usage()

        def counted() -> str:
            try:
                return write(usage)
            finally:
                self._count(usage, 1)

        # In an empty context: the step that starts it, with its callbacks and streams, will be over.
        draft = Draft(policy, after.state.boundary, after.cut, after.state.span, Context().run(detach, counted), usage)
        with self._lock:
            self._drafts[scope] = draft

    def take(self, scope: str, view: View, policy: Policy) -> Draft | None:
        with self._lock:
            draft = self._drafts.pop(scope, None)
        return draft if draft and draft.fits(view, policy) else None

    def adopted(self, draft: Draft) -> None:
        self._count(draft.usage, -1)

    def _count(self, usage: Usage, sign: int) -> None:
        with self._lock:
            self.unused_tokens += sign * (usage.input_tokens + usage.output_tokens)
