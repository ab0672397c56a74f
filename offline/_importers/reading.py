"""Read conversations from files of any known format. Each JSON value is tried as trace records, then as messages."""

import pickle
import warnings
import weakref
from collections.abc import Iterable, Iterator
from contextlib import closing
from os import PathLike
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from .._errors import FileFormatError, TraceWarning
from .conversations import BAD_DATA, Conversation, cause_of, conversation_of, is_loose_message, records_in
from .formats import readers_in
from .json_values import files_in, json_values
from .problems import Problems
from .spool import Spool
from .traces import conversations_in

Paths = str | PathLike[str] | Iterable[str | PathLike[str]]


def read_conversations(path: Paths) -> list[Conversation]:
    """Read conversations or traces into a list. Their format is recognised.

    A trace that cannot be read is skipped with a `TraceWarning`.

    Args:
        path: A file, a folder, or a list of those.

    Raises:
        FileFormatError: Nothing can be read, or a lone file of plain conversations has a fault.
    """
    return list(_conversations(path))


def stream_conversations(path: Paths) -> Iterable[Conversation]:
    """Read as `read_conversations` does, for more data than fits in memory.

    The conversations are kept in a temporary file. Each loop over the result loads one at a time.

    Args:
        path: A file, a folder, or a list of those.
    """
    return _OnDisk(_conversations(path))


class _OnDisk:
    def __init__(self, conversations: Iterable[Conversation]) -> None:
        self._file = TemporaryFile()  # noqa: SIM115 - it has no name, so what is unpickled is our own
        weakref.finalize(self, self._file.close)
        self._offsets = []
        for conversation in conversations:
            self._offsets.append(self._file.tell())
            pickle.dump(conversation, self._file)

    def __len__(self) -> int:
        return len(self._offsets)

    def __iter__(self) -> Iterator[Conversation]:
        for offset in self._offsets:
            self._file.seek(offset)
            yield pickle.load(self._file)


def _conversations(path: Paths) -> Iterator[Conversation]:
    paths = [Path(path)] if isinstance(path, str | PathLike) else list(map(Path, path))
    files = list(dict.fromkeys(file for each in paths for file in files_in(each)))
    problems = Problems()
    is_empty = True
    for conversation in _all_in(files, problems, is_lone_file=len(paths) == 1 and files == paths):
        is_empty = False
        for note in conversation.notes:
            problems.count("conversation", conversation.id, note)
        yield conversation

    if is_empty:
        nothing = f"{', '.join(map(str, paths))}: the file holds no conversation"
        raise FileFormatError("\n".join(problems.lines()) or nothing)
    for line in problems.lines():
        warnings.warn(line, TraceWarning, stacklevel=3)


def _all_in(files: list[Path], problems: Problems, *, is_lone_file: bool) -> Iterator[Conversation]:
    with closing(Spool()) as spool:
        for path in files:
            file = _File(path, spool, problems)
            yield from file.conversations()
            if is_lone_file and not file.has_traces and problems.first_fault:
                raise FileFormatError(problems.first_fault)
        yield from conversations_in(spool, problems)


class _File:
    """This yields a file's plain conversations at once, and leaves its spans in the spool."""

    def __init__(self, path: Path, spool: Spool, problems: Problems) -> None:
        self.has_traces = False
        self._path = path
        self._spool = spool
        self._problems = problems

    def conversations(self) -> Iterator[Conversation]:
        loose_messages: list[Any] = []
        first_loose_line = 0
        has_others = False
        for line, value in json_values(self._path, self._problems.add):
            if self._take_spans(value, f"line {line}"):
                has_others = True
            elif is_loose_message(value):
                loose_messages.append(value)
                first_loose_line = first_loose_line or line
            else:
                has_others = True
                for place, record in records_in(value, line):
                    yield from self._read(record, place)

        if loose_messages:
            record = loose_messages[0] if has_others else loose_messages  # among others, a message is a mistake
            yield from self._read(record, f"line {first_loose_line}")

    def _take_spans(self, value: Any, place: str) -> bool:
        number = 0
        for number, read in enumerate(readers_in(value), start=1):
            self.has_traces = True
            try:
                span = read()
                if span.trace:  # a log record, or a call that failed, belongs to none
                    self._spool.add(span)
            except BAD_DATA as error:
                self._problems.add(f"{self._path}, {place}: record {number} cannot be read: {cause_of(error)}")
        return number > 0

    def _read(self, record: Any, place: str) -> Iterator[Conversation]:
        try:
            yield conversation_of(record)
        except FileFormatError as error:
            self._problems.add(f"{self._path}, {place}: {error}")
