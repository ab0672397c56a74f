"""Do pieces of work concurrently, within limits, and store each as it ends so that none is paid for again."""

from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, as_completed, wait
from contextlib import closing, nullcontext
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

from pairctx.middleware._effects import detach
from pairctx.middleware._entries import digest
from pairctx.middleware._graph import inherited
from pairctx.middleware._vocabulary import wait_for_vocabulary
from pairctx.triggers._signals import require_count

from .._errors import Stopped, SuiteError
from .._log import AnyRow, BoundaryLog, Encoder, Thread, WorkRow, chain
from .meter import Meter
from .remote import Cluster
from .spend import FileJournal, Spend

Progress = Callable[[str, int, int, int], None]
"""Is given the phase, the pieces done and in all, and the tokens spent."""

_OUTAGES_IN_A_ROW = 12


@dataclass(frozen=True, kw_only=True)
class Limits:
    max_tokens: int | None = None
    """For the whole run, resumptions included."""
    concurrency: int = 4
    timeout: float = 600
    """Seconds for one continuation or episode. One that takes longer counts as an outage."""
    scheduler: str | None = None
    """The address of a Dask scheduler, whose workers then do the work."""

    def __post_init__(self) -> None:
        require_count("concurrency", self.concurrency)
        if self.max_tokens is not None:
            require_count("max_tokens", self.max_tokens)
        if not 0 < self.timeout < float("inf"):
            raise ValueError(f"timeout must be a number of seconds above 0, not {self.timeout!r}")


class Diverged(Exception):
    """The boundary cannot be replayed, for the reason given."""


@dataclass(frozen=True)
class Job:
    thread: str
    about: dict[str, Any]
    run: Callable[[Meter, Encoder], tuple[dict[str, Any], Sequence[Any]]]
    """Returns a result and messages. Rows that it gives the encoder are stored with them."""

    @property
    def id(self) -> str:
        return digest(self.thread, self.about)


@dataclass(frozen=True)
class Work:
    row: WorkRow
    messages: list[Any]


def work_in(thread: Thread) -> list[Work]:
    return [Work(row, thread.load(row.messages)) for row in thread.of(WorkRow)]


