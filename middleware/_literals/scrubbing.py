"""Rewrite every text in a message, or in any other JSON data."""

from collections.abc import Callable
from typing import Any

from langchain_core.messages import BaseMessage

from .._messages import as_data

Scrub = Callable[[str, str], str]
"""It is given a text, and the key that the text is under or ""."""

# The words that give a message its structure. They are no one's data, and without them it could not be read.
_STRUCTURE = {
    "type", "role", "content", "text", "name", "id", "args", "status", "error", "success", "artifact",
    "additional_kwargs", "response_metadata", "tool_calls", "invalid_tool_calls", "tool_call", "tool_call_id",
    "invalid_tool_call", "function", "arguments", "tool_use", "tool_result", "tool_use_id", "input",
    "human", "ai", "system", "tool", "chat", "user", "assistant", "developer", "AIMessageChunk",
}  # fmt: skip
_TOKEN_COUNTS = "usage_metadata"


def scrubbed(data: Any, scrub: Scrub, key: str = "") -> Any:
    """A copy of JSON data. Keys and numbers are treated as text, like the rest."""
    if isinstance(data, list | tuple):
        return [scrubbed(item, scrub, key) for item in data]
    if isinstance(data, dict):
        return _scrubbed_record(data, scrub)
    if type(data) not in (str, int, float) or data in _STRUCTURE:
        return data
    original = str(data)
    text = scrub(original, key)
    return data if text == original else text  # a number that was left alone stays a number


def scrubbed_fields(fields: dict[str, Any], scrub: Scrub) -> dict[str, Any]:
    """A copy of a message's fields, with its token counts as they were."""
    result = _scrubbed_record({name: value for name, value in fields.items() if name != _TOKEN_COUNTS}, scrub)
    if _TOKEN_COUNTS in fields:
        result[_TOKEN_COUNTS] = fields[_TOKEN_COUNTS]
    return result


def scrubbed_message(message: BaseMessage, scrub: Scrub) -> BaseMessage:
    """The message itself if nothing in it changes. A field that does becomes JSON data."""
    fields = {name: as_data(value) for name, value in message}
    changed = {name: value for name, value in scrubbed_fields(fields, scrub).items() if value != fields.get(name)}
    return message.model_copy(update=changed) if changed else message


def _scrubbed_record(record: dict[Any, Any], scrub: Scrub) -> dict[Any, Any]:
    # The "name" of a message or a call is not the "name" that a pattern looks for in a customer's record.
    is_structure = str(record.get("type")) in _STRUCTURE or str(record.get("role")) in _STRUCTURE
    result = {}
    for key, item in record.items():
        context = "" if is_structure and key in _STRUCTURE else str(key)
        result[scrubbed(key, scrub)] = scrubbed(item, scrub, context)
    return result
