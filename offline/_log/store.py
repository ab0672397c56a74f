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
_SETUP_LOCK = 0x70616972  # the key of a PostgreSQL advisory lock: "pair" in ASCII
_TIMEOUT_SECONDS = 5
_OWNER_ONLY = 0o600
_BATCH_ROWS = 500
_BATCH_BYTES = 4 * 2**20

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
    """Reads and writes a log's database. It connects, and creates the tables, when it is first used."""

    def __init__(self, location: str | PathLike[str], *, create: bool) -> None:
        self.url = database_url(location)
        self.is_sqlite = self.url.get_backend_name() == "sqlite"
        self._create = create
        self._ready = False

        if self.is_sqlite:
            self.name = str(self.url.database)
            self._engine = _create_engine(self.url, timeout=_TIMEOUT_SECONDS)
            self._upsert = _upsert(sqlite)
            sa.event.listen(self._engine, "connect", _configure_sqlite)
        else:
            self.name = self.url.render_as_string().partition("?")[0]  # the query may hold a password
            self._engine = _create_engine(self.url, connect_timeout=_TIMEOUT_SECONDS)
            self._upsert = _upsert(postgresql)

    @contextmanager
    def transaction(self, *, writes: bool = False) -> Iterator[sa.Connection]:
        with self._explained():
            self.open()
            with self._begin(writes=writes) as connection:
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
        """Let go of the connections. A fork's child leaves them open, because they are its parent's."""
        self._engine.dispose(close=not forked)

    def write(self, connection: sa.Connection, rows: Iterable[AnyRow]) -> None:
        remaining = iter(rows)
        while batch := _next_batch(remaining):
            connection.execute(self._upsert, batch)

    def content_ids(self, connection: sa.Connection, thread: str) -> set[str]:
        return set(connection.scalars(_select_content_ids(thread)))

    def holds(self, connection: sa.Connection, thread: str, content_id: str) -> bool:
        query = _select_content_ids(thread).where(_rows.c.id == content_id)
        return connection.scalar(query) is not None

    def threads(self, *, idle_since: datetime | None = None, boundary: str | None = None) -> list[str]:
        """List the threads: all, those idle since a time, or those with a boundary whose id starts with `boundary`."""
        query = sa.select(_rows.c.thread).group_by(_rows.c.thread)
        if idle_since:
            query = query.having(_last_activity() < timestamp(idle_since))
        if boundary:
            query = query.where(_rows.c.kind == "boundary", _rows.c.id.startswith(boundary, autoescape=True))
        with self.transaction() as connection:
            return sorted(connection.scalars(query))  # sorted in Python, since databases collate differently

    def read(self, thread: str) -> list[AnyRow]:
        """Return a thread's rows, oldest first."""
        query = sa.select(_rows).where(_rows.c.thread == thread)
        with self.transaction() as connection:
            records = connection.execute(query).mappings().all()
        oldest_first = sorted(records, key=lambda record: (record["time"], record["kind"], record["id"]))
        return [_row_from(record) for record in oldest_first]

    def count(self, connection: sa.Connection) -> dict[str, int]:
        """Count the rows of each kind, and under "thread" the threads."""
        by_kind = sa.select(_rows.c.kind, sa.func.count()).group_by(_rows.c.kind)
        threads = sa.select(sa.func.count(sa.distinct(_rows.c.thread)))
        counts: dict[str, int] = {}
        for kind, count in connection.execute(by_kind):
            counts[kind] = count
        counts["thread"] = connection.scalar(threads) or 0
        return counts

    def erase(self, threads: Sequence[str]) -> int:
        """Delete the threads, and leave no copy of them in SQLite's files. Return how many there were."""
        erased = 0
        with self.transaction(writes=True) as connection:
            for thread in threads:
                deleted = connection.execute(_rows.delete().where(_rows.c.thread == thread))
                if deleted.rowcount > 0:
                    erased += 1
        self._vacuum()
        return erased

    def _vacuum(self) -> None:
        with self._explained(), self._engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
            if not self.is_sqlite:
                connection.exec_driver_sql(f"VACUUM {_rows.name}")
                return
            connection.exec_driver_sql("VACUUM")
            blocked = connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar()
            if blocked:
                raise LogError(
                    f"{self.name}: the rows are deleted, but a reader holds a copy in the file; run this again"
                )

    @contextmanager
    def _begin(self, *, writes: bool) -> Iterator[sa.Connection]:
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
        os.close(os.open(path, os.O_CREAT, _OWNER_ONLY))  # SQLite gives its side files the same mode

    def _set_up(self) -> int:
        """Create the tables, unless another process has just done so. Return the format that the log has."""
        if not self._create:
            raise FileFormatError(f"{self.name} is not a pairctx log")
        if self.is_sqlite:
            Path(self.name).chmod(_OWNER_ONLY)
            with self._begin(writes=False) as connection:
                connection.exec_driver_sql("PRAGMA page_size=8192")  # rows of a few kilobytes pack badly in less
                connection.exec_driver_sql("PRAGMA journal_mode=WAL")
        with self._begin(writes=True) as connection:
            if not self.is_sqlite:  # several servers may start at once
                connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_SETUP_LOCK)))
            version = _version(connection)
            if version is None:
                _schema.create_all(connection)
                connection.execute(_format.insert().values(version=FORMAT))
        return version or FORMAT

    @contextmanager
    def _explained(self) -> Iterator[None]:
        """Turn the database's errors into ours.

        A `LogError` may pass, so its write is worth another try. Any other error is in the data.
        """
        try:
            yield
        except (sa.exc.DataError, sa.exc.IntegrityError) as error:
            raise FileFormatError(f"{self.name} cannot hold the data: {type(error.orig).__name__}") from error
        except sa.exc.DBAPIError as error:
            cause = str(error.orig).partition("\n")[0]
            if "not a database" in cause:
                raise FileFormatError(f"{self.name} is not a pairctx log") from None
            raise LogError(f"{self.name}: {cause}") from error


