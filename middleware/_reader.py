"""Read a transcript at each step without doing again what the step before did."""

import operator
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from cachetools import LRUCache
from langchain_core.messages import BaseMessage

from ._turns import split_turns
from ._view import View

_THREADS = 256
_BYTES = 128 * 2**20
_BYTES_PER_MESSAGE = 3_000  # besides its content
_WATCHED_WITHIN = ("content", "tool_calls", "invalid_tool_calls", "additional_kwargs")


class _Watch:
    """Some items, with copies that tell whether any has been edited in place."""

    def __init__(self, items: Sequence[Any] = ()) -> None:
        self.items: list[Any] = []
        self._fields: list[Any] = []
        self._copies: list[Any] = []
        self.add(items)

    def add(self, items: Sequence[Any]) -> None:
        self.items += items
        self._fields += map(_fields, items)
        self._copies += map(_snapshot, items)

    def move_to(self, items: list[Any]) -> None:
        self.items, self._fields = items, list(map(_fields, items))

    def is_unchanged(self) -> bool:
        return self._fields == self._copies


@dataclass
class Reading:
    """A transcript as a step saw it, and its view."""

    view: View | None = None
    saved: Mapping[str, Any] | None = None
    """The checkpointed state that the view is under. None if it is under one that is not saved yet."""
    size: int = 0
    _transcript: _Watch = field(default_factory=_Watch)
    _rewritten: _Watch = field(default_factory=_Watch)
    """The messages that only the view has. A node may edit those too."""

    def hold(self, view: View, saved: Mapping[str, Any] | None) -> None:
        if view is not self.view:
            theirs = set(map(id, self._transcript.items))
            self._rewritten = _Watch([message for message in view.messages if id(message) not in theirs])
        self.view, self.saved = view, saved

    def continue_with(self, transcript: Sequence[Any]) -> bool:
        """Take in the new messages, if the transcript has only grown. The view becomes None if it needs mending."""
        known = len(self._transcript.items)
        try:
            view = self._view_of(transcript) if len(transcript) >= known else None
        except Exception:  # an artifact, such as an array, may refuse to be compared
            view = None
        if view:
            self.view = view.extended(split_turns(transcript[known:], known, view.turns[-1].anchor))
            self.add(transcript[known:])
        return view is not None

    def add(self, items: Sequence[Any]) -> "Reading":
        self._transcript.add(items)
        self.size += sum(_BYTES_PER_MESSAGE + len(str(getattr(item, "content", item))) for item in items)
        return self

    def _view_of(self, transcript: Sequence[Any]) -> View | None:
        old = self._transcript.items
        reloaded = not all(map(operator.is_, old, transcript))  # each call of a graph loads its checkpoint anew
        if reloaded:
            self._transcript.move_to(list(transcript[: len(old)]))
        if not (self.view and self._transcript.is_unchanged() and self._rewritten.is_unchanged()):
            return None
        return self.view.over(transcript, instead_of=old) if reloaded else self.view


class Reader:
    """Most steps only add turns to the same messages, and then the last view only needs extending."""

    def __init__(self) -> None:
        self._readings = LRUCache[str, Reading](_BYTES, lambda reading: max(reading.size, _BYTES // _THREADS))
        self._lock = threading.Lock()

    def take(self, scope: str, transcript: Sequence[Any]) -> Reading:
        with self._lock:
            last = self._readings.pop(scope, None)  # so that a parallel step cannot see it change
        return last if last and last.continue_with(transcript) else Reading().add(transcript)

    def keep(self, scope: str, reading: Reading) -> None:
        if reading.view and reading.view.turns:
            with self._lock, suppress(ValueError):  # too large to keep
                self._readings[scope] = reading


def _fields(item: Any) -> Any:
    return getattr(item, "__dict__", item)


def _snapshot(item: Any) -> Any:
    """What no model is sent, such as an artifact, is shared and not copied, which makes it quick to compare."""
    if not isinstance(item, BaseMessage):
        return _copied(_fields(item))
    return {name: _copied(value) if name in _WATCHED_WITHIN else value for name, value in vars(item).items()}


def _copied(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _copied(item) for key, item in value.items()}
    return list(map(_copied, value)) if isinstance(value, list) else value
