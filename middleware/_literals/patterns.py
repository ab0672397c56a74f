"""The application's own regular expressions, for what to keep and what to hide."""

import re
from collections.abc import Sequence

from .._errors import SettingsError

Patterns = str | re.Pattern[str] | Sequence[str | re.Pattern[str]]


def compile_patterns(setting: str, patterns: Patterns) -> list[re.Pattern[str]]:
    if isinstance(patterns, str | re.Pattern):
        patterns = [patterns]
    try:
        compiled = [re.compile(pattern) for pattern in patterns]
    except re.error as error:
        raise SettingsError(f"{setting}: {error.pattern!r} is not a regular expression: {error}") from None
    for pattern in compiled:
        if pattern.fullmatch(""):
            raise SettingsError(f"{setting}: {pattern.pattern!r} matches the empty text, and so everywhere")
    return compiled
