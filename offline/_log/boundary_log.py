"""The boundary log: what compaction did, kept for operators and for offline work."""

import atexit
import logging
import math
import os
import threading
import weakref
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime, timedelta
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, Self

from cachetools import LRUCache

from pairctx.middleware import SettingsError, StepRecord
from pairctx.middleware._data import as_data
from pairctx.middleware._effects import detach
from pairctx.middleware._policy import in_share, require_share
from pairctx.triggers._log import log
from pairctx.triggers._signals import require_count

from .._errors import LogError
from .._importers import Conversation, is_database, read_checkpoints, read_conversations
from .arms import compare_arms
from .encoding import Encoder, PendingStep, Transcript
from .export import is_export, line_of, read_export, write_export
from .redaction import Redact, redacted
from .rows import AnyRow, StepRow, dump
from .store import Store
from .thread import Boundary, Selection, Thread
from .writer import Job, Writer

_EVERYTHING = Selection()
_OPEN: "weakref.WeakSet[BoundaryLog]" = weakref.WeakSet()


class BoundaryLog:
    """A recorder that writes to a SQLite file or a `postgresql://` URL, and reads from it.

    Args:
        redact: Rewrites each text before it is written: `Placeholders(...)`, or a function of your own.
        sample: The share of threads to record.
        buffer: How many steps may wait for the database. Any more are dropped, and counted.
        create: False refuses a log that does not exist yet.
    """

    def __init__(
        self,
        path_or_url: str | PathLike[str] = "pairctx.db",
        *,
        redact: Redact | None = None,
        sample: float = 1.0,
        buffer: int = 10_000,
        create: bool = True,
    ) -> None:
        require_share("sample", sample)
        require_count("buffer", buffer)
        if redact is not None and not callable(redact):
            raise SettingsError(f"redact must be Placeholders(...) or a function from text to text, not {redact!r}")
        self._redact, self._sample = redact, sample
        # In a thread, because a server may build this on its event loop.
        self._store = detach(partial(Store, path_or_url, create=create)).result()
        self._writer = Writer(self._store, redact, buffer)
        self._chains: LRUCache[tuple[str, str | None], Transcript] = LRUCache(512)
        self._lock = threading.Lock()
        try:
            detach(self._store.open).result(timeout=1 if create else None)
        except (LogError, TimeoutError) as error:  # a database that is down now may come back
            if not create:
                raise
            log(logging.WARNING, "pairctx.log.unavailable", cause=str(error) or "no answer yet")
        _OPEN.add(self)

    @property
    def dropped(self) -> int:
        """How many steps and outcomes this process could not record."""
        return self._writer.dropped

    def record(self, step: StepRecord, /) -> None:
        if in_share(step.thread, self._sample, "sample"):
            key = step.thread, step.site.node
            with self._lock:
                transcript = self._chains.setdefault(key, Transcript()).update(step)
            pending = PendingStep.of(step, transcript)
            self._put(step.thread, lambda encoder: encoder.step(pending))

    def record_outcome(self, thread: object, outcome: float, **details: Any) -> None:
        """Say how a thread ended, as a number or a bool: higher is better. A later call replaces an earlier one."""
        if not isinstance(outcome, int | float) or not math.isfinite(outcome):
            raise ValueError(f"an outcome is a number or a bool, not {outcome!r}")
        if in_share(str(thread), self._sample, "sample"):
            data = as_data(details)
            self._put(str(thread), lambda encoder: encoder.outcome(float(outcome), data))

    def flush(self, timeout: float = 30) -> None:
        """Return once all that was recorded so far is on disk or counted as dropped; else raise `LogError`."""
        self._writer.flush(timeout)

    def close(self, timeout: float = 30) -> None:
        """Flush. What cannot be written in time is dropped, and logged."""
        try:
            self.flush(timeout)
        except LogError:
            self._writer.abandon()
        self._store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def boundaries(self, selection: Selection = _EVERYTHING) -> Iterator[Boundary]:
        """By thread, and within a thread in order. One thread is in memory at a time."""
        for thread in self._threads(selection):
            yield from thread.boundaries(selection)

    def boundary(self, id: str) -> Boundary:
        """The boundary with this id, or the only one whose id starts so."""
        self.flush()
        threads = map(self._thread, self._store.threads(boundary=id.lower())[:2])
        found = [
            boundary for thread in threads for boundary in thread.boundaries() if boundary.id.startswith(id.lower())
        ]
        if len(found) != 1:
            raise ValueError(
                f"{'several boundaries have' if found else 'no boundary has'} an id that starts with {id!r}"
            )
        return found[0]

    def decisions(self, selection: Selection = _EVERYTHING) -> Iterator[dict[str, Any]]:
        """The steps at which compaction was deferred, or a shadow would have compacted."""
        for thread in self._threads(selection):
            for step in thread.of(StepRow, selection):
                if step.features is not None:
                    yield {key: value for key, value in dump(step).items() if key not in ("kind", "frame", "messages")}

    def by_policy(self, selection: Selection = _EVERYTHING) -> list[dict[str, Any]]:
        return compare_arms(self._threads(selection), selection)

    def conversations(self, selection: Selection = _EVERYTHING) -> Iterator[Conversation]:
        for thread in self._threads(selection):
            yield from thread.conversations() if thread.selected(selection) else ()

    def export(self, path: str | PathLike[str], selection: Selection = _EVERYTHING) -> dict[str, int]:
        """Write JSON Lines that `import_from` restores. Returns how many threads and boundaries they hold."""
        if Path(path).resolve() == Path(self._store.name).resolve():
            raise ValueError(f"{path} is the log itself: export to another file")
        return _totals(write_export(Path(path), (thread.selected(selection) for thread in self._threads(selection))))

    def import_from(
        self, source: str | PathLike[str] | Iterable[Conversation], messages_key: str = "messages"
    ) -> dict[str, int]:
        """Add an export, a file of conversations, or a checkpointer's threads: all of it, or on an error nothing.

        Returns how many threads and boundaries were new.
        """
        self.flush()
        rows = self._rows_in(source, messages_key)
        with self._store.transaction(writes=True) as connection:
            before = Counter(self._store.count(connection))
            self._store.write(connection, rows)
            return _totals(Counter(self._store.count(connection)) - before)

    def forget(self, *threads: object) -> int:
        """Erase the threads. Returns how many the log had."""
        if any(isinstance(thread, list | tuple | set) for thread in threads):
            raise TypeError("pass each thread as an argument of its own: forget(*threads)")
        self.flush()
        return self._store.erase(list(map(str, threads)))

    def prune(self, older_than: timedelta) -> int:
        """Erase each thread in which nothing has been recorded for this long. Returns how many."""
        if not isinstance(older_than, timedelta):
            raise TypeError(f"older_than must be a timedelta, such as timedelta(days=30), not {older_than!r}")
        if older_than < timedelta(0):
            raise ValueError("that time is in the future, so every thread would be erased")
        self.flush()
        return self._store.erase(self._store.threads(idle_since=datetime.now(UTC) - older_than))

    def _put(self, thread: str, encode: Callable[[Encoder], None]) -> None:
        self._writer.put(Job(thread, datetime.now(UTC), encode))

    def _threads(self, selection: Selection) -> Iterator[Thread]:
        self.flush()
        return map(self._thread, sorted(set(selection.threads)) or self._store.threads())

    def _thread(self, name: str) -> Thread:
        return Thread(name, self._store.read(name))

    def _rows_in(self, source: str | PathLike[str] | Iterable[Conversation], messages_key: str) -> Iterator[AnyRow]:
        if isinstance(source, str | PathLike):
            if is_database(os.fspath(source)):
                source = read_checkpoints(source, messages_key)
            elif is_export(Path(source)):
                rows = read_export(Path(source))
                yield from (redacted(row, self._redact) for row in rows) if self._redact else rows
                return
            else:
                source = read_conversations(source)
        for conversation in source:
            encoder = Encoder(conversation.id, datetime.now(UTC), set(), self._redact)
            encoder.conversation(conversation)
            yield from filter(line_of, encoder.rows)  # which refuses what no export could hold

    def _after_fork(self) -> None:
        self._lock = threading.Lock()
        self._writer.reset()
        self._store.close(forked=True)


def _totals(counts: Counter[str]) -> dict[str, int]:
    return {"threads": counts["thread"], "boundaries": counts["boundary"]}


@atexit.register
def _close_all() -> None:
    for open_log in list(_OPEN):
        open_log.close(timeout=10)


def _reset_all() -> None:
    for open_log in list(_OPEN):
        open_log._after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_all)
