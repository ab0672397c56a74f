"""Remove sensitive text from rows before they are written."""

import hmac
import re
from collections.abc import Callable
from typing import Any

from pairctx.middleware._compactor import compile_patterns

from ._rows import AnyRow, BoundaryRow, MessageRow, OutcomeRow, ValueRow

Redact = Callable[[str], str]

_STRUCTURE = ("type", "role", "status", "usage_metadata")
_USERS_DATA = ("args", "input", "artifact", "additional_kwargs")


class Placeholders:
    """Replaces each match of the patterns, or its first group, by a placeholder. Equal values get equal placeholders.

    Give every process the same secret `key`. Without one, a value that can be guessed can be confirmed.
    """

    def __init__(self, *patterns: str | re.Pattern[str], key: str = "") -> None:
        self._patterns, self._key = compile_patterns("Placeholders", patterns), key.encode()

    def __call__(self, text: str) -> str:
        found = (match.span(min(1, pattern.groups)) for pattern in self._patterns for match in pattern.finditer(text))
        parts, done = [], 0
        # All patterns see the original text, so that none matches inside another's placeholder.
        for start, end in sorted(found, key=lambda span: (span[0], -span[1])):
            if end > max(done, start):
                value = text[max(done, start) : end].encode(errors="replace")
                parts += [text[done:start], f"redacted_{hmac.digest(self._key, value, 'sha256').hex()[:12]}"]
                done = end
        return "".join([*parts, text[done:]])


def redacted(row: AnyRow, redact: Redact) -> AnyRow:
    if isinstance(row, MessageRow | ValueRow):
        return row.model_copy(update={"data": scrub(row.data, redact, is_message=isinstance(row, MessageRow))})
    if isinstance(row, BoundaryRow):
        return row.model_copy(update={"redacted": True})
    if isinstance(row, OutcomeRow):
        return row.model_copy(update={"details": scrub(row.details, redact)})
    return row


def scrub(value: Any, redact: Redact, *, is_message: bool = False) -> Any:
    """A message keeps its structure. In any other data, keys and numbers are text like the rest."""
    if isinstance(value, list):
        return [scrub(item, redact, is_message=is_message) for item in value]
    if isinstance(value, dict) and (is_message or {"role", "content"} <= value.keys()):
        return {
            key: item if key in _STRUCTURE else scrub(item, redact, is_message=key not in _USERS_DATA)
            for key, item in value.items()
        }
    if isinstance(value, dict):
        return {scrub(key, redact): scrub(item, redact) for key, item in value.items()}
    if isinstance(value, str) or (type(value) in (int, float) and not is_message):
        text = redact(str(value))
        if not isinstance(text, str):
            raise TypeError("the redaction hook must return text")
        return value if text == str(value) else text
    return value
