"""Write in the background, so that the agent never waits for the database."""

import logging
import threading
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from itertools import islice

from pairctx.triggers._log import log

from .._errors import LogError
from .encoding import Encoder
from .redaction import Redact
from .rows import AnyRow
from .store import Store

_BATCH = 200
_GATHER_SECONDS = 0.1
_LONGEST_BACKOFF = 2.0


@dataclass(frozen=True)
class Job:
    thread: str
    time: datetime
    encode: Callable[[Encoder], None]


class Writer:
    """Its thread lives only while there is something to write."""

    def __init__(self, store: Store, redact: Redact | None, buffer: int) -> None:
        self._store, self._redact, self._buffer = store, redact, buffer
        self.dropped = 0
        self.reset()

    def reset(self) -> None:
        """Also for the child of a fork, which inherits neither the thread nor the duty to write."""
        self._waiting: deque[Job] = deque()
        self._changed = threading.Condition()
        self._hurry = threading.Event()
        self._running, self._done = False, 0
        self._outage: str | None = None

    def put(self, job: Job) -> None:
        with self._changed:
            if len(self._waiting) >= self._buffer:
                self._drop(1, "the buffer is full")
                return
            self._waiting.append(job)
            if not self._running:
                threading.Thread(target=self._run, name="pairctx-log", daemon=True).start()
                self._running = True

    def flush(self, timeout: float) -> None:
        with self._changed:
            goal = self._done + len(self._waiting)
            self._hurry.set()
            if not self._changed.wait_for(lambda: self._done >= goal, timeout):
                raise LogError(f"{goal - self._done} records are not written yet: {self._outage or 'timed out'}")

    def abandon(self) -> None:
        with self._changed:
            self._drop(len(self._waiting), self._outage or "the log was closed")
            self._waiting = deque()

    def _rows_of(self, job: Job, stored: set[str]) -> list[AnyRow]:
        encoder = Encoder(job.thread, job.time, stored, self._redact)
        job.encode(encoder)
        return encoder.rows

    def _run(self) -> None:
        pause, size = _GATHER_SECONDS, _BATCH
        while True:
            self._hurry.wait(pause)
            self._hurry.clear()
            with self._changed:
                waiting, jobs = self._waiting, list(islice(self._waiting, size))
                if not jobs:
                    self._running = False
                    return
            try:
                self._write(jobs)
            except OSError as error:
                self._note_outage(str(error))
                pause = min(max(pause * 2, _GATHER_SECONDS), _LONGEST_BACKOFF)
                continue
            except Exception as error:
                if len(jobs) > 1:  # find the one at fault, and keep the others
                    pause, size = 0, max(1, len(jobs) // 2)
                    continue
                with self._changed:
                    self._drop(1, type(error).__name__)
            else:
                self._note_outage(None)
                size = min(size * 2, _BATCH)
            with self._changed:
                for _ in jobs:
                    waiting.popleft()
                self._done += len(jobs) * (waiting is self._waiting)
                self._changed.notify_all()
                pause = 0 if waiting else _GATHER_SECONDS

    def _write(self, jobs: list[Job]) -> None:
        # The database is asked what it has, since another process may have pruned or forgotten the thread.
        with self._store.transaction() as connection:
            had = {thread: self._store.content_ids(connection, thread) for thread in {job.thread for job in jobs}}
        stored = {thread: set(ids) for thread, ids in had.items()}
        try:  # outside a transaction, because redaction may be slow
            rows = [row for job in jobs for row in self._rows_of(job, stored[job.thread])]
        except OSError as error:  # from the redaction hook: not the database's outage
            raise ValueError from error
        with self._store.transaction(writes=True) as connection:
            if all(self._store.holds(connection, thread, min(ids)) for thread, ids in had.items() if ids):
                self._store.write(connection, rows)
                return
        self._write(jobs)

    def _note_outage(self, cause: str | None) -> None:
        if cause and not self._outage:
            log(logging.WARNING, "pairctx.log.unavailable", cause=cause)
        elif self._outage and not cause:
            log(logging.WARNING, "pairctx.log.recovered", dropped=self.dropped)
        self._outage = cause

    def _drop(self, count: int, cause: str) -> None:
        before, self.dropped = self.dropped, self.dropped + count
        if self.dropped.bit_length() > before.bit_length():  # at 1, 2, 4, 8 ...
            log(logging.WARNING, "pairctx.log.dropped", dropped=self.dropped, cause=cause)
