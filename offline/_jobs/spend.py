"""The tokens that a run has spent, held to its limit and kept through a kill."""

import threading
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from pairctx.middleware._messages import TokenCounter

from .._files import write_private

# A provider may count more input tokens than we do. The ratio that is allowed for starts low, and follows what is seen.
_FIRST_UNDERCOUNT = 1.1
_MOST_UNDERCOUNT = 3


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
    """Counts a run's tokens, and refuses a call before it is made if it might pass the limit."""

    def __init__(self, limit: int | None, journal: Journal | None = None) -> None:
        self.limit = limit
        self.spent = journal.get() if journal else 0
        self.counter = TokenCounter()
        self._journal = journal
        self._reserved = 0
        self._undercount = _FIRST_UNDERCOUNT
        self._lock = threading.Lock()

    @property
    def left(self) -> int | None:
        if self.limit is None:
            return None
        return max(0, self.limit - self.spent - self._reserved)

    def reserve(self, counted: int, reply: int) -> int | None:
        """Set aside tokens for a call's input and its longest reply. Return how many, or None if too few are left."""
        with self._lock:
            tokens = int(counted * self._undercount) + reply
            if self.limit is not None and self.spent + self._reserved + tokens > self.limit:
                return None
            self._reserved += tokens
            self._write_journal()
            return tokens

    def settle(self, reserved: int, spent: int, undercount: float = 0) -> None:
        """Replace what a call reserved with what it spent. `undercount` is the provider's input count over ours."""
        with self._lock:
            self._reserved -= reserved
            self.spent += spent
            self._undercount = max(self._undercount, min(undercount, _MOST_UNDERCOUNT))
            self._write_journal()

    def _write_journal(self) -> None:
        if self._journal:
            self._journal.set(self.spent + self._reserved)
