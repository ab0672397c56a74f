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

_LARGEST_BATCH = 200
_GATHER_SECONDS = 0.1  # how long to let jobs gather into one batch
_LONGEST_BACKOFF_SECONDS = 2.0


@dataclass(frozen=True)
class Job:
    """One step or outcome that waits to be written. `encode` adds its rows to an encoder."""

    thread: str
    time: datetime
    encode: Callable[[Encoder], None]


class Writer:
    """Queues jobs and writes them in batches, from a thread that lives only while there is something to write."""

    def __init__(self, store: Store, redact: Redact | None, buffer: int) -> None:
        self._store = store
        self._redact = redact
        self._buffer = buffer
        self.dropped = 0
        self.reset()

    def reset(self) -> None:
        """Start with an empty queue. A fork's child does too, as it has neither the thread nor the duty to write."""
        self._waiting: deque[Job] = deque()
        self._changed = threading.Condition()
        self._hurry = threading.Event()
        self._running = False
        self._done = 0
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
        """Wait until each job that is queued now has been written or dropped."""
        with self._changed:
            goal = self._done + len(self._waiting)
            self._hurry.set()
            if not self._changed.wait_for(lambda: self._done >= goal, timeout):
                cause = self._outage or "timed out"
                raise LogError(f"{goal - self._done} records are not written yet: {cause}")

    def abandon(self) -> None:
        """Drop every job that is still queued."""
        with self._changed:
            self._drop(len(self._waiting), self._outage or "the log was closed")
            self._waiting = deque()

    def _run(self) -> None:
        pause = _GATHER_SECONDS
        batch_size = _LARGEST_BATCH
        while True:
            self._hurry.wait(pause)
            self._hurry.clear()
            with self._changed:
                queue = self._waiting
                jobs = list(islice(queue, batch_size))
                if not jobs:
                    self._running = False
                    return

            try:
                self._write(jobs)
            except OSError as error:  # the database may come back, so the jobs stay queued
                self._note_outage(str(error))
                pause = _backed_off(pause)
                continue
            except Exception as error:
                if len(jobs) > 1:  # halve the batch to find the job at fault, and keep the others
                    pause = 0
                    batch_size = len(jobs) // 2
                    continue
                with self._changed:
                    self._drop(1, type(error).__name__)
            else:
                self._note_outage(None)
                batch_size = min(batch_size * 2, _LARGEST_BATCH)

            with self._changed:
                for _ in jobs:
                    queue.popleft()
                if queue is self._waiting:  # otherwise `abandon` has replaced the queue in the meantime
                    self._done += len(jobs)
                self._changed.notify_all()
                pause = 0 if queue else _GATHER_SECONDS

    def _write(self, jobs: list[Job]) -> None:
        # The database is asked what it has, since another process may have pruned or forgotten a thread.
        threads = {job.thread for job in jobs}
        with self._store.transaction() as connection:
            stored = {thread: self._store.content_ids(connection, thread) for thread in threads}

        rows = self._encode(jobs, stored)  # outside a transaction, because redaction may be slow

        # A thread is erased whole, so one id shows whether the content that the rows refer to is still there.
        samples = {thread: min(ids) for thread, ids in stored.items() if ids}
        with self._store.transaction(writes=True) as connection:
            if all(self._store.holds(connection, thread, sample) for thread, sample in samples.items()):
                self._store.write(connection, rows)
                return
        self._write(jobs)

    def _encode(self, jobs: list[Job], stored: dict[str, set[str]]) -> list[AnyRow]:
        known = {thread: set(ids) for thread, ids in stored.items()}  # copied, since an encoder adds to its set
        rows: list[AnyRow] = []
        try:
            for job in jobs:
                encoder = Encoder(job.thread, job.time, known[job.thread], self._redact)
                job.encode(encoder)
                rows.extend(encoder.rows)
        except OSError as error:  # from the redaction hook, and not to be taken for an outage of the database
            raise ValueError from error
        return rows

    def _note_outage(self, cause: str | None) -> None:
        """Log the start of an outage and its end, but not each failure between them."""
        if cause and not self._outage:
            log(logging.WARNING, "pairctx.log.unavailable", cause=cause)
        elif self._outage and not cause:
            log(logging.WARNING, "pairctx.log.recovered", dropped=self.dropped)
        self._outage = cause

    def _drop(self, count: int, cause: str) -> None:
        before = self.dropped
        self.dropped += count
        # Warn only as the total passes 1, 2, 4, 8 and so on.
        if self.dropped.bit_length() > before.bit_length():
            log(logging.WARNING, "pairctx.log.dropped", dropped=self.dropped, cause=cause)


def _backed_off(pause: float) -> float:
    doubled = max(pause * 2, _GATHER_SECONDS)
    return min(doubled, _LONGEST_BACKOFF_SECONDS)
