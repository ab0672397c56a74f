"""A boundary together with all that came before and after it in its thread."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import Any, Literal

from langchain_core.messages import BaseMessage

from pairctx.middleware._actions import Action, ErrorRule, actions_in
from pairctx.middleware._entries import as_message, digest

from .._log import Boundary, unreplaced

Arm = Literal["pre", "post"]


@dataclass(frozen=True, eq=False)
class Case:
    boundary: Boundary
    thread: dict[str, Boundary]
    """All of the thread's boundaries, by id."""

    @property
    def task(self) -> str:
        return self.boundary.task or self.boundary.thread

    @cached_property
    def version(self) -> str:
        """A boundary that is made again keeps its id but may get another summary, and then needs new draws."""
        return digest(self.boundary.summary)[:12]

    @cached_property
    def history(self) -> list[BaseMessage]:
        """Every message up to the boundary, including those that left a replaced transcript."""
        return unreplaced(self.boundary.transcript, self.boundary.previous, self.thread)

    @cached_property
    def future(self) -> list[BaseMessage]:
        following = {boundary.previous: boundary for boundary in self.thread.values()}
        messages, boundary = list(self.boundary.afterwards), self.boundary
        while (later := following.get(boundary.id)) and later.index > boundary.index:
            messages, boundary = messages + later.afterwards, later
        return list(map(as_message, messages))

    def view(self, arm: Arm) -> list[BaseMessage]:
        return list(map(as_message, getattr(self.boundary, arm)))

    def marks(self, actions: Iterable[Action], is_error: ErrorRule) -> list[dict[str, Any]]:
        """For each action of a continuation, whether it was blocked and whether it had been made before."""
        seen, marks = {action.key for action in actions_in(self.history)}, []
        for action in actions:
            blocked = bool(action.result and is_error(action.result))
            marks.append({"name": action.name, "blocked": blocked, "refetched": action.key in seen})
            seen.add(action.key)
        return marks


def cases_of(boundaries: Iterable[Boundary]) -> Iterator[Case]:
    for _, group in groupby(boundaries, key=lambda boundary: boundary.thread):
        thread = {boundary.id: boundary for boundary in group}
        yield from (Case(boundary, thread) for boundary in thread.values())
