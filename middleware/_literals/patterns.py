"""The application's own regular expressions, for what to keep and what to hide."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import partial

from .._errors import SettingsError
from .escapes import Range, ranges_in
from .scanning import matches_of

Patterns = str | re.Pattern[str] | Sequence[str | re.Pattern[str]]

_WAYS_TO_WRITE_A_KEY = (('"{}": "', '"'), ('"{}": ', ""), ("{}: ", ""), ("{}=", ""))
_LONGEST_KEY = 100
_LONGEST_KEYED_VALUE = 1_000


def compile_patterns(setting: str, patterns: Patterns) -> list[re.Pattern[str]]:
    if isinstance(patterns, str | re.Pattern):
        patterns = [patterns]
    if not isinstance(patterns, Iterable):
        raise SettingsError(f"{setting} must be a regular expression or a list of them, not {patterns!r}")
    patterns = list(patterns)
    for given in patterns:
        if not isinstance(getattr(given, "pattern", given), str):
            raise SettingsError(f"{setting}: {given!r} is not a regular expression for text")
    try:
        compiled = [re.compile(pattern) for pattern in patterns]
    except re.error as error:
        raise SettingsError(f"{setting}: {error.pattern!r} is not a regular expression: {error}") from None
    for pattern in compiled:
        if pattern.fullmatch(""):
            raise SettingsError(f"{setting}: {pattern.pattern!r} matches the empty text, and so everywhere")
    return compiled


def matched_in(text: str, patterns: Sequence[re.Pattern[str]], key: str = "") -> list[Range]:
    """Where the patterns match any reading of the text. A pattern may know a value by the `key` that it is under."""
    if not patterns:
        return []
    search = partial(_search, patterns)
    found = ranges_in(text, search)
    if not key:
        return found

    head = text[:_LONGEST_KEYED_VALUE]
    for before, after in _WAYS_TO_WRITE_A_KEY:
        before = before.format(key[-_LONGEST_KEY:])
        for start, end in search(f"{before}{head}{after}"):
            start -= len(before)
            end -= len(before)
            if start <= 0 < end:
                found.append((0, end if end < len(head) else len(text)))
    return found


def _search(patterns: Sequence[re.Pattern[str]], text: str) -> Iterator[Range]:
    # All patterns see the same text, so that none matches inside what replaces another's match.
    for pattern in patterns:
        for match in matches_of(pattern, text):
            yield match.span()
