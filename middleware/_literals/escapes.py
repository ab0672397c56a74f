"""Search text as a person would read it, and find each match again in the text as it was written.

A tool's result is often JSON, and may hold more JSON, a URL or a terminal's output. Nothing says how many layers there
are, or whether a backslash is an escape at all, so every layer is searched.
"""

import codecs
import html
import json
import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple
from urllib.parse import unquote

from .._messages import without_colours

Range = tuple[int, int]
Search = Callable[[str], Iterable[Range]]

JSON_STRING = re.compile(r'"(?:[^"\\]++|\\.?)*+(?:"|\Z)', re.DOTALL)
"""One that is never closed runs to the end of the text, so that no search goes over that twice."""

_MOST_LAYERS = 6
_HEX = "[0-9a-fA-F]"
_LETTERS = {"n": "\n", "r": "\r", "t": "\t", "b": "\b", "f": "\f"}
_FIXED_SPACES = "\u00a0\u202f"
_REST_OF_AN_ESCAPE = re.compile(rf"(?<=\\)(?:[nrtbf]|u{_HEX}{{4}}|x{_HEX}{{2}})|(?<=%){_HEX}{{2}}|(?<=[\[;])\d{{0,3}}m")


class _Encoding(NamedTuple):
    escape: re.Pattern[str]
    decode: Callable[[re.Match[str]], str]


def _without_backslash(escape: re.Match[str]) -> str:
    letter = escape[0][1]
    if letter == "u":
        return str(json.loads(f'"{escape[0]}"'))  # which joins the two halves of an emoji
    if letter in "xU":
        return codecs.decode(escape[0], "unicode_escape")
    return _LETTERS.get(letter, letter)


_UNICODE = rf"u[dD][89abAB]{_HEX}{{2}}\\u[dD][c-fC-F]{_HEX}{{2}}|u{_HEX}{{4}}"
_UNICODE_ESCAPE = re.compile(rf"(?<!\\)\\(?:{_UNICODE})")
_ENCODINGS = (
    _Encoding(  # JSON's, and those of Python's repr
        re.compile(rf"""\\(?:[nrtbf"'/\\]|{_UNICODE}|x{_HEX}{{2}}|U000{_HEX}{{5}})"""), _without_backslash
    ),
    _Encoding(re.compile(r"\x1b\[[\d;]{0,40}[A-Za-z]"), lambda colour: ""),
    _Encoding(re.compile(f"[{_FIXED_SPACES}\u00ad\u200b\ufeff]"), lambda mark: " " if mark[0] in _FIXED_SPACES else ""),
    _Encoding(
        re.compile(rf"%(?:[0-7]{_HEX}|[c-fC-F]{_HEX}(?:%[89abAB]{_HEX}){{1,3}})"), lambda escape: unquote(escape[0])
    ),
    _Encoding(
        re.compile(rf"&(?:#\d{{1,7}}|#[xX]{_HEX}{{1,6}}|[A-Za-z]{{2,8}});"), lambda entity: html.unescape(entity[0])
    ),
)


def readings_of(text: str) -> Iterator[str]:
    """The text as it is, and then with one more layer of escapes decoded each time."""
    yield text
    for _ in range(_MOST_LAYERS):
        layer = _outer_layer(text)
        if layer is None:
            return
        _, text = layer
        yield text


def unescaped(text: str) -> str:
    *_, plainest = readings_of(text)
    return plainest


def legible(text: str) -> str:
    r"""The text to show to a reader. Outside JSON, a "\n" may be meant as it stands, as in code or a Windows path."""
    if "\\" in text and _is_json(text):
        text = JSON_STRING.sub(lambda string: f'"{legible(json.loads(string[0], strict=False))}"', text)
    else:
        text = _UNICODE_ESCAPE.sub(_without_backslash, text)
    return without_colours(text)


def ranges_in(text: str, search: Search, layers: int = _MOST_LAYERS) -> list[Range]:
    """Where in the text the search finds something, in any reading of it."""
    found = list(search(text))
    layer = _outer_layer(text) if layers else None
    if layer is None:
        return found
    encoding, decoded = layer
    inner = ranges_in(decoded, search, layers - 1)
    if not inner:
        return found
    inner = _before_decoding(inner, text, encoding)
    return inner + _off_the_escapes(found, inner, text)


def replaced(text: str, ranges: Iterable[Range], replacement: Callable[[str], str]) -> str:
    """Replace each range. Of those that start together the longest counts, and of one that overlaps, its rest."""
    parts = []
    done = 0
    for start, end in sorted(ranges, key=lambda found: (found[0], -found[1])):
        start = max(start, done)
        if start < end:
            parts += [text[done:start], replacement(text[start:end])]
            done = end
    return "".join([*parts, text[done:]])


def _is_json(text: str) -> bool:
    try:
        json.loads(text, strict=False)
    except (ValueError, RecursionError):
        return False
    return True


def _outer_layer(text: str) -> tuple[_Encoding, str] | None:
    for encoding in _ENCODINGS:
        decoded = encoding.escape.sub(encoding.decode, text)
        if decoded != text:
            return encoding, decoded
    return None


def _before_decoding(ranges: list[Range], text: str, encoding: _Encoding) -> list[Range]:
    starts = []  # of each escape's characters, in the decoded text
    ends = []
    lost = [0]  # how much shorter the text is after so many escapes
    for escape in encoding.escape.finditer(text):
        length = len(encoding.decode(escape))
        starts.append(escape.start() - lost[-1])
        ends.append(starts[-1] + length)
        lost.append(lost[-1] + len(escape[0]) - length)
    return [(start + lost[bisect_right(ends, start)], end + lost[bisect_left(starts, end)]) for start, end in ranges]


def _off_the_escapes(ranges: list[Range], inner: list[Range], text: str) -> list[Range]:
    r"""In "\nann@x.org" the "n" is no part of the address. Taking it would break the JSON, and change a placeholder."""
    starts = {start for start, _ in inner}
    ends = {end for _, end in inner}
    trimmed = []
    for start, end in ranges:
        rest = _REST_OF_AN_ESCAPE.match(text, start)
        if rest and rest.end() in starts:
            start = rest.end()
        before_backslashes = start + len(text[start:end].rstrip("\\"))
        trimmed.append((start, before_backslashes if before_backslashes in ends else end))
    return trimmed
