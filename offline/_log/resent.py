"""Follow a conversation that has no thread id, and is sent whole with each request.

Each such run would be a thread with its own copy of the history. So a run joins the thread of the request that its
own extends, provided that only one run ever sent that request, and that no other has extended it.
"""

from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import NamedTuple

from cachetools import LRUCache

from pairctx.middleware._messages import digest

from .._errors import LogError
from .chains import Chain, links_of, without_system
from .encoding import Encoder
from .redaction import Redact, Redaction
from .store import Store

_SHORTEST_HISTORY = 3  # strangers open alike, but a request of this length holds a reply too
_MOST_NEW_MESSAGES = 500
_REMEMBERED_RUNS = 20_000  # each is two names of 36 characters


class Sent(NamedTuple):
    """What a step of a run with no thread id was given."""

    run: str
    node: str | None
    transcript: Chain | None
    tags: Sequence[str]
    """Runs whose tags differ may be different users', so they are never joined."""


class Resent:
    def __init__(self, store: Store, redact: Redact | None) -> None:
        self._store = store
        self._redact = redact
        self._threads: LRUCache[str, str] = LRUCache(_REMEMBERED_RUNS)

    def threads_for(self, steps: Sequence[Sent]) -> dict[str, str]:
        """Return the thread of each run, which its first step decides."""
        threads = {}
        requests = {}
        for step in steps:
            if step.run in self._threads:
                threads[step.run] = self._threads[step.run]
            elif step.run not in threads:
                threads[step.run] = step.run
                requests[step.run] = self._beginnings(step)
        threads |= self._joined({run: ids for run, ids in requests.items() if ids})
        self._threads.update(threads)
        return threads

    def _joined(self, requests: dict[str, list[str]]) -> dict[str, str]:
        # A database that refuses the table of requests must still get the steps.
        with suppress(LogError):
            return self._store.join_requests(requests) if requests else {}
        with self._store.transaction(writes=True):  # raises if the database as a whole is down or locked
            return {}

    def _beginnings(self, step: Sent) -> list[str]:
        """Return an id for the request, and then for each shorter one that it extends."""
        links = list(links_of(without_system(step.transcript)))
        if len(links) < _SHORTEST_HISTORY:
            return []
        # The ids are taken after redaction, or they could confirm a guess at what was removed.
        redaction = Redaction(self._redact) if self._redact else None
        Encoder(step.run, datetime.now(UTC), set(), redaction).link(links[0])
        return [digest(link.id, step.node, *sorted(step.tags)) for link in links[:_MOST_NEW_MESSAGES]]
