"""Find the view that a step starts from: under the latest state that still describes its transcript."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import replace

from cachetools import LRUCache

from .._messages import Turn, split_turns
from .._view import Layout, Reader, State, View
from .request import Request

_REMEMBERED_THREADS = 512
_REMEMBERED_STATES = 4


class Recovery:
    """A failed step and a subgraph both lose their checkpointed state, and must not pay for its summary again."""

    def __init__(self, layout: Layout, on_bad_state: Callable[[Exception, Request], None]) -> None:
        self._layout = layout
        self._on_bad_state = on_bad_state
        self._reader = Reader()
        self._recent: LRUCache[str, tuple[State, ...]] = LRUCache(_REMEMBERED_THREADS)
        self._lock = threading.Lock()

    def view_for(self, request: Request) -> tuple[View, bool]:
        """The view, and whether its state differs from the saved one."""
        reading = self._reader.take(request.cache_key, request.transcript)
        saved = request.saved or {}
        with self._lock:
            recent = self._recent.get(request.cache_key, ())

        view = reading.view
        changed = False
        if view is None:
            view, changed = self._restore(request, split_turns(request.transcript), recent)
        elif saved != reading.saved or (recent and recent[0].boundaries > view.state.boundaries):
            view, changed = self._restore(request, view.turns, recent)

        reading.hold(view, None if changed else saved)
        self._reader.keep(request.cache_key, reading)
        return view, changed

    def remember(self, request: Request, state: State) -> None:
        with self._lock:
            earlier = self._recent.get(request.cache_key, ())
            self._recent[request.cache_key] = (state, *earlier)[:_REMEMBERED_STATES]

    def _restore(self, request: Request, turns: Sequence[Turn], recent: tuple[State, ...]) -> tuple[View, bool]:
        saved = View(turns, self._load(request), self._layout)
        saved_is_current = saved.is_current()
        for state in recent:
            if request.focus is not None and state.boundary_step >= saved.steps:
                continue  # it is from a fork of this very step, which had another focus or none
            if saved_is_current and state.boundaries <= saved.state.boundaries:
                continue
            remembered = replace(saved, state=state)
            if remembered.is_current():
                return (remembered if saved_is_current else remembered.detached()), True
        if saved_is_current:
            return saved, False
        return replace(saved, state=State()).detached(), True

    def _load(self, request: Request) -> State:
        if not request.saved:
            return State()
        try:
            return State.load(request.saved)
        except Exception as error:  # after a rollback, say; the transcript is enough to start again
            self._on_bad_state(error, request)
            return State()
