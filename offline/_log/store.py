"""Rows in SQLite or PostgreSQL. One table holds them all, keyed by thread."""

import json
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from .._databases import database_url
from .._errors import FileFormatError, LogError
from .rows import FORMAT, ROWS, AnyRow, dump, timestamp

_KEY = ("thread", "kind", "id")
_CONTENT = ("message", "value", "link")
_REVISED = ("step", "boundary", "outcome", "work")  # a retry or a correction replaces these; other rows never change
_SETUP_LOCK = 0x70616972

_schema = sa.MetaData()
_format = sa.Table("pairctx_format", _schema, sa.Column("version", sa.Integer, primary_key=True, autoincrement=False))
_rows = sa.Table(
    "pairctx_rows",
    _schema,
    *(sa.Column(name, sa.Text, primary_key=True) for name in _KEY),
    sa.Column("time", sa.Text, nullable=False),
    sa.Column("fields", sa.Text, nullable=False),
)


class Store:
    def __init__(self, location: str | PathLike[str], *, create: bool) -> None:
        self.url, self._create, self._ready = database_url(location), create, False
        self.is_sqlite = self.url.get_backend_name() == "sqlite"
        self.name = str(self.url.database) if self.is_sqlite else self.url.render_as_string().partition("?")[0]
        options = {"timeout": 5} if self.is_sqlite else {"connect_timeout": 5}
        try:
            self._engine = sa.create_engine(self.url, connect_args=options, pool_pre_ping=True, hide_parameters=True)
        except ImportError:
            raise LogError("PostgreSQL needs the 'postgres' extra of pairctx") from None
        self._upsert = _upsert(sqlite if self.is_sqlite else postgresql)
        if self.is_sqlite:
            sa.event.listen(self._engine, "connect", _configure_sqlite)

    @contextmanager
    def transaction(self, *, writes: bool = False) -> Iterator[sa.Connection]:
        with self._explained():
            self.open()
            with self._begin(writes) as connection:
                yield connection

    def open(self) -> None:
        if self._ready:
            return
        with self._explained():
            if self.is_sqlite:
                self._touch(Path(self.name))
            with self._begin(writes=False) as connection:
                version = _version(connection)
            if version is None:
                version = self._set_up()
        if version != FORMAT:
            raise FileFormatError(f"{self.name}: the log has format {version}; this release reads format {FORMAT}")
        self._ready = True

    def close(self, *, forked: bool = False) -> None:
        self._engine.dispose(close=not forked)

    def write(self, connection: sa.Connection, rows: Iterable[AnyRow]) -> None:
        remaining = iter(rows)
        while batch := _next_batch(remaining):
            connection.execute(self._upsert, batch)

    def content_ids(self, connection: sa.Connection, thread: str) -> set[str]:
        return set(
            connection.scalars(sa.select(_rows.c.id).where(_rows.c.thread == thread, _rows.c.kind.in_(_CONTENT)))
        )

    def holds(self, connection: sa.Connection, thread: str, content_id: str) -> bool:
        match = _rows.c.thread == thread, _rows.c.kind.in_(_CONTENT), _rows.c.id == content_id
        return connection.scalar(sa.select(_rows.c.id).where(*match)) is not None

    def threads(self, *, idle_since: datetime | None = None, boundary: str | None = None) -> list[str]:
        query = sa.select(_rows.c.thread).group_by(_rows.c.thread)
        if idle_since:
            # Offline work on a thread does not make its data any younger.
            real = _rows.c.kind.in_(("step", "conversation", "outcome")) & ~_rows.c.fields.contains('"simulated":true')
            latest = sa.func.coalesce(sa.func.max(sa.case((real, _rows.c.time))), sa.func.max(_rows.c.time))
            query = query.having(latest < timestamp(idle_since))
        if boundary:
            query = query.where(_rows.c.kind == "boundary", _rows.c.id.startswith(boundary, autoescape=True))
        with self.transaction() as connection:
            return sorted(connection.scalars(query))  # here, since databases collate differently

    def read(self, thread: str) -> list[AnyRow]:
        with self.transaction() as connection:
            found = connection.execute(sa.select(_rows).where(_rows.c.thread == thread)).mappings().all()
        columns = sorted(map(dict, found), key=lambda row: (row["time"], row["kind"], row["id"]))
        return [ROWS.validate_python(json.loads(row.pop("fields")) | row) for row in columns]

    def count(self, connection: sa.Connection) -> dict[str, int]:
        kinds = connection.execute(sa.select(_rows.c.kind, sa.func.count()).group_by(_rows.c.kind))
        threads = connection.scalar(sa.select(sa.func.count(sa.distinct(_rows.c.thread)))) or 0
        return {"thread": threads, **{row[0]: row[1] for row in kinds}}

    def erase(self, threads: Sequence[str]) -> int:
        """Delete the threads, and leave no copy of them in SQLite's files. Returns how many there were."""
        with self.transaction(writes=True) as connection:
            erased = sum(connection.execute(_rows.delete().where(_rows.c.thread == t)).rowcount > 0 for t in threads)
        with self._explained(), self._engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
            connection.exec_driver_sql("VACUUM" if self.is_sqlite else f"VACUUM {_rows.name}")
            if self.is_sqlite and connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar():
                raise LogError(
                    f"{self.name}: the rows are deleted, but a reader holds a copy in the file; run this again"
                )
        return erased

    @contextmanager
    def _begin(self, writes: bool) -> Iterator[sa.Connection]:
        with self._engine.begin() as connection:
            if self.is_sqlite and writes:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection

    def _touch(self, path: Path) -> None:
        if path.exists():
            return
        if not self._create:
            raise FileFormatError(f"there is no log at {path}")
        path.parent.mkdir(parents=True, exist_ok=True)
        os.close(os.open(path, os.O_CREAT, 0o600))  # SQLite gives its side files the same mode

    def _set_up(self) -> int:
        if not self._create:
            raise FileFormatError(f"{self.name} is not a pairctx log")
        if self.is_sqlite:
            Path(self.name).chmod(0o600)
            with self._begin(writes=False) as connection:
                connection.exec_driver_sql("PRAGMA page_size=8192")  # rows of a few kilobytes pack badly in less
                connection.exec_driver_sql("PRAGMA journal_mode=WAL")
        with self._begin(writes=True) as connection:
            if not self.is_sqlite:  # several servers may start at once
                connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_SETUP_LOCK)))
            if (version := _version(connection)) is None:
                _schema.create_all(connection)
                connection.execute(_format.insert().values(version=FORMAT))
        return version or FORMAT

    @contextmanager
    def _explained(self) -> Iterator[None]:
        """A LogError may pass, so its write is worth another try. Any other error is in the data."""
        try:
            yield
        except (sa.exc.DataError, sa.exc.IntegrityError) as error:
            raise FileFormatError(f"{self.name} cannot hold the data: {type(error.orig).__name__}") from error
        except sa.exc.DBAPIError as error:
            cause = str(error.orig).partition("\n")[0]
            if "not a database" in cause:
                raise FileFormatError(f"{self.name} is not a pairctx log") from None
            raise LogError(f"{self.name}: {cause}") from error


