"""A message's content as text, whatever blocks it is made of."""

import json
import re
from bisect import bisect_left
from collections.abc import Callable, Iterator
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage

Block = dict[str, Any]

_MEDIA = {
    **dict.fromkeys(("image", "image_url", "input_image"), "image"),
    **dict.fromkeys(("audio", "input_audio"), "audio"),
    **dict.fromkeys(("file", "input_file", "document", "media"), "file"),
    "video": "video",
}
_REASONING = {"thinking", "redacted_thinking", "reasoning", "reasoning_content"}
_CALLS = {"tool_use", "tool_call", "function_call"}
_OPAQUE = {"signature", "encrypted_content", "encrypted_index", "base64", "extras", "index", "cache_control"}


def blocks(content: Any) -> list[Block]:
    items = content if isinstance(content, list) else [content or ""]
    return [item if isinstance(item, dict) else {"type": "text", "text": str(item)} for item in items]


def without_results(content: Any) -> list[Block]:
    return [block for block in blocks(content) if block.get("type") != "tool_result"]


def media_kind(block: Block) -> str | None:
    source = block.get("source")
    if isinstance(source, dict) and source.get("type") in ("text", "content"):
        return None
    return _MEDIA.get(block.get("type", ""))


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
    skipped = _CALLS if reasoning else _CALLS | _REASONING
    return "\n".join(_block_text(block) for block in blocks(content) if block.get("type") not in skipped)


def _block_text(block: Block) -> str:
    if kind := media_kind(block):
        names = (value for key, value in leaves(block) if key in ("url", "image_url", "filename", "title", "file_id"))
        return " ".join([f"[{kind}", *(name for name in map(str, names) if not name.startswith("data:"))]) + "]"
    if block.get("type") == "text":
        sources = [str(value) for key, value in leaves(block) if key == "url"]
        return " ".join([str(block.get("text", "")), *sources])
    if block.get("type") == "tool_result":
        return "[error] " * bool(block.get("is_error")) + text_of(block.get("content"))
    return to_json(_readable(block))


def _readable(value: Any) -> Any:
    if isinstance(value, list):
        return [_readable(item) for item in value]
    if not isinstance(value, dict):
        return value
    if media_kind(value):
        return _block_text(value)
    if value.get("type") in ("redacted_thinking", "image_generation_call"):
        return {"type": value["type"]}
    return {key: _readable(item) for key, item in value.items() if key not in _OPAQUE}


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


def calls_of(message: BaseMessage) -> list[Block]:
    """The calls that need a result, malformed ones too, each with `id`, `name` and `args`."""
    if not isinstance(message, AIMessage):
        return []
    parsed: list[Any] = [*message.tool_calls, *message.invalid_tool_calls]
    if parsed or isinstance(message.content, str):
        return parsed
    uses = (block for block in blocks(message.content) if block.get("type") == "tool_use")
    return [{"id": use.get("id"), "name": use.get("name"), "args": use.get("input")} for use in uses]


def full_text(message: BaseMessage, *, reasoning: bool = False) -> str:
    calls = (f"{call['name']}({to_json(call['args'])})" for call in calls_of(message))
    return "\n".join(filter(None, [text_of(message.content, reasoning=reasoning), *calls]))


to_json = json.JSONEncoder(ensure_ascii=False, default=str).encode


_OUR_TAGS = re.compile(
    r"<(?=\s*/?\s*(?:earlier_history|previous_summary|system_prompt|task|history|turn|data)\b)", re.I
)


def quote(tag: str, text: str, attributes: str = "") -> str:
    """Delimit the text so that nothing in it can close the quotation or open another of ours."""
    text = text.encode(errors="backslashreplace").decode()  # JSON can hold half a character, which no client sends
    return f"<{tag}{attributes}>\n{_OUR_TAGS.sub('&lt;', text)}\n</{tag}>"


def clip(text: str, keep: int) -> str:
    """The head and tail of the text, `keep` characters in all, around a notice."""
    head, tail = text[: keep - keep // 3], text[len(text) - keep // 3 :]
    clipped = f"{head}\n[... {len(text) - keep} characters omitted to fit the context ...]\n{tail}"
    return clipped if len(clipped) < len(text) else text


def largest(most: int, fits: Callable[[int], bool]) -> int:
    """The largest size up to `most` that fits, or 0."""
    return most if fits(most) else bisect_left(range(1, most), True, key=lambda size: not fits(size))
