"""Remove sensitive text from rows before they are written."""

import hmac
import re
from collections.abc import Callable
from typing import Any

from pairctx.middleware._compactor import compile_patterns

from .rows import AnyRow, BoundaryRow, MessageRow, OutcomeRow, ValueRow, WorkRow

Redact = Callable[[str], str]

# The words that give a message its structure. They are no one's data, and without them it could not be read.
_STRUCTURE = {
    *("type", "role", "content", "text", "name", "id", "args", "status", "error", "success", "artifact"),
    *("additional_kwargs", "response_metadata", "tool_calls", "invalid_tool_calls", "tool_call", "tool_call_id"),
    *("invalid_tool_call", "function", "arguments", "tool_use", "tool_result", "tool_use_id", "input"),
    *("human", "ai", "system", "tool", "chat", "user", "assistant", "developer", "AIMessageChunk"),
}


class Placeholders:
    """Replaces each match of the patterns by a placeholder. Equal values get equal placeholders.

    Give every process the same secret `key`. Without one, a value that can be guessed can be confirmed.
    """

    def __init__(self, *patterns: str | re.Pattern[str], key: str = "") -> None:
        self._patterns, self._key = compile_patterns("Placeholders", patterns), key.encode()

    def __call__(self, text: str) -> str:
        found = (match.span() for pattern in self._patterns for match in pattern.finditer(text))
        parts, done = [], 0
        # All patterns see the original text, so that none matches inside another's placeholder.
        for start, end in sorted(found, key=lambda span: (span[0], -span[1])):
            if end > max(done, start):
                value = text[max(done, start) : end].encode(errors="replace")
                parts += [text[done:start], f"redacted_{hmac.digest(self._key, value, 'sha256').hex()[:12]}"]
                done = end
        return "".join([*parts, text[done:]])


def redacted(row: AnyRow, redact: Redact) -> AnyRow:
    changes: dict[str, Any] = {}
    if isinstance(row, MessageRow):
        usage = {key: value for key, value in row.data.items() if key == "usage_metadata"}
        changes["data"] = _scrub({key: value for key, value in row.data.items() if key not in usage}, redact) | usage
    elif isinstance(row, ValueRow):
        changes["data"] = _scrub(row.data, redact)
    elif isinstance(row, BoundaryRow):
        changes = {"redacted": True, "outlines": {}, "snapshot": None}
    elif isinstance(row, OutcomeRow):
        changes["details"] = _scrub(row.details, redact)
    elif isinstance(row, WorkRow):
        texts = {key: _scrub(row.result[key], redact) for key in ("text", "summaries", "ending") if key in row.result}
        changes = {"result": row.result | texts, "detail": _scrub(row.detail, redact)}
    return row.model_copy(update=changes)


def _scrub(value: Any, redact: Redact) -> Any:
    """Keys and numbers are text like the rest."""
    if isinstance(value, list):
        return [_scrub(item, redact) for item in value]
    if isinstance(value, dict):
        return {_scrub(key, redact): _scrub(item, redact) for key, item in value.items()}
    if type(value) not in (str, int, float) or value in _STRUCTURE:
        return value
    if not isinstance(text := redact(str(value)), str):
        raise TypeError("the redaction hook must return text")
    return value if text == str(value) else text
