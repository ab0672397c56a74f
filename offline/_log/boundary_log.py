"""The boundary log: what compaction did, kept for operators and for offline work."""

import logging
import math
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import groupby
from os import PathLike
from pathlib import Path
from typing import Any, Self

from pairctx.middleware import SettingsError, StepRecord
from pairctx.middleware._io import detach
from pairctx.middleware._messages import as_data
from pairctx.middleware._policy import in_share, require_share
from pairctx.triggers._log import log
from pairctx.triggers._signals import require_count

from .._errors import LogError
from .._importers import Conversation, is_database, read_checkpoints, stream_conversations
from .arms import compare_arms
from .chains import Transcripts
from .encoding import Encoder, PendingStep
from .export import is_export, line_of, read_export, write_export
from .lifetime import flush_when_worker_ends, watch
from .redaction import Redact, Redaction
from .resent import Sent
from .rows import AnyRow, StepRow, dump
from .selection import Selection
from .store import Store
from .thread import Boundary, Thread
from .writer import Job, Writer

_EVERYTHING = Selection()
_OPEN_SECONDS = 1  # how long a new recorder waits for its database before it goes on without it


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

        self._redact = redact
        self._sample = sample
        # In a thread, because a server may build this on its event loop.
        self._store = detach(partial(Store, path_or_url, create=create)).result()
        self._writer = Writer(self._store, redact, buffer)
        self._transcripts = Transcripts()
        watch(self._writer, self._store, self._after_fork)

        try:
            detach(self._store.open).result(timeout=_OPEN_SECONDS if create else None)
        except (LogError, TimeoutError) as error:  # a database that is down now may come back
            if not create:
                raise
            log(logging.WARNING, "pairctx.log.unavailable", cause=str(error) or "no answer yet")

    @property
    def dropped(self) -> int:
        """How many steps and outcomes this process could not record."""
        return self._writer.dropped

    def record(self, step: StepRecord, /) -> None:
        if not self._is_sampled(step.thread):
            return
        messages = self._transcripts.update(step)
        pending = PendingStep.of(step, messages)
        sent = None if step.has_thread_id else Sent(step.thread, step.site.node, messages)
        self._put(step.thread, lambda encoder: encoder.step(pending), sent)

    def record_outcome(self, thread: object, outcome: float, **details: Any) -> None:
        """Say how a thread ended, as a number or a bool: higher is better. A later call replaces an earlier one."""
        if not isinstance(outcome, int | float) or not math.isfinite(outcome):
            raise ValueError(f"an outcome is a number or a bool, not {outcome!r}")
        if self._is_sampled(str(thread)):
            data = as_data(details)
            self._put(str(thread), lambda encoder: encoder.outcome(float(outcome), data))

    def flush(self, timeout: float = 30) -> None:
        """Return once all that was recorded so far is on disk or counted as dropped; else raise `LogError`."""
        self._writer.flush(timeout)

    def close(self, timeout: float = 30) -> None:
        """Flush, and close the database. What cannot be written in time is dropped, and logged."""
        self._writer.close(timeout)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def boundaries(self, selection: Selection = _EVERYTHING) -> Iterator[Boundary]:
        """Yield the boundaries thread by thread, each thread's in order. One thread is in memory at a time."""
        for thread in self._threads(selection):
            yield from thread.boundaries(selection)

    def boundary(self, id: str) -> Boundary:
        """Return the boundary with this id, or the only one whose id starts with it."""
        self.flush()
        prefix = id.lower()
        found = []
        for name in self._store.threads(boundary=prefix)[:2]:  # two are enough to show that the id is ambiguous
            for boundary in self._thread(name).boundaries():
                if boundary.id.startswith(prefix):
                    found.append(boundary)
        if not found:
            raise ValueError(f"no boundary has an id that starts with {id!r}")
        if len(found) > 1:
            raise ValueError(f"several boundaries have an id that starts with {id!r}")
        return found[0]

    def decisions(self, selection: Selection = _EVERYTHING) -> Iterator[dict[str, Any]]:
        """Yield the steps at which compaction was deferred, or a shadow would have compacted."""
        for thread in self._threads(selection):
            for step in thread.of(StepRow, selection):
                if step.features is not None:
                    decision = dump(step)
                    del decision["kind"], decision["frame"], decision["messages"]
                    yield decision

    def by_policy(self, selection: Selection = _EVERYTHING) -> list[dict[str, Any]]:
        """Return totals for each policy. A thread's outcome counts for the policy of its latest real step."""
        return compare_arms(self._threads(selection), selection)

    def conversations(self, selection: Selection = _EVERYTHING) -> Iterator[Conversation]:
        """Yield the whole conversations of each thread in which the selection takes something."""
        for thread in self._threads(selection):
            if thread.selected(selection):
                yield from thread.conversations()

    def export(self, path: str | PathLike[str], selection: Selection = _EVERYTHING) -> dict[str, int]:
        """Write JSON Lines that `import_from` restores. Returns how many threads and boundaries they hold."""
        if Path(path).resolve() == Path(self._store.name).resolve():
            raise ValueError(f"{path} is the log itself: export to another file")
        rows_by_thread = (thread.selected(selection) for thread in self._threads(selection))
        return _totals(write_export(Path(path), rows_by_thread))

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
            after = Counter(self._store.count(connection))
        return _totals(after - before)

    def forget(self, *threads: object) -> int:
        """Erase the threads. Returns how many the log had."""
        if any(isinstance(thread, list | tuple | set) for thread in threads):
            raise TypeError("pass each thread as an argument of its own: forget(*threads)")
        self.flush()
        return self._store.erase([str(thread) for thread in threads])

    def prune(self, older_than: timedelta) -> int:
        """Erase each thread in which nothing has been recorded for this long. Returns how many."""
        if not isinstance(older_than, timedelta):
            raise TypeError(f"older_than must be a timedelta, such as timedelta(days=30), not {older_than!r}")
        if older_than < timedelta(0):
            raise ValueError("that time is in the future, so every thread would be erased")
        self.flush()
        idle = self._store.threads(idle_since=datetime.now(UTC) - older_than)
        return self._store.erase(idle)

    def _is_sampled(self, thread: str) -> bool:
        return in_share(thread, self._sample, "sample")

    def _put(self, thread: str, encode: Callable[[Encoder], None], sent: Sent | None = None) -> None:
        flush_when_worker_ends(os.getpid())
        self._writer.put(Job(thread, datetime.now(UTC), encode, sent))

    def _threads(self, selection: Selection) -> Iterator[Thread]:
        self.flush()
        names = sorted(set(selection.threads)) or self._store.threads()
        return map(self._thread, names)

    def _thread(self, name: str) -> Thread:
        return Thread(name, self._store.read(name))

    def _rows_in(self, source: str | PathLike[str] | Iterable[Conversation], messages_key: str) -> Iterator[AnyRow]:
        """Tell which format a source has, and yield its rows."""
        if not isinstance(source, str | PathLike):
            yield from self._rows_of(source)
        elif is_database(os.fspath(source)):
            yield from self._rows_of(read_checkpoints(source, messages_key))
        elif not Path(source).is_dir() and is_export(Path(source)):
            yield from self._redacted(read_export(Path(source)))
        else:
            yield from self._rows_of(stream_conversations(source))

    def _redacted(self, rows: Iterator[AnyRow]) -> Iterator[AnyRow]:
        if not self._redact:
            yield from rows
            return
        for _, rows_of_thread in groupby(rows, key=lambda row: row.thread):
            yield from map(Redaction(self._redact).of, rows_of_thread)

    def _rows_of(self, conversations: Iterable[Conversation]) -> Iterator[AnyRow]:
        for conversation in conversations:
            redaction = Redaction(self._redact) if self._redact else None
            encoder = Encoder(conversation.id, datetime.now(UTC), set(), redaction)
            encoder.conversation(conversation)
            for row in encoder.rows:
                line_of(row)  # raises on a row that no export could hold
                yield row

    def _after_fork(self) -> None:
        self._transcripts = Transcripts()  # another of the parent's threads may have held its lock


def _totals(counts: Counter[str]) -> dict[str, int]:
    return {"threads": counts["thread"], "boundaries": counts["boundary"]}
