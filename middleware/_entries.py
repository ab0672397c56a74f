"""One message of a transcript: as the graph holds it, as LangChain reads it, and its digest."""

import hashlib
import json
from typing import Any, Literal, NamedTuple

from langchain_core.messages import AIMessage, BaseMessage, SystemMessage, ToolMessage, convert_to_messages
from langchain_core.messages.tool import default_tool_parser
from pydantic import BaseModel

from ._content import blocks, calls_of

Role = Literal["system", "user", "assistant", "tool"]
_as_json = json.JSONEncoder(default=str).encode


class Entry(NamedTuple):
    raw: Any
    """A message, or the dict, tuple or string that a graph with no `add_messages` may hold."""
    message: BaseMessage
    role: Role
    digest: str
    """Of the content, not the id: LangGraph gives some messages an id late, or a new one at each run."""
    position: int | None
    """Where it stands in the transcript; None for a message that we wrote."""

    @classmethod
    def read(cls, raw: Any, position: int | None = None) -> "Entry":
        message = as_message(raw)
        role = _role_of(message)
        calls = [(call["id"], call["name"], call["args"]) for call in calls_of(message)]
        result = (message.tool_call_id, message.status) if isinstance(message, ToolMessage) else None
        return cls(raw, message, role, digest(role, message.name, message.content, calls, result), position)

    def rewritten(self, **fields: Any) -> "Entry":
        return Entry.read(rewrite(self.raw, **fields), self.position)


def as_message(raw: Any) -> BaseMessage:
    if isinstance(raw, BaseMessage):
        return raw
    if isinstance(raw, BaseModel):  # a provider's own class
        raw = raw.model_dump(exclude_none=True)
    if isinstance(raw, dict) and raw.get("role") == "assistant":
        calls = raw.get("tool_calls") or []
        if calls and all(isinstance(call.get("function", {}).get("arguments"), str) for call in calls):
            # LangChain's own conversion raises on the malformed arguments that models do write.
            valid, invalid = default_tool_parser(calls)
            message = as_message({**raw, "tool_calls": valid})
            return message.model_copy(update={"invalid_tool_calls": invalid})
        raw = {"content": "", **raw}
    return convert_to_messages([raw])[0]


def rewrite(raw: Any, **fields: Any) -> Any:
    """A copy with other fields, in the form that the graph holds the message in."""
    if isinstance(raw, BaseModel):
        return raw.model_copy(update=fields)
    if isinstance(raw, dict):
        return {**raw, **fields}
    return fields["content"] if isinstance(raw, str) else (raw[0], fields["content"])


def answers_of(message: BaseMessage) -> list[str]:
    """The ids of the calls that the message answers. Anthropic's own format puts results in a user message."""
    if isinstance(message, ToolMessage):
        return [message.tool_call_id]
    if isinstance(message.content, str):
        return []
    return [block.get("tool_use_id", "") for block in blocks(message.content) if block.get("type") == "tool_result"]


def _role_of(message: BaseMessage) -> Role:
    named = getattr(message, "role", None) if message.type == "chat" else None
    if isinstance(message, AIMessage) or named == "assistant":
        return "assistant"
    if isinstance(message, SystemMessage) or named in ("system", "developer"):
        return "system"
    return "tool" if message.type == "function" or answers_of(message) else "user"


def digest(*parts: Any) -> str:
    return hashlib.blake2b(_as_json(parts).encode(), digest_size=12).hexdigest()
