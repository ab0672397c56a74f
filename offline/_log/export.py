"""The export: JSON Lines, with a header, one row a line, and a last line that shows the file is whole."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from pairctx.middleware._messages import digest, is_data
from pairctx.triggers._problems import first_problem

from .._errors import FileFormatError
from .._files import private_file
from .migrations import READABLE, migrated, parse, row_from
from .rows import FORMAT, AnyRow, Content, LinkRow, MessageRow, dump
from .thread import message_from

_HEADER_KIND = "pairctx-export"
_END_KIND = "end"

_LONGEST_LINE_MIB = 128
_LONGEST_LINE = _LONGEST_LINE_MIB * 2**20
_DEEPEST = 200

_HEADER = re.compile(rb'"kind"\s*:\s*"pairctx-export"')
_BYTES_TO_PEEK = 4_096
_LONGEST_HEADER = 64
_BOM_AND_SPACE = b"\xef\xbb\xbf \t\r\n"


def write_export(path: Path, threads: Iterable[list[AnyRow]]) -> Counter[str]:
    """Write each thread's rows. Return how many threads, and how many rows of each kind, were written."""
    counts = Counter[str]()
    with private_file(path) as file:
        print(json.dumps({"kind": _HEADER_KIND, "format": FORMAT}), file=file)
        for rows in threads:
            if rows:
                counts["thread"] += 1
            for row in rows:
                counts[row.kind] += 1
                file.write(line_of(row))
        print(json.dumps({"kind": _END_KIND}), file=file)
    return counts


def line_of(row: AnyRow) -> str:
    """Return the row as a line of an export. A row that could not be imported again is refused."""
    data = dump(row)
    line = f"{json.dumps(data)}\n"
    if len(line) > _LONGEST_LINE or not _is_shallow(data, line):
        limits = f"longer than {_LONGEST_LINE_MIB} MiB or nested over {_DEEPEST} deep"
        raise FileFormatError(f"the thread {row.thread!r} has a {row.kind} that is {limits}; leave that thread out")
    return line


def _is_shallow(data: Any, line: str) -> bool:
    # Counting brackets settles most lines without a walk through the data.
    brackets = line.count("{") + line.count("[")
    return brackets <= _DEEPEST or is_data(data, _DEEPEST)


def is_export(path: Path) -> bool:
    with path.open("rb") as file:
        beginning = file.read(_BYTES_TO_PEEK).lstrip(_BOM_AND_SPACE)
    first_line = beginning.partition(b"\n")[0]
    return bool(_HEADER.search(first_line[:_LONGEST_HEADER]))


def read_export(path: Path) -> Iterator[AnyRow]:
    """Yield the rows of an export, or of several that were joined into one file."""
    for _, rows in groupby(_rows_in(path), key=lambda row: row.thread):
        yield from migrated(rows)


def _rows_in(path: Path) -> Iterator[AnyRow]:
    parser = _Parser()
    number = 0
    with path.open("rb") as file:
        while line := file.readline(_LONGEST_LINE + 1):
            number += 1
            try:
                row = parser.parse(line)
            except (ValueError, OverflowError, RecursionError) as error:
                raise FileFormatError(f"{path}, line {number}: {_cause(error)}") from None
            if row is not None:
                yield row
    if not parser.ended:
        raise FileFormatError(f"{path}, line {number}: the export is cut short: its last line is missing")


class _Parser:
    """Checks each line of an export against those before it."""

    def __init__(self) -> None:
        self.ended = True
        self._thread: str | None = None
        self._known: set[str | None] = set()  # the ids of that thread's content so far

    def parse(self, line: bytes) -> AnyRow | None:
        """Return the line's row, or None for a header, an end or a blank line."""
        if len(line) > _LONGEST_LINE:
            raise ValueError(f"the line is longer than {_LONGEST_LINE_MIB} MiB")
        text = line.decode("utf-8-sig").strip()
        if not text:
            return None

        data = parse(text)
        kind = data.get("kind") if isinstance(data, dict) else None
        if kind == _HEADER_KIND:
            self._check_header(data)
        self.ended = kind == _END_KIND
        if kind in (_HEADER_KIND, _END_KIND):
            return None

        row = _row(data)
        self._check_references(row)
        return row

    def _check_header(self, header: dict[str, Any]) -> None:
        if not self.ended:
            raise ValueError("the export before this one is cut short")
        if header.get("format") not in READABLE:
            raise ValueError(f"the export has format {header.get('format')!r}; this release reads 1 to {FORMAT}")

    def _check_references(self, row: AnyRow) -> None:
        if row.thread != self._thread:
            self._thread = row.thread
            self._known = {None}
        for reference in row._references():
            if reference not in self._known:
                raise ValueError(f"it refers to {reference!r}, which no earlier line of its thread holds")
        if isinstance(row, LinkRow) and row.id != digest(row.before, row.item):
            raise ValueError("the link's id does not match its content")  # a wrong one could make a list endless
        if isinstance(row, Content):
            self._known.add(row.id)


def _row(data: Any) -> AnyRow:
    if not is_data(data, _DEEPEST):
        raise ValueError(f"the JSON is nested over {_DEEPEST} deep, or has a number that is not finite")
    row = row_from(data)
    if isinstance(row, MessageRow):
        _check_message(row)
    return row


def _check_message(row: MessageRow) -> None:
    """Raise now if the message could not be read back later."""
    try:
        message_from({"type": None, **row.data})
    except (KeyError, TypeError, AttributeError) as error:
        raise ValueError(f"the message lacks a field, or has one of the wrong type: {error}") from None


def _cause(error: Exception) -> str:
    if isinstance(error, ValidationError):
        return first_problem(error)
    if isinstance(error, json.JSONDecodeError):
        return f"not JSON: {error.msg}"
    if isinstance(error, RecursionError):
        return "the JSON is nested too deeply"
    return str(error)
