"""Find the view that a step starts from: under the latest state that still describes its transcript."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from .._messages import Turn, split_turns
from .._view import Layout, Reader, State, View
from .memory import Memory, Remembered
from .request import Request


class Recovery:
    def __init__(self, layout: Layout, memory: Memory, on_bad_state: Callable[[Exception, Request], None]) -> None:
        self._layout = layout
        self._memory = memory
        self._on_bad_state = on_bad_state
        self._reader = Reader()

    def has_much_to_read(self, request: Request) -> bool:
        return self._reader.has_much_to_read(request.cache_key, request.transcript)

    def view_for(self, request: Request) -> tuple[View, bool]:
        """The view, and whether its state differs from the saved one."""
        reading = self._reader.take(request.cache_key, request.transcript)
        saved = request.saved or {}
        recent = self._memory.recent(request)

        view = reading.view
        changed = False
        if view is None:
            view, changed = self._restore(request, split_turns(request.transcript), recent)
        elif saved != reading.saved or (recent and recent[0].state.boundaries > view.state.boundaries):
            view, changed = self._restore(request, view.turns, recent)

        reading.hold(view, None if changed else saved)
        self._reader.keep(request.cache_key, reading)
        return view, changed

    def _restore(self, request: Request, turns: Sequence[Turn], recent: list[Remembered]) -> tuple[View, bool]:
        saved = View(turns, self._load(request), self._layout)
        saved_is_current = saved.is_current()
        for remembered in recent:
            state = remembered.state
            if request.focus is not None and state.boundary_step >= saved.steps:
                continue  # it is from a fork of this very step, which had another focus or none
            if saved_is_current and state.boundaries <= saved.state.boundaries:
                continue
            view = replace(saved, state=state)
            if view.is_current() and remembered.is_for(saved, request):
                return (view if saved_is_current else view.detached()), True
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