def _upsert(dialect: Any) -> Any:
    insert, revisable = dialect.insert(_rows), _rows.c.kind.in_([sa.literal_column(f"'{kind}'") for kind in _REVISED])
    revised = {"time": insert.excluded.time, "fields": insert.excluded.fields}
    newer = insert.excluded.time > _rows.c.time
    return insert.on_conflict_do_update(index_elements=_KEY, set_=revised, where=revisable & newer)


def _configure_sqlite(connection: Any, _: Any) -> None:
    connection.execute("PRAGMA secure_delete=ON")
    connection.execute("PRAGMA synchronous=FULL")


def _version(connection: sa.Connection) -> int | None:
    if not sa.inspect(connection).has_table(_format.name):
        return None
    version: int | None = connection.scalar(sa.select(sa.func.max(_format.c.version)))
    return version


def _next_batch(rows: Iterator[AnyRow]) -> list[dict[str, str]]:
    """Bounded in rows and in bytes, each key once, and in one order for every writer."""
    batch, size = {}, 0
    for row in islice(rows, 500):
        columns = batch[row.thread, row.kind, row.id] = _columns(row)
        if (size := size + len(columns["fields"])) > 4 * 2**20:
            break
    return [batch[key] for key in sorted(batch)]


def _columns(row: AnyRow) -> dict[str, str]:
    fields = dump(row)
    return {name: fields.pop(name) for name in (*_KEY, "time")} | {"fields": json.dumps(fields, separators=(",", ":"))}
