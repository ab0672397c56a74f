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
_EMPTY: dict[str, Any] = {}  # one for all, which stays in the processor's cache


class _Watch:
    """Tells whether any of some items has been edited in place. Each comparison runs in C.

    Comparing every field would take a third of a step's time, so only those that shape a view are watched.
    """

    def __init__(self) -> None:
        self._messages: list[dict[str, Any]] = []
        self._contents: list[Any] = []
        self._callers: list[dict[str, Any]] = []
        self._calls: list[Any] = []
        self._others: list[Any] = []
        """A message's `additional_kwargs`, which hold its pin, or all of an item that is no message."""
        self._other_copies: list[Any] = []

    def add(self, items: Sequence[Any], copies: Sequence[Any]) -> "_Watch":
        for item, copy in zip(items, copies, strict=True):
            if not isinstance(item, BaseMessage):
                self._others.append(_fields(item))
                self._other_copies.append(copy)
                continue
            self._messages.append(vars(item))
            self._contents.append(copy["content"])
            self._others.append(item.additional_kwargs)
            self._other_copies.append(copy["additional_kwargs"] or _EMPTY)
            if copy.get("tool_calls"):
                self._callers.append(vars(item))
                self._calls.append(copy["tool_calls"])
        return self

    def is_unchanged(self) -> bool:
        return (
            list(map(operator.itemgetter("content"), self._messages)) == self._contents
            and list(map(operator.itemgetter("tool_calls"), self._callers)) == self._calls
            and self._others == self._other_copies
        )


@dataclass
class Reading:
    """A transcript as a step saw it, with a copy that tells whether it has been edited since."""

    view: View | None = None
    saved: Mapping[str, Any] | None = None
    """The checkpointed state that the view is under. None if it is under one that is not saved yet."""
    size: int = 0
    _items: list[Any] = field(default_factory=list)
    _copies: list[Any] = field(default_factory=list)
    _watch: _Watch = field(default_factory=_Watch)

    def continue_with(self, transcript: Sequence[Any]) -> bool:
        """Take in the new messages, if the transcript has only grown. The view becomes None if it needs mending."""
        known = len(self._items)
        try:
            view = self._view_of(transcript) if len(transcript) >= known else None
        except Exception:  # an artifact, such as an array, may refuse to be compared
            view = None
        if view:
            self.view = view.extended(split_turns(transcript[known:], known, view.turns[-1].anchor))
            self.add(transcript[known:])
        return view is not None

    def add(self, items: Sequence[Any]) -> "Reading":
        copies = [_copied(_fields(item)) for item in items]
        self._items += items
        self._copies += copies
        self._watch.add(items, copies)
        self.size += sum(_BYTES_PER_MESSAGE + len(str(getattr(item, "content", item))) for item in items)
        return self

    def _view_of(self, transcript: Sequence[Any]) -> View | None:
        if all(map(operator.is_, self._items, transcript)):
            return self.view if self._watch.is_unchanged() else None
        # Each call of a graph loads its checkpoint as new objects.
        old, new = self._items, list(transcript[: len(self._items)])
        if not self.view or list(map(_fields, new)) != self._copies:
            return None
        self._items, self._watch = new, _Watch().add(new, self._copies)
        return self.view.over(new, instead_of=old)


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


def _copied(value: Any) -> Any:
    """A tool's artifact may be large, and no model is sent it."""
    if isinstance(value, dict):
        return {k: _copied(v) if isinstance(v, dict | list) and k != "artifact" else v for k, v in value.items()}
    return list(map(_copied, value)) if isinstance(value, list) else value
