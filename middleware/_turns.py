"""Group a transcript into turns, the units that stay or leave whole."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from ._content import Block, blocks, calls_of, without_results
from ._entries import Entry, Role, answers_of, digest

_SERVER_CALLS = ("server_tool_use", "server_tool_call", "mcp_tool_use")


@dataclass(slots=True)
class Turn:
    role: Role
    """A turn whose role is "tool" is a result that answers no call."""
    entries: list[Entry]
    unanswered: list[Block] = field(default_factory=list)
    anchor: str = ""
    """A digest of this turn and all before it, system messages apart."""

    @property
    def is_mended(self) -> bool:
        """Whether a result is missing, or had to be moved up to its call."""
        first, last = self.entries[0].position or 0, self.entries[-1].position or 0
        return bool(self.unanswered) or last - first >= len(self.entries)


def split_turns(transcript: Sequence[Any], start: int = 0, anchor: str = "") -> list[Turn]:
    """`start` and `anchor` are for messages that continue a transcript."""
    turns: list[Turn] = []
    caller = Turn("assistant", [])
    for position, raw in enumerate(transcript, start):
        entry = Entry.read(raw, position)
        if entry.role == "tool" and _answer(caller, entry):
            continue
        if entry.role == "tool" and entry.message.type == "human" and (words := without_results(entry.message.content)):
            entry = entry.rewritten(content=words)
        turns.append(Turn(entry.role, [entry], calls_of(entry.message)))
        if entry.role == "assistant":
            _join_server_call(turns)
            caller = turns[-1]
    for turn in turns:
        if turn.role != "system":
            anchor = digest(anchor, *(entry.digest for entry in turn.entries))
        turn.anchor = anchor
    return turns


def entries_of(turns: Sequence[Turn]) -> list[Entry]:
    return [entry for turn in turns for entry in turn.entries]


def server_calls(entry: Entry) -> set[Any]:
    return {block.get("id") for block in blocks(entry.message.content) if block.get("type") in _SERVER_CALLS}


def server_results(entry: Entry) -> set[Any]:
    """The ids of the server-side calls in earlier messages that this one answers."""
    if isinstance(entry.message.content, str):
        return set()
    answered = {block.get("tool_use_id") or block.get("tool_call_id") for block in blocks(entry.message.content)}
    return answered - {None, *server_calls(entry)}


def _answer(caller: Turn, result: Entry) -> bool:
    """Add the result to the latest assistant turn if that waits for it. Ids are reused, so no other is tried."""
    waiting = list(caller.unanswered)
    for call_id in answers_of(result.message):
        call = next((call for call in waiting if call["id"] == call_id), None)
        if call is None:
            return False
        waiting.remove(call)
    caller.unanswered = waiting
    caller.entries.append(result)
    return True


def _join_server_call(turns: list[Turn]) -> None:
    """Merge the last turn into the one whose server-side call it answers."""
    entry = turns[-1].entries[0]
    answered = server_results(entry)
    for start in reversed(range(len(turns) - 1) if answered else []):
        if turns[start].role != "assistant" or turns[start].unanswered:
            return
        if any(answered & server_calls(earlier) for earlier in turns[start].entries):
            entries = [joined for turn in turns[start:] for joined in turn.entries]
            turns[start:] = [Turn("assistant", entries, turns[-1].unanswered)]
            return
