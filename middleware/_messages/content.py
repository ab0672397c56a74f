"""A message's content as text, whatever blocks it is made of."""

import json
from collections.abc import Callable
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage

from .forms import Block, blocks, leaves, typed_blocks
from .media import media_kind, media_name

ERROR_MARK = "[error]"
"""The text of a result block that is flagged as an error starts with this."""

REASONING_BLOCKS = {"thinking", "redacted_thinking", "reasoning", "reasoning_content", "reasoningContent"}
_UNSPOKEN_BLOCKS = {*REASONING_BLOCKS, "configuration_update", "compaction"}
_TEXT_BLOCKS = ("text", "input_text", "output_text")
_CALL_BLOCKS = {"tool_use", "tool_call", "function_call"}
_OPAQUE_KEYS = {
    *("signature", "encrypted_content", "encrypted_index", "encrypted_stdout", "redacted_content", "redactedContent"),
    *("base64", "extras", "index", "cache_control"),
}

to_json = json.JSONEncoder(ensure_ascii=False, default=str).encode


def text_of(content: Any, *, reasoning: bool = False) -> str:
    """What can be read in the content. Media are named, and tool calls are left to `calls_of`."""
    if isinstance(content, str):
        return content
    skipped = _CALL_BLOCKS if reasoning else _CALL_BLOCKS | _UNSPOKEN_BLOCKS
    return "\n".join(_block_text(block) for block in typed_blocks(content) if block.get("type") not in skipped)


def map_strings(value: Any, change: Callable[[str], str]) -> Any:
    """A copy of nested data with each string changed. A pattern must see a string before JSON has escaped it."""
    if isinstance(value, dict):
        return {key: map_strings(item, change) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [map_strings(item, change) for item in value]
    return change(value) if isinstance(value, str) else value


def full_text(message: BaseMessage, *, reasoning: bool = False, redact: Callable[[str], str] | None = None) -> str:
    """The message's content, followed by its calls."""
    parts = [text_of(message.content, reasoning=reasoning)]
    for call in calls_of(message):
        args = map_strings(call["args"], redact) if redact else call["args"]
        parts.append(f"{call['name']}({to_json(args)})")
    text = "\n".join(filter(None, parts))
    return redact(text) if redact else text


def calls_of(message: BaseMessage) -> list[Block]:
    """The calls that need a result, malformed ones too, each with `id`, `name` and `args`."""
    if not isinstance(message, AIMessage):
        return []
    calls: list[Any] = [*message.tool_calls, *message.invalid_tool_calls]
    if calls or isinstance(message.content, str):
        return calls
    for block in blocks(message.content):
        if block.get("type") == "tool_use":
            calls.append({"id": block.get("id"), "name": block.get("name"), "args": block.get("input")})
    return calls


def _block_text(block: Block) -> str:
    if media_kind(block):
        return media_name(block)
    if block.get("type") in _TEXT_BLOCKS:
        sources = [str(value) for key, value in leaves(block) if key == "url"]
        return " ".join([str(block.get("text", "")), *sources])
    if block.get("type") in ("tool_result", "toolResult"):
        result = text_of(block.get("content"))
        has_failed = block.get("is_error") or block.get("status") == "error"
        return f"{ERROR_MARK} {result}" if has_failed else result
    if block.get("type") == "custom_tool_call_output":
        return text_of(block.get("output"))
    return to_json(_readable(block))


def _readable(value: Any) -> Any:
    if isinstance(value, list):
        return [_readable(item) for item in value]
    if not isinstance(value, dict):
        return value
    if media_kind(value):
        return media_name(value)
    if value.get("type") in ("redacted_thinking", "image_generation_call"):
        return {"type": value["type"]}
    return {key: _readable(item) for key, item in value.items() if key not in _OPAQUE_KEYS}
