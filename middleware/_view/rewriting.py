"""The messages that only a view has: bridges between turns, stand-ins for results, and shortened results."""

from collections.abc import Callable, Sequence
from typing import Any

from langchain_core.messages import BaseMessage

from .._messages import Entry, Turn, as_message, blocks, clip, text_of

BRIDGES = {"assistant": "(Some turns are omitted here.)", "user": "(Some turns are omitted here. Continue.)"}
_BLANK = "[old result removed]"
_NO_RESULT = "No result was recorded for this call. It may not have run."


def is_bridge(entry: Entry) -> bool:
    return entry.message.content == BRIDGES.get(entry.role)


def bridge(last_role: str, next_role: str, transcript: Sequence[Turn]) -> list[Entry]:
    """What must go between two messages, since some providers demand that the assistant and all others take turns."""
    if last_role == "assistant" and next_role == "assistant":
        return [written(transcript, role="user", content=BRIDGES["user"])]
    if last_role != "assistant" and next_role != "assistant":
        return [written(transcript, role="assistant", content=BRIDGES["assistant"])]
    return []


def missing_results(turn: Turn, transcript: Sequence[Turn]) -> list[Entry]:
    """A note for each of the turn's calls that has no result."""
    call_ids = [call["id"] for call in turn.unanswered if call["id"] is not None]
    reply = turn.entries[0].raw
    if call_ids and isinstance(reply, dict) and not reply.get("tool_calls"):  # Anthropic's own format
        results = [{"type": "tool_result", "tool_use_id": call_id, "content": _NO_RESULT} for call_id in call_ids]
        return [written(transcript, role="user", content=results)]
    return [written(transcript, role="tool", content=_NO_RESULT, tool_call_id=call_id) for call_id in call_ids]


def written(transcript: Sequence[Turn], **fields: Any) -> Entry:
    """A message of ours, in the form that the transcript's own have."""
    example = transcript[0].entries[0].raw
    if isinstance(example, BaseMessage):
        return Entry.read(as_message(fields))
    entry = Entry.read(fields)
    if not isinstance(example, str | tuple | list) or fields["role"] == "tool":
        return entry
    if all(isinstance(turn.entries[0].raw, str) for turn in transcript):
        return entry._replace(raw=fields["content"])
    return entry._replace(raw=(fields["role"], fields["content"]))


def blanked(entry: Entry) -> Entry:
    """The entry with its result removed, if it is a result and that makes it shorter."""
    if entry.role != "tool":
        return entry
    return _with_result(entry, lambda text: min(text, _BLANK, key=len))


def clipped(result: Entry, keep: int) -> Entry:
    return _with_result(result, lambda text: clip(text, keep))


def _with_result(result: Entry, change: Callable[[str], str]) -> Entry:
    parts = blocks(result.message.content)
    if not any(part.get("type") == "tool_result" for part in parts):
        return result.rewritten(content=change(text_of(result.message.content)))
    changed = []
    for part in parts:
        changed.append({**part, "content": change(text_of(part["content"]))} if "content" in part else part)
    return result.rewritten(content=changed)