class Lab:
    def __init__(
        self, log: BoundaryLog, limits: Limits, progress: Progress | None = None, journal: Path | None = None
    ) -> None:
        wait_for_vocabulary()
        self.log, self._limits, self._progress = log, limits, progress or (lambda *_: None)
        self.spend = Spend(limits.max_tokens, FileJournal(journal) if journal else None)
        self.cost: dict[str, dict[str, int]] = {}
        """For each phase, the tokens of each piece of work that it used."""
        self._work: dict[str, Work] = {}
        self._read: set[str] = set()
        self._tried: set[str] = set()
        self._outages, self._dearest = 0, 0

    def run(self, phase: str, jobs: Sequence[Job]) -> list[Work]:
        """Work that did not end well in an earlier run is tried again."""
        for name in {job.thread for job in jobs} - self._read:
            self._work |= {work.row.id: work for work in work_in(self.log._thread(name))}
            self._read.add(name)
        final = self._tried | {key for key, work in self._work.items() if work.row.status == "done"}
        waiting = deque({job.id: job for job in jobs if job.id not in final}.values())
        self._tried |= {job.id for job in waiting}
        address = self._limits.scheduler
        with closing(Cluster(address, self.spend)) if address and waiting else nullcontext() as cluster:
            self._drain(
                waiting, cluster, lambda left: self._progress(phase, len(jobs) - left, len(jobs), self.spend.spent)
            )
        done = [self._work[job.id] for job in jobs]
        self.cost.setdefault(phase, {}).update({work.row.id: work.row.tokens for work in done})
        return done

    def _drain(self, waiting: deque[Job], cluster: Cluster | None, show: Callable[[int], None]) -> None:
        running: set[Future[list[AnyRow]]] = set()
        try:
            while waiting or running:
                while waiting and self._has_room(len(running)):
                    running.add(self._start(waiting.popleft(), cluster))
                show(len(waiting) + len(running))
                ended = wait(running, timeout=0.5, return_when=FIRST_COMPLETED).done
                if cluster:
                    cluster.count()
                for row in self._store([future.result() for future in ended]):
                    self._check(row)
                running -= ended
        finally:  # on Ctrl-C too: what is under way is half paid for. A second Ctrl-C abandons it.
            if cluster and running:
                cluster.cancel_if_idle()
            for future in as_completed(running):
                if not future.exception():
                    self._store([future.result()])
        show(0)

    def _start(self, job: Job, cluster: Cluster | None) -> Future[list[AnyRow]]:
        work = partial(perform, job, timeout=self._limits.timeout)
        return detach(partial(cluster.run, work) if cluster else partial(work, self.spend))

    def _has_room(self, running: int) -> bool:
        """Near the spend limit, one piece runs at a time, so that the limit cuts off one at most."""
        if running and self.spend.limit is not None:
            needed = 2 * (running + 1) * self._dearest
            return running < self._limits.concurrency and 0 < needed <= self.spend.limit - self.spend.spent
        return running < self._limits.concurrency

    def _store(self, ended: list[list[AnyRow]]) -> list[WorkRow]:
        """All in one transaction, since the next pieces wait for it."""
        threads = [Thread(rows[-1].thread, self._with_earlier_cost(rows)) for rows in ended if self._is_new(rows[-1])]
        if threads:
            with self.log._store.transaction(writes=True) as connection:
                self.log._store.write(connection, (row for thread in threads for row in thread.rows))
        stored = {work.row.id: work for thread in threads for work in work_in(thread)}
        self._work |= stored
        return [work.row for work in stored.values()]

    def _is_new(self, row: AnyRow) -> bool:
        return row.id not in self._work or self._work[row.id].row.time != row.time

    def _with_earlier_cost(self, rows: list[AnyRow]) -> list[AnyRow]:
        *content, row = rows
        assert isinstance(row, WorkRow)
        self._dearest, earlier = max(self._dearest, row.tokens, 1), self._work.get(row.id)
        return [*content, row.model_copy(update={"tokens": row.tokens + earlier.row.tokens}) if earlier else row]

    def _check(self, row: WorkRow) -> None:
        self._outages = self._outages + 1 if row.status == "outage" else 0
        if row.status == "stopped":
            raise Stopped(f"stopped before passing the limit of {self.spend.limit:,} tokens; raise it to resume")
        if self._outages >= _OUTAGES_IN_A_ROW:
            raise Stopped(
                f"stopped after {self._outages} outages in a row; run again to resume. The last: {row.detail}"
            )


def perform(job: Job, spend: Spend, timeout: float) -> list[AnyRow]:
    meter, encoder = Meter(spend), Encoder(job.thread, datetime.now(UTC), set(), None)

    def metered() -> tuple[dict[str, Any], Sequence[Any]]:
        with inherited({"callbacks": [meter]}):
            return job.run(meter, encoder)

    future = detach(metered)
    fields: dict[str, Any] = {"status": "done", "result": {}, "messages": None}
    if wait([future], timeout).not_done:
        meter.stopped = "the time limit"
        fields |= {"status": "outage", "detail": f"it took over {timeout:g} seconds"}
    elif meter.stopped:  # even if it ended well: something may have caught the refusal and gone on
        fields |= {"status": "stopped"}
    elif isinstance(error := future.exception(), Diverged):
        fields |= {"status": "diverged", "detail": str(error)}
    elif error and meter.is_outage(error):
        if getattr(error, "status_code", None) in (401, 404):
            raise Stopped(f"the provider refused the key or the model's name; mend that to resume. {error}") from error
        fields |= {"status": "outage", "detail": f"{type(error).__name__}: {error}"[:500]}
    elif isinstance(error, SuiteError):
        raise error
    elif error:
        raise SuiteError(f"{job.about['job']} in {job.thread!r} raised {type(error).__name__}: {error}") from error
    else:
        result, messages = future.result()
        fields |= {"result": result, "messages": encoder.link(chain(messages))}
    row = WorkRow(
        thread=job.thread, id=job.id, time=datetime.now(UTC), about=job.about, tokens=meter.tokens.total(), **fields
    )
    return [*(encoder.rows if row.status == "done" else []), row]
