"""Read recorded conversations from a file of JSON or JSON Lines."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from langchain_core.messages import BaseMessage

from pairctx.middleware._messages import digest

from .._errors import FileFormatError
from .messages import is_message, read_message, with_lower_keys

_NOT_SPACE = re.compile(r"[^\s\ufeff]")  # files that were joined keep each one's byte-order mark
_LONGEST_CAUSE = 200
_ID_LENGTH = 12


@dataclass(frozen=True)
class Conversation:
    """A recorded transcript, with the tools that its agent had and, if they are known, its task and reward."""

    id: str
    messages: Sequence[BaseMessage]
    tools: Sequence[dict[str, Any]] = ()
    task: str | None = None
    reward: float | None = None


def read_conversations(path: str | PathLike[str]) -> list[Conversation]:
    """Read a file of OpenAI, Anthropic or LangChain messages.

    Each JSON value in the file is a conversation, a list of them, or one message of a single conversation.
    """
    conversations = []
    for place, record in _records(Path(path)):
        try:
            conversations.append(_conversation(record))
        except FileFormatError as error:
            raise FileFormatError(f"{path}, {place}: {error}") from None
    if not conversations:
        raise FileFormatError(f"{path}: the file holds no conversation")
    return conversations


def _records(path: Path) -> Iterator[tuple[str, Any]]:
    """Yield each conversation's place in the file, as an error would name it, and its JSON."""
    numbered = list(_json_values(path))
    values = [value for _, value in numbered]
    if values and all(is_message(value) for value in values):
        first_line, _ = numbered[0]
        yield f"line {first_line}", values
        return

    for line, value in numbered:
        if _is_list_of_conversations(value):
            for number, record in enumerate(value, start=1):
                yield f"conversation {number}", record
        else:
            yield f"line {line}", value


def _is_list_of_conversations(value: Any) -> bool:
    return isinstance(value, list) and not any(is_message(item) for item in value)


def _json_values(path: Path) -> Iterator[tuple[int, Any]]:
    """Yield each JSON value after the number of the line that it starts on. This serves JSON and JSON Lines alike."""
    try:
        text = path.read_text("utf-8-sig")
    except UnicodeError:
        raise FileFormatError(f"{path}: the file is not UTF-8 text; save it as UTF-8") from None

    decoder = json.JSONDecoder()
    end = 0
    line = 1
    while next_character := _NOT_SPACE.search(text, end):
        start = next_character.start()
        line += text.count("\n", end, start)
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise FileFormatError(f"{path}, line {error.lineno}, column {error.colno}: not JSON: {error.msg}") from None
        except RecursionError:
            raise FileFormatError(f"{path}, line {line}: the JSON is nested too deeply") from None
        yield line, value
        line += text.count("\n", start, end)


def _conversation(record: Any) -> Conversation:
    fields = with_lower_keys(record) if isinstance(record, dict) else {"messages": record}
    messages = _messages(fields)

    tools = fields.get("tools") or []
    if not isinstance(tools, list) or not all(isinstance(tool, dict) for tool in tools):
        raise FileFormatError('"tools" must be a list of tool schemas')

    reward = fields.get("reward")
    if not isinstance(reward, int | float | None):
        raise FileFormatError(f'"reward" must be a number, not {reward!r}')

    name = fields.get("id")
    if name is None:
        name = digest(record)[:_ID_LENGTH]

    task = fields.get("task")
    if task is not None:
        task = str(task)
    return Conversation(str(name), messages, tools, task, reward)


def _messages(fields: dict[str, Any]) -> list[BaseMessage]:
    if not isinstance(fields.get("messages"), list):
        raise FileFormatError('expected a list of messages, or an object with one under "messages"')
    messages = []
    if fields.get("system"):
        messages += _read_or_explain({"role": "system", "content": fields["system"]}, "the system prompt")
    for number, raw in enumerate(fields["messages"], start=1):
        messages += _read_or_explain(raw, f"message {number}")
    return messages


def _read_or_explain(raw: Any, place: str) -> list[BaseMessage]:
    try:
        return read_message(raw)
    except KeyError as error:
        raise FileFormatError(f"{place} cannot be read: it lacks {error}") from None
    except (ValueError, TypeError, AttributeError, NotImplementedError) as error:
        first_line = str(error).partition("\n")[0]
        raise FileFormatError(f"{place} cannot be read: {first_line[:_LONGEST_CAUSE]}") from None
