"""The export: JSON Lines, with a header, one row a line, and a last line that shows the file is whole."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from pairctx.middleware._data import is_data
from pairctx.middleware._entries import digest

from .._errors import FileFormatError
from .._files import private_file
from .rows import FORMAT, ROWS, AnyRow, Content, LinkRow, MessageRow, dump
from .thread import message_from

_NAME = "pairctx-export"
_HEADER = re.compile(rb'"kind"\s*:\s*"pairctx-export"')
_LONGEST_LINE = 128 * 2**20
_DEEPEST = 200


def write_export(path: Path, threads: Iterable[list[AnyRow]]) -> Counter[str]:
    counts = Counter[str]()
    with private_file(path) as file:
        print(json.dumps({"kind": _NAME, "format": FORMAT}), file=file)
        for rows in filter(None, threads):
            counts.update(["thread", *(row.kind for row in rows)])
            file.writelines(map(line_of, rows))
        print(json.dumps({"kind": "end"}), file=file)
    return counts


def line_of(row: AnyRow) -> str:
    """What could not be imported again is refused."""
    data = dump(row)
    if len(line := f"{json.dumps(data)}\n") > _LONGEST_LINE or not _is_shallow(data, line):
        limits = f"longer than {_LONGEST_LINE // 2**20} MiB or nested over {_DEEPEST} deep"
        raise FileFormatError(f"the thread {row.thread!r} has a {row.kind} that is {limits}; leave that thread out")
    return line


def _is_shallow(data: Any, line: str) -> bool:
    return line.count("{") + line.count("[") <= _DEEPEST or is_data(data, _DEEPEST)


def is_export(path: Path) -> bool:
    with path.open("rb") as file:
        return bool(_HEADER.search(file.read(4_096).lstrip(b"\xef\xbb\xbf \t\r\n").partition(b"\n")[0][:64]))


def read_export(path: Path) -> Iterator[AnyRow]:
    thread, known, ended = None, set[str | None](), True
    with path.open("rb") as file:
        for number, line in enumerate(iter(partial(file.readline, _LONGEST_LINE + 1), b""), 1):
            try:
                if len(line) > _LONGEST_LINE:
                    raise ValueError(f"the line is longer than {_LONGEST_LINE // 2**20} MiB")
                if not (text := line.decode("utf-8-sig").strip()):
                    continue
                data = json.loads(text)
                kind = data.get("kind") if isinstance(data, dict) else None
                if kind == _NAME and not ended:
                    raise ValueError("the export before this one is cut short")
                ended = kind == "end"
                if kind == _NAME and data.get("format") != FORMAT:
                    raise ValueError(
                        f"the export has format {data.get('format')!r}; this release reads format {FORMAT}"
                    )
                if kind in (_NAME, "end"):
                    continue
                row = _row(data)
                if row.thread != thread:
                    thread, known = row.thread, {None}
                _check_references(row, known)
            except (ValueError, OverflowError, RecursionError) as error:
                raise FileFormatError(f"{path}, line {number}: {_cause(error)}") from None
            yield row
    if not ended:
        raise FileFormatError(f"{path}, line {number}: the export is cut short: its last line is missing")


def _row(data: Any) -> AnyRow:
    if not is_data(data, _DEEPEST):
        raise ValueError(f"the JSON is nested over {_DEEPEST} deep, or has a number that is not finite")
    row = ROWS.validate_python(data)
    if isinstance(row, MessageRow):
        message_from({"type": None, **row.data})
    return row


def _check_references(row: AnyRow, known: set[str | None]) -> None:
    if missing := [reference for reference in row._references() if reference not in known]:
        raise ValueError(f"it refers to {missing[0]!r}, which no earlier line of its thread holds")
    if isinstance(row, LinkRow) and row.id != digest(row.before, row.item):
        raise ValueError("the link's id does not match its content")  # a wrong one could make a list endless
    if isinstance(row, Content):
        known.add(row.id)


def _cause(error: Exception) -> str:
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        return f"{'.'.join(map(str, first['loc'])) or 'the line'}: {first['msg']}"
    if isinstance(error, json.JSONDecodeError):
        return f"not JSON: {error.msg}"
    return "the JSON is nested too deeply" if isinstance(error, RecursionError) else str(error)
