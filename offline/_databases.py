"""Where a database is, from a path or a URL."""

import os
from os import PathLike
from pathlib import Path

import sqlalchemy as sa


def database_url(location: str | PathLike[str]) -> sa.URL:
    """Return the SQLAlchemy URL of a SQLite file or a PostgreSQL database. Any other location is refused."""
    url = _parse(os.fspath(location))
    backend = url.get_backend_name()
    if backend in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    if backend != "sqlite" or not url.database or url.database == ":memory:":
        raise ValueError("a log is the path of a SQLite file, or a postgresql:// URL")
    path = Path(url.database).expanduser().absolute()
    return url.set(drivername="sqlite", database=str(path))


def _parse(location: str) -> sa.URL:
    try:
        if "://" in location:
            return sa.make_url(location)
        return sa.URL.create("sqlite", database=location)
    except (sa.exc.ArgumentError, ValueError):
        raise ValueError(
            "the log's URL is not valid: write it as postgresql://user:password@host:port/database"
        ) from None
