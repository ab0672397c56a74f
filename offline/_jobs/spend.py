"""The tokens that a run has spent, held to its limit and kept through a kill."""

import threading
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from pairctx.middleware._tokens import Counter

from .._files import write_private


class Journal(Protocol):
    """Keeps a total, calls under way included, outside the process that spends it."""

    def get(self) -> int: ...
    def set(self, value: int, /) -> object: ...


@dataclass(frozen=True)
class FileJournal:
    path: Path

    def get(self) -> int:
        return int(self.path.read_text()) if self.path.exists() else 0

    def set(self, value: int, /) -> None:
        write_private(self.path, str(value))


class Spend:
    """A call is refused before it is made if it might pass the limit."""

    def __init__(self, limit: int | None, journal: Journal | None = None) -> None:
        self.limit, self._journal = limit, journal
        self.spent = journal.get() if journal else 0
        self.counter = Counter()
        self._reserved, self._undercount, self._lock = 0, 1.1, threading.Lock()

    def reserve(self, counted: int, reply: int) -> int | None:
        with self._lock:
            tokens = int(counted * self._undercount) + reply
            if self.limit is not None and self.spent + self._reserved + tokens > self.limit:
                return None
            self._reserved += tokens
            self._note()
            return tokens

    @property
    def left(self) -> int | None:
        return None if self.limit is None else max(0, self.limit - self.spent - self._reserved)

    def settle(self, reserved: int, spent: int, undercount: float = 0) -> None:
        with self._lock:
            self._reserved, self.spent = self._reserved - reserved, self.spent + spent
            self._undercount = max(self._undercount, min(undercount, 3))
            self._note()

    def _note(self) -> None:
        if self._journal:
            self._journal.set(self.spent + self._reserved)
