"""Find the files that were asked for, and stream the JSON values in each."""

import gzip
import json
import re
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

from .._errors import FileFormatError

Complain = Callable[[str], None]

_FILE_NAME = re.compile(r"\.(json|jsonl|ndjson)(\.gz)?$", re.IGNORECASE)
_NOT_SPACE = re.compile(r"[^\s\ufeff]")  # files that were joined keep each one's byte-order mark
_NEXT_VALUE = re.compile(r"^\ufeff?[\[{]", re.MULTILINE)
_DECODER = json.JSONDecoder()


def files_in(path: Path) -> list[Path]:
    """Return the file itself, or the JSON files in a folder and below it, other than hidden ones."""
    if not path.is_dir():
        path.stat()  # a misspelt name is an error, even among many
        return [path]
    files = []
    for file in sorted(path.rglob("*")):
        is_hidden = any(part.startswith(".") for part in file.relative_to(path).parts)
        if _FILE_NAME.search(file.name) and file.is_file() and not is_hidden:
            files.append(file)
    if not files:
        raise FileFormatError(f"{path}: the folder holds no .json, .jsonl or .ndjson file, plain or gzipped")
    return files


def json_values(path: Path, complain: Complain) -> Iterator[tuple[int, Any]]:
    """Yield each JSON value after the number of the line that it starts on. This serves JSON and JSON Lines alike."""
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig") as file:
            yield from _values(_Window(file), lambda problem: complain(f"{path}, {problem}"))
    except UnicodeError:
        complain(f"{path}: the file is not UTF-8 text; save it as UTF-8, or end its name in .gz if it is gzipped")
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        complain(f"{path}: the file cannot be unzipped to its end: {error}")


def _values(window: "_Window", complain: Complain) -> Iterator[tuple[int, Any]]:
    while window.skip_to(_NOT_SPACE):
        try:
            value, end = _DECODER.raw_decode(window.text, window.at)
        except json.JSONDecodeError as error:
            may_go_on = not _NOT_SPACE.search(window.text, error.pos)
            if may_go_on and window.widen():
                continue
            complain(f"line {window.line_of(error.pos)}, column {error.colno}: not JSON: {error.msg}")
            window.skip_value()
        except RecursionError:
            complain(f"line {window.line}: the JSON is nested too deeply")
            window.skip_value()
        else:
            yield window.line, value
            window.move_to(end)


class _Window:
    """This holds whole lines of a file, from the one that is being read. It grows only for a value of many lines."""

    def __init__(self, file: IO[str]) -> None:
        self.text = ""
        self.at = 0
        self.line = 1
        self._file = file

    def line_of(self, position: int) -> int:
        return self.line + self.text.count("\n", self.at, position)

    def move_to(self, position: int) -> None:
        self.line = self.line_of(position)
        self.at = position

    def widen(self) -> bool:
        """Double what is unread, so that a long value is parsed only a few times. Return False at the file's end."""
        line_start = self.text.rfind("\n", 0, self.at) + 1
        more = self._file.readlines(len(self.text) - line_start + 1)
        if not more:
            return False
        self.text = self.text[line_start:] + "".join(more)
        self.at -= line_start
        return True

    def skip_to(self, pattern: re.Pattern[str]) -> bool:
        while not (found := pattern.search(self.text, self.at)):
            self.move_to(len(self.text))
            if not self.widen():
                return False
        self.move_to(found.start())
        return True

    def skip_value(self) -> None:
        """Give up on a broken value, and go to the next line that could start one."""
        self.move_to(self.at + 1)
        self.skip_to(_NEXT_VALUE)
