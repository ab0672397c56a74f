"""Keep spans on disk until all are read, since those of one trace may be anywhere in any of the files."""

import pickle
import sqlite3
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby
from operator import itemgetter

from .dialects import merged
from .spans import Exchange, Span, fill

_TABLES = """
PRAGMA journal_mode = OFF;
CREATE TABLE spans (trace BLOB, start REAL, size INTEGER, span BLOB);
CREATE TABLE exchanges (row INTEGER PRIMARY KEY, exchange BLOB);
CREATE INDEX by_trace ON spans (trace);
CREATE TABLE links (trace BLOB, response BLOB, previous BLOB);
CREATE TABLE members (trace BLOB, family BLOB);
CREATE TABLE responses (id BLOB PRIMARY KEY, family BLOB);
"""
_TRACES = "SELECT trace FROM spans GROUP BY trace ORDER BY min(nullif(start, 0)), max(size * (start > 0)), min(rowid)"
_FOLLOWS = """
SELECT later.trace, earlier.trace FROM links AS later JOIN links AS earlier ON later.previous = earlier.response
WHERE later.trace != earlier.trace
"""
_FAMILIES = "SELECT min(rowid) OVER (PARTITION BY family) AS first, trace FROM members ORDER BY first, rowid"


@dataclass
class Stored:
    """A span without its exchange, which `Spool.exchange` loads from these rows."""

    span: Span
    rows: list[int]
    event_rows: list[int]
    request_size: int = 0


Trace = dict[str, Stored]
"""These are a trace's spans, by id."""


class Spool:
    """This is a temporary database that only this process can open, so what it unpickles is its own."""

    def __init__(self) -> None:
        self._database = sqlite3.connect("")
        self._database.executescript(_TABLES)

    def close(self) -> None:
        self._database.close()

    def add(self, span: Span) -> None:
        size = span.exchange.size if span.exchange else 0
        values = (_bytes(span.trace), span.start, size, pickle.dumps(replace(span, exchange=None)))
        row = self._database.execute("INSERT INTO spans VALUES (?, ?, ?, ?)", values).lastrowid
        if exchange := span.exchange:
            self._database.execute("INSERT INTO exchanges VALUES (?, ?)", (row, pickle.dumps(exchange)))
            link = [_bytes(name) or None for name in (span.trace, exchange.response_id, exchange.previous_response_id)]
            self._database.execute("INSERT INTO links VALUES (?, ?, ?)", link)

    def traces(self) -> Iterator[Trace]:
        """Yield each trace, the earliest first. Times may be equal or missing, so one comes after any that it names."""
        follows = dict(self._database.execute(_FOLLOWS))
        taken = set()
        for (name,) in self._database.execute(_TRACES):
            chain = []
            while name and name not in taken:
                taken.add(name)
                chain.append(name)
                name = follows.get(name)
            yield from map(self._trace, reversed(chain))

    def exchange(self, stored: Stored) -> Exchange:
        whole = Exchange()
        for part in self._exchanges(stored.rows):
            fill(whole, part)

        logged = Exchange()
        for part in self._exchanges(stored.event_rows):
            logged.request += part.request
            logged.reply += part.reply
            fill(logged, replace(part, request=[], reply=[]))
        logged.request = merged(logged.request)
        fill(whole, logged)
        return whole

    def put_in_family(self, trace: str, family: str, responses: list[str]) -> None:
        """A family is the traces that may hold parts of one conversation."""
        self._database.execute("INSERT INTO members VALUES (?, ?)", (_bytes(trace), _bytes(family)))
        rows = [(_bytes(response), _bytes(family)) for response in responses if response]
        self._database.executemany("INSERT OR IGNORE INTO responses VALUES (?, ?)", rows)

    def family_of(self, response: str) -> str:
        row = self._database.execute("SELECT family FROM responses WHERE id = ?", (_bytes(response),)).fetchone()
        return row[0].decode() if row else ""

    def families(self) -> Iterator[Iterator[Trace]]:
        for _, members in groupby(self._database.execute(_FAMILIES), key=itemgetter(0)):
            yield (self._trace(name) for _, name in members)

    def _trace(self, name: bytes) -> Trace:
        trace: Trace = {}
        rows = self._database.execute("SELECT rowid, size, span FROM spans WHERE trace = ? ORDER BY rowid", (name,))
        for row, size, data in rows:
            span: Span = pickle.loads(data)
            stored = trace.setdefault(span.id, Stored(span, [], []))
            scores = stored.span.scores | span.scores
            if span.is_event:
                stored.event_rows.append(row)
                fill(stored.span, replace(span, is_event=False))
            else:
                if not stored.rows:  # what the span says of itself outranks what its events imply
                    stored.span, span = span, stored.span
                stored.rows.append(row)
                fill(stored.span, span)
            stored.span.scores = scores
            stored.request_size = max(stored.request_size, size)
        return trace

    def _exchanges(self, rows: list[int]) -> Iterator[Exchange]:
        for row in rows:
            for (data,) in self._database.execute("SELECT exchange FROM exchanges WHERE row = ?", (row,)):
                yield pickle.loads(data)


def _bytes(text: str) -> bytes:
    return text.encode(errors="backslashreplace")  # JSON can hold half of a surrogate pair, and SQLite cannot
