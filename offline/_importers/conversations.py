"""Read recorded conversations: JSON or JSON Lines, of OpenAI, Anthropic or LangChain messages."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    HumanMessage,
    ToolMessage,
    messages_from_dict,
)

from pairctx.middleware._content import blocks, calls_of, without_results
from pairctx.middleware._entries import as_message, digest

from .._errors import FileFormatError

_SPACE = re.compile(r"[\s\ufeff]*")  # files that were joined keep each one's byte-order mark


@dataclass(frozen=True)
class Conversation:
    id: str
    messages: Sequence[BaseMessage]
    tools: Sequence[dict[str, Any]] = ()
    task: str | None = None
    reward: float | None = None


def read_conversations(path: str | PathLike[str]) -> list[Conversation]:
    """Each value in the file is a conversation, a list of them, or one message of a single conversation."""
    values = list(_json_values(Path(path)))
    if values and all(_is_message(value) for _, value in values):
        values = [(values[0][0], [value for _, value in values])]
    conversations: list[Conversation] = []
    for line, value in values:
        several = isinstance(value, list) and not any(map(_is_message, value))
        for number, record in enumerate(value if several else [value], 1):
            try:
                conversations.append(_conversation(record))
            except FileFormatError as error:
                place = f"conversation {number}" if several else f"line {line}"
                raise FileFormatError(f"{path}, {place}: {error}") from None
    if not conversations:
        raise FileFormatError(f"{path}: the file holds no conversation")
    return conversations


def _json_values(path: Path) -> Iterator[tuple[int, Any]]:
    """Each JSON value with the line that it starts on, which serves JSON and JSON Lines alike."""
    try:
        text = path.read_text("utf-8-sig")
    except UnicodeError:
        raise FileFormatError(f"{path}: the file is not UTF-8 text; save it as UTF-8") from None
    decoder, end, line = json.JSONDecoder(), 0, 1
    while (start := _SPACE.match(text, end).end()) < len(text):  # type: ignore[union-attr]
        line += text.count("\n", end, start)
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise FileFormatError(f"{path}, line {error.lineno}, column {error.colno}: not JSON: {error.msg}") from None
        except RecursionError:
            raise FileFormatError(f"{path}, line {line}: the JSON is nested too deeply") from None
        yield line, value
        line += text.count("\n", start, end)


def _is_message(value: Any) -> bool:
    if isinstance(value, list):
        return len(value) == 2 and isinstance(value[0], str)
    keys = _lowered(value) if isinstance(value, dict) else {}
    return "messages" not in keys and ("role" in keys or "type" in keys)


def _lowered(record: dict[str, Any]) -> dict[str, Any]:
    return {key.strip().lower(): value for key, value in record.items()}


def _conversation(record: Any) -> Conversation:
    fields = _lowered(record) if isinstance(record, dict) else {"messages": record}
    if not isinstance(fields.get("messages"), list):
        raise FileFormatError('expected a list of messages, or an object with one under "messages"')
    system = [{"role": "system", "content": fields["system"]}] if fields.get("system") else []
    messages: list[BaseMessage] = []
    for number, raw in enumerate(system + fields["messages"], 1 - len(system)):
        try:
            messages += _messages(raw)
        except (ValueError, TypeError, KeyError, AttributeError, NotImplementedError) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error).partition("\n")[0][:200]
            raise FileFormatError(
                f"{f'message {number}' if number else 'the system prompt'} cannot be read: {cause}"
            ) from None
    tools, task, reward = fields.get("tools") or [], fields.get("task"), fields.get("reward")
    if not isinstance(tools, list) or not all(isinstance(tool, dict) for tool in tools):
        raise FileFormatError('"tools" must be a list of tool schemas')
    if not isinstance(reward, int | float | None):
        raise FileFormatError(f'"reward" must be a number, not {reward!r}')
    name = fields.get("id")
    return Conversation(
        digest(record)[:12] if name is None else str(name),
        messages,
        tools,
        None if task is None else str(task),
        reward,
    )


def _messages(raw: Any) -> list[BaseMessage]:
    """One recorded message as LangChain's. Anthropic's results make several."""
    if not _is_message(raw):
        raise ValueError('it has no "role" or "type"')
    message = as_message(raw) if isinstance(raw, list) else _from_fields(_lowered(raw))
    if isinstance(message, AIMessage) and not message.invalid_tool_calls:
        calls = [{**call, "type": "tool_call"} for call in calls_of(message)]
        return [message.model_copy(update={"tool_calls": calls})]
    results = [block for block in blocks(message.content) if block.get("type") == "tool_result"]
    if not results or not isinstance(message, HumanMessage):
        return [message]
    rest: list[Any] = without_results(message.content)
    return [*map(_result, results), *([HumanMessage(rest)] if rest else [])]


def _from_fields(fields: dict[str, Any]) -> BaseMessage:
    fields |= {key: fields[key].strip().lower() for key in ("role", "type") if isinstance(fields.get(key), str)}
    if isinstance(fields.get("data"), dict):  # messages_to_dict
        return messages_from_dict([fields])[0]
    if fields.get("type") == "constructor":  # dumpd, read as data: no class that it names is imported
        fields = {
            "type": fields["id"][-1].removesuffix("Chunk").removesuffix("Message").lower(),
            **fields["kwargs"],
        }
    if "role" in fields:
        if fields["role"] == "tool" and "tool_call_id" not in fields:
            raise KeyError("tool_call_id")
        return as_message(fields)
    kind = fields.pop("type")
    kind = {"user": "human", "assistant": "ai", "aimessagechunk": "ai"}.get(kind, kind)
    return messages_from_dict([{"type": kind, "data": fields}])[0]


def _result(block: dict[str, Any]) -> ToolMessage:
    status = "error" if block.get("is_error") else "success"
    return ToolMessage(block.get("content") or "", tool_call_id=block["tool_use_id"], status=status)
