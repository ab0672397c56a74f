"""Remove sensitive text from rows before they are written."""

import hmac
import re
from collections.abc import Callable
from typing import Any

from pairctx.middleware._literals import compile_patterns

from .rows import BoundaryRow, MessageRow, OutcomeRow, Row, RowT, ValueRow, WorkRow

Redact = Callable[[str], str]

# The words that give a message its structure. They are no one's data, and without them it could not be read.
_STRUCTURE = {
    "type", "role", "content", "text", "name", "id", "args", "status", "error", "success", "artifact",
    "additional_kwargs", "response_metadata", "tool_calls", "invalid_tool_calls", "tool_call", "tool_call_id",
    "invalid_tool_call", "function", "arguments", "tool_use", "tool_result", "tool_use_id", "input",
    "human", "ai", "system", "tool", "chat", "user", "assistant", "developer", "AIMessageChunk",
}  # fmt: skip
_TEXTS_IN_RESULT = ("text", "summaries", "ending")
_PLACEHOLDER_DIGITS = 12


class Placeholders:
    """Replaces each match of the patterns by a placeholder. Equal values get equal placeholders.

    Give every process the same secret `key`. Without one, a value that can be guessed can be confirmed.
    """

    def __init__(self, *patterns: str | re.Pattern[str], key: str = "") -> None:
        self._patterns = compile_patterns("Placeholders", patterns)
        self._key = key.encode()

    def __call__(self, text: str) -> str:
        parts = []
        done = 0
        for start, end in self._spans(text):
            start = max(start, done)  # an earlier match may overlap this one
            if start < end:
                parts.append(text[done:start])
                parts.append(self._placeholder(text[start:end]))
                done = end
        parts.append(text[done:])
        return "".join(parts)

    def _spans(self, text: str) -> list[tuple[int, int]]:
        """Find every match, from left to right. Of those that start together, the longest comes first."""
        # All patterns see the original text, so that none matches inside another's placeholder.
        spans: list[tuple[int, int]] = []
        for pattern in self._patterns:
            for match in pattern.finditer(text):
                spans.append(match.span())
        return sorted(spans, key=lambda span: (span[0], -span[1]))

    def _placeholder(self, value: str) -> str:
        digest = hmac.digest(self._key, value.encode(errors="replace"), "sha256")
        return f"redacted_{digest.hex()[:_PLACEHOLDER_DIGITS]}"


def redacted(row: RowT, redact: Redact) -> RowT:
    """Return a copy of the row in which all that may quote a user has been through `redact`, or is left out."""
    return row.model_copy(update=_changes_to(row, redact))


def _changes_to(row: Row, redact: Redact) -> dict[str, Any]:
    if isinstance(row, MessageRow):
        return {"data": _scrub_message(row.data, redact)}
    if isinstance(row, ValueRow):
        return {"data": _scrub(row.data, redact)}
    if isinstance(row, BoundaryRow):
        return {"redacted": True, "outlines": {}, "snapshot": None}
    if isinstance(row, OutcomeRow):
        return {"details": _scrub(row.details, redact)}
    if isinstance(row, WorkRow):
        result = dict(row.result)
        for key in _TEXTS_IN_RESULT:
            if key in result:
                result[key] = _scrub(result[key], redact)
        return {"result": result, "detail": _scrub(row.detail, redact)}
    return {}


def _scrub_message(data: dict[str, Any], redact: Redact) -> dict[str, Any]:
    """Scrub all of a message but its token counts."""
    without_usage = {key: value for key, value in data.items() if key != "usage_metadata"}
    scrubbed: dict[str, Any] = _scrub(without_usage, redact)
    if "usage_metadata" in data:
        scrubbed["usage_metadata"] = data["usage_metadata"]
    return scrubbed


def _scrub(value: Any, redact: Redact) -> Any:
    """Redact JSON data throughout. Keys and numbers are treated as text, like the rest."""
    if isinstance(value, list):
        return [_scrub(item, redact) for item in value]
    if isinstance(value, dict):
        return {_scrub(key, redact): _scrub(item, redact) for key, item in value.items()}
    if type(value) not in (str, int, float) or value in _STRUCTURE:
        return value

    original = str(value)
    text = redact(original)
    if not isinstance(text, str):
        raise TypeError("the redaction hook must return text")
    return value if text == original else text  # a number that was left alone stays a number