def _create_engine(url: sa.URL, **connect_args: Any) -> sa.Engine:
    try:
        return sa.create_engine(url, connect_args=connect_args, pool_pre_ping=True, hide_parameters=True)
    except ImportError:
        raise LogError("PostgreSQL needs the 'postgres' extra of pairctx") from None


def _upsert(dialect: Any) -> Any:
    """Build an insert that overwrites a stored row only if its kind can be revised and the new row is later."""
    insert = dialect.insert(_rows)
    new = insert.excluded
    revised_kinds: list[Any] = [sa.literal_column(f"'{kind}'") for kind in _REVISED]
    return insert.on_conflict_do_update(
        index_elements=_KEY,
        set_={"time": new.time, "fields": new.fields},
        where=_rows.c.kind.in_(revised_kinds) & (new.time > _rows.c.time),
    )


def _select_content_ids(thread: str) -> Any:
    return sa.select(_rows.c.id).where(_rows.c.thread == thread, _rows.c.kind.in_(_CONTENT))


def _last_activity() -> Any:
    """Build the SQL for when a thread was last used. A thread with no real use goes by its latest row."""
    # Offline work on a thread does not make its data any younger.
    is_simulated = _rows.c.fields.contains('"simulated":true')
    is_real = _rows.c.kind.in_(("step", "conversation", "outcome")) & ~is_simulated
    latest_real = sa.func.max(sa.case((is_real, _rows.c.time)))
    return sa.func.coalesce(latest_real, sa.func.max(_rows.c.time))


def _configure_sqlite(connection: Any, _: Any) -> None:
    connection.execute("PRAGMA secure_delete=ON")
    connection.execute("PRAGMA synchronous=FULL")


def _version(connection: sa.Connection) -> int | None:
    if not sa.inspect(connection).has_table(_format.name):
        return None
    version: int | None = connection.scalar(sa.select(sa.func.max(_format.c.version)))
    return version


def _next_batch(rows: Iterator[AnyRow]) -> list[dict[str, str]]:
    """Take a batch that is bounded in rows and in bytes. It has each key once, in the same order for every writer."""
    batch = {}
    size = 0
    for row in islice(rows, _BATCH_ROWS):
        columns = _columns(row)
        batch[row.thread, row.kind, row.id] = columns
        size += len(columns["fields"])
        if size > _BATCH_BYTES:
            break
    return [batch[key] for key in sorted(batch)]


def _columns(row: AnyRow) -> dict[str, str]:
    """Split a row into the table's columns. All but the key and the time go into "fields", as JSON."""
    fields = dump(row)
    columns = {name: fields.pop(name) for name in (*_KEY, "time")}
    columns["fields"] = json.dumps(fields, separators=(",", ":"))
    return columns


def _row_from(record: sa.RowMapping) -> AnyRow:
    columns = dict(record)
    fields = json.loads(columns.pop("fields"))
    return ROWS.validate_python(fields | columns)
