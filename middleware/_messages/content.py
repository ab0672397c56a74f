"""A message's content as text, whatever blocks it is made of."""

import json
from collections.abc import Callable, Iterator
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage

Block = dict[str, Any]

ERROR_MARK = "[error]"
"""The text of a result block that is flagged as an error starts with this."""

_MEDIA_KINDS = {
    "image": "image",
    "image_url": "image",
    "input_image": "image",
    "audio": "audio",
    "input_audio": "audio",
    "file": "file",
    "input_file": "file",
    "document": "file",
    "media": "file",
    "video": "video",
}
_MEDIA_NAME_KEYS = ("url", "image_url", "filename", "title", "file_id")
_REASONING_BLOCKS = {"thinking", "redacted_thinking", "reasoning", "reasoning_content"}
_CALL_BLOCKS = {"tool_use", "tool_call", "function_call"}
_OPAQUE_KEYS = {"signature", "encrypted_content", "encrypted_index", "base64", "extras", "index", "cache_control"}

to_json = json.JSONEncoder(ensure_ascii=False, default=str).encode


def blocks(content: Any) -> list[Block]:
    if not isinstance(content, list):
        content = [content or ""]
    return [_as_block(item) for item in content]


def _as_block(item: Any) -> Block:
    if isinstance(item, dict):
        return item
    return {"type": "text", "text": str(item)}


def without_results(content: Any) -> list[Block]:
    return [block for block in blocks(content) if block.get("type") != "tool_result"]


def media_kind(block: Block) -> str | None:
    source = block.get("source")
    if isinstance(source, dict) and source.get("type") in ("text", "content"):
        return None
    return _MEDIA_KINDS.get(block.get("type", ""))


def media_in(content: Any) -> Iterator[Block]:
    for block in blocks(content):
        if media_kind(block):
            yield block
        elif isinstance(block.get("content"), list):
            yield from media_in(block["content"])


def text_of(content: Any, *, reasoning: bool = False) -> str:
    """What can be read in the content. Media are named, and tool calls are left to `calls_of`."""
    if isinstance(content, str):
        return content
    skipped = _CALL_BLOCKS if reasoning else _CALL_BLOCKS | _REASONING_BLOCKS
    return "\n".join(_block_text(block) for block in blocks(content) if block.get("type") not in skipped)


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


def leaves(value: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    """Each scalar in nested data, with the key that it is under."""
    if isinstance(value, dict):
        for name, item in value.items():
            yield from leaves(item, str(name))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from leaves(item, key)
    elif value is not None:
        yield key, value


def _block_text(block: Block) -> str:
    if media_kind(block):
        return _media_name(block)
    if block.get("type") == "text":
        sources = [str(value) for key, value in leaves(block) if key == "url"]
        return " ".join([str(block.get("text", "")), *sources])
    if block.get("type") == "tool_result":
        result = text_of(block.get("content"))
        return f"{ERROR_MARK} {result}" if block.get("is_error") else result
    return to_json(_readable(block))


def _media_name(block: Block) -> str:
    words = [str(media_kind(block))]
    for key, value in leaves(block):
        if key in _MEDIA_NAME_KEYS and not str(value).startswith("data:"):
            words.append(str(value))
    return f"[{' '.join(words)}]"


def _readable(value: Any) -> Any:
    if isinstance(value, list):
        return [_readable(item) for item in value]
    if not isinstance(value, dict):
        return value
    if media_kind(value):
        return _media_name(value)
    if value.get("type") in ("redacted_thinking", "image_generation_call"):
        return {"type": value["type"]}
    return {key: _readable(item) for key, item in value.items() if key not in _OPAQUE_KEYS}
