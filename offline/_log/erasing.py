"""Erase threads: on request, or as they outlive the log's retention. Keep them from coming back in an import."""

import logging
import time
import warnings
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from itertools import groupby

from pairctx.middleware._messages import digest
from pairctx.triggers._log import log

from .._errors import LogError, LogWarning
from .registry import Fact, Registry
from .rows import AnyRow, PolicyRow, TagRow, note_id
from .store import Store

_SWEEP_EVERY_SECONDS = 3_600
_THREADS_AT_ONCE = 200  # others cannot write to SQLite meanwhile


def erase(store: Store, threads: Sequence[str], tags: Sequence[str] = ()) -> int:
    """Erase the threads, which `tags` may have chosen, and note that they are not to be imported again."""
    marks = list(map(_mark_of, threads))
    if len(set(tags)) == 1:  # an export may hold more of that customer's threads
        marks.append(note_id("tag", tags[0]))
    _note_erased(store, marks)
    return store.erase(threads)


class Retention:
    """Erases idle threads once an hour, while the log is being written to."""

    def __init__(self, store: Store, age: timedelta) -> None:
        self._store = store
        self._age = age
        self._due = time.monotonic()

    def sweep_if_due(self) -> None:
        if time.monotonic() < self._due:
            return
        self._due = time.monotonic() + _SWEEP_EVERY_SECONDS
        cutoff = datetime.now(UTC) - self._age
        idle = self._store.threads(idle_since=cutoff)
        for start in range(0, len(idle), _THREADS_AT_ONCE):
            threads = idle[start : start + _THREADS_AT_ONCE]
            _note_erased(self._store, map(_mark_of, threads))
            self._store.delete(threads)
        if idle:
            log(logging.INFO, "pairctx.log.pruned", threads=len(idle), cutoff=cutoff.isoformat())


def without_erased(rows: Iterable[AnyRow], registry: Registry, *, are_dated: bool) -> Iterator[AnyRow]:
    """Leave out each thread that was erased. Rows that are dated can show that they are from after that."""
    left_out = set()
    for thread, group in groupby(rows, key=lambda row: row.thread):
        rows_of_thread = list(group)
        own = [row for row in rows_of_thread if not isinstance(row, PolicyRow)]
        marks = [_mark_of(thread), *(row.id for row in own if isinstance(row, TagRow))]
        erasures = registry.read("erased", marks)
        if erasures and (not are_dated or any(row.time <= erasures[-1].time for row in own)):
            left_out.add(thread)
            yield from (row for row in rows_of_thread if isinstance(row, PolicyRow))
        else:
            yield from rows_of_thread
    if left_out:
        message = f"threads left out because they were erased from this log: {len(left_out):,}"
        advice = "--restore-erased, or restore_erased=True, brings them back"
        warnings.warn(f"{message}; {advice}", LogWarning, stacklevel=1)


def _mark_of(thread: str) -> str:
    return digest("thread", thread)


def _note_erased(store: Store, marks: Iterable[str]) -> None:
    now = datetime.now(UTC)
    try:
        with store.transaction(writes=True) as connection:
            Registry(store, connection).add("erased", [Fact(mark, now, {}) for mark in set(marks)], keep="latest")
    except LogError as error:  # a role that may not create the table must still be able to erase
        log(logging.WARNING, "pairctx.log.erasure_not_noted", cause=str(error))
