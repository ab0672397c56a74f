"""Where a database is, from a path or a URL."""

import os
from os import PathLike
from pathlib import Path

import sqlalchemy as sa


def database_url(location: str | PathLike[str]) -> sa.URL:
    text = os.fspath(location)
    try:
        url = sa.make_url(text) if "://" in text else sa.URL.create("sqlite", database=text)
    except (sa.exc.ArgumentError, ValueError):
        raise ValueError(
            "the log's URL is not valid: write it as postgresql://user:password@host:port/database"
        ) from None
    if url.get_backend_name() in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() != "sqlite" or url.database in (None, "", ":memory:"):
        raise ValueError("a log is the path of a SQLite file, or a postgresql:// URL")
    return url.set(drivername="sqlite", database=str(Path(str(url.database)).expanduser().absolute()))
