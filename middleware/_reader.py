"""Read a transcript at each step without doing again what the step before did."""

import operator
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from cachetools import LRUCache

from ._turns import split_turns
from ._view import View

_REMEMBERED_THREADS = 256


@dataclass
class _Reading:
    saved: Mapping[str, Any] | None
    view: View
    transcript: list[Any] = field(default_factory=list)
    messages: list[Any] = field(default_factory=list)
    contents: list[Any] = field(default_factory=list)
    nested: list[Any] = field(default_factory=list)
    """Lists of calls, and messages that are held as dicts."""
    copies: list[Any] = field(default_factory=list)

    def add(self, items: Sequence[Any]) -> "_Reading":
        messages = [item for item in items if hasattr(item, "content")]
        nested = [item for item in items if isinstance(item, dict | list)]
        nested += filter(None, (getattr(message, "__dict__", {}).get("tool_calls") for message in messages))
        self.transcript += items
        self.messages += messages
        self.contents += (_copied(message.content) for message in messages)
        self.nested += nested
        self.copies += _copied(nested)
        return self

    def begins(self, transcript: Sequence[Any]) -> bool:
        """Whether it starts with the same messages, with no edit in place. Each comparison runs in C."""
        return (
            len(transcript) >= len(self.transcript)
            and all(map(operator.is_, self.transcript, transcript))
            and list(map(operator.attrgetter("content"), self.messages)) == self.contents
            and self.nested == self.copies
        )


class Reader:
    """Most steps only add turns to the same messages, and then the last view only needs extending."""

    def __init__(self) -> None:
        self._readings: LRUCache[str, _Reading] = LRUCache(_REMEMBERED_THREADS)
        self._lock = threading.Lock()

    def extend(self, scope: str, transcript: Sequence[Any], saved: Mapping[str, Any] | None) -> View | None:
        with self._lock:
            last = self._readings.pop(scope, None)  # so that a parallel step cannot see it change
        if not last or (saved or None) != last.saved or not last.begins(transcript):
            return None
        added = transcript[len(last.transcript) :]
        view = last.view.extended(split_turns(added, len(last.transcript), last.view.turns[-1].anchor))
        if view:
            last.view = view
            self._keep(scope, last.add(added))
        return view

    def remember(self, scope: str, transcript: Sequence[Any], saved: Mapping[str, Any] | None, view: View) -> None:
        if transcript:
            self._keep(scope, _Reading(saved or None, view).add(transcript))

    def _keep(self, scope: str, reading: _Reading) -> None:
        with self._lock:
            self._readings[scope] = reading


def _copied(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _copied(item) for key, item in value.items()}
    return list(map(_copied, value)) if isinstance(value, list) else value
