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


@dataclass(frozen=True)
class _Watch:
    """Notices an edit in place to what a model reads: content and calls. Each comparison runs in C."""

    messages: list[Any] = field(default_factory=list)
    contents: list[Any] = field(default_factory=list)
    nested: list[Any] = field(default_factory=list)
    """Lists of calls, and messages that are held as dicts."""
    copies: list[Any] = field(default_factory=list)

    def also(self, added: Sequence[Any]) -> "_Watch":
        messages = [item for item in added if hasattr(item, "content")]
        nested = [item for item in added if isinstance(item, dict | list)]
        nested += filter(None, (getattr(message, "__dict__", {}).get("tool_calls") for message in messages))
        contents = [_copied(message.content) for message in messages]
        return _Watch(
            self.messages + messages, self.contents + contents, self.nested + nested, self.copies + _copied(nested)
        )

    def is_unchanged(self) -> bool:
        return list(map(operator.attrgetter("content"), self.messages)) == self.contents and self.nested == self.copies


@dataclass(frozen=True)
class _Reading:
    transcript: list[Any]
    watch: _Watch
    saved: Mapping[str, Any] | None
    view: View


class Reader:
    """Most steps only add turns to the same messages, and then the last view only needs extending."""

    def __init__(self) -> None:
        self._readings: LRUCache[str, _Reading] = LRUCache(_REMEMBERED_THREADS)
        self._lock = threading.Lock()

    def extend(self, scope: str, transcript: Sequence[Any], saved: Mapping[str, Any] | None) -> View | None:
        with self._lock:
            last = self._readings.get(scope)
        if not last or len(transcript) < len(last.transcript) or (saved or None) != last.saved:
            return None
        if not all(map(operator.is_, last.transcript, transcript)) or not last.watch.is_unchanged():
            return None
        added = transcript[len(last.transcript) :]
        view = last.view.extended(split_turns(added, len(last.transcript), last.view.turns[-1].anchor))
        if view:
            self._keep(scope, _Reading(list(transcript), last.watch.also(added), last.saved, view))
        return view

    def remember(self, scope: str, transcript: Sequence[Any], saved: Mapping[str, Any] | None, view: View) -> None:
        if transcript:
            self._keep(scope, _Reading(list(transcript), _Watch().also(transcript), saved or None, view))

    def _keep(self, scope: str, reading: _Reading) -> None:
        with self._lock:
            self._readings[scope] = reading


def _copied(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _copied(item) for key, item in value.items()}
    return list(map(_copied, value)) if isinstance(value, list) else value
