"""Group a transcript into turns, the units that stay or leave whole."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from .content import Block, calls_of, without_results
from .entries import Entry, Role, answers_of, digest
from .providers import server_calls, server_results


@dataclass(slots=True)
class Turn:
    role: Role
    """A turn whose role is "tool" is a result that answers no call."""
    entries: list[Entry]
    unanswered: list[Block] = field(default_factory=list)
    """The calls that have no result."""
    anchor: str = ""
    """A digest of this turn and all before it, system messages apart."""

    @property
    def is_spoken(self) -> bool:
        """Whether it is the user's or the agent's."""
        return self.role in ("user", "assistant")

    @property
    def is_mended(self) -> bool:
        """Whether a result is missing, or had to be moved up to its call."""
        first = self.entries[0].position or 0
        last = self.entries[-1].position or 0
        return bool(self.unanswered) or last - first >= len(self.entries)


def split_turns(transcript: Sequence[Any], start: int = 0, anchor: str = "") -> list[Turn]:
    """Where the messages continue a transcript, `start` is its length and `anchor` that of its last turn."""
    turns: list[Turn] = []
    latest_reply = Turn("assistant", [])
    for position, raw in enumerate(transcript, start):
        entry = Entry.read(raw, position)
        if entry.role == "tool":
            if _take_result(latest_reply, entry):
                continue
            entry = _without_stray_results(entry)
        turns.append(Turn(entry.role, [entry], calls_of(entry.message)))
        if entry.role == "assistant":
            _join_server_call(turns)
            latest_reply = turns[-1]
    for turn in turns:
        if turn.role != "system":
            anchor = digest(anchor, *(entry.digest for entry in turn.entries))
        turn.anchor = anchor
    return turns


def entries_of(turns: Iterable[Turn]) -> list[Entry]:
    return [entry for turn in turns for entry in turn.entries]


def words_beside_results(result: Entry) -> list[Block]:
    """Anthropic's own format lets the user's words share a message with results."""
    if result.message.type != "human":
        return []
    return without_results(result.message.content)


def _without_stray_results(result: Entry) -> Entry:
    words = words_beside_results(result)
    return result.rewritten(content=words) if words else result


def _take_result(reply: Turn, result: Entry) -> bool:
    """Add the result to the latest reply if that waits for it. Ids are reused, so no other reply is tried."""
    waiting = list(reply.unanswered)
    for call_id in answers_of(result.message):
        waiting_ids = [call["id"] for call in waiting]
        if call_id not in waiting_ids:
            return False
        del waiting[waiting_ids.index(call_id)]
    reply.unanswered = waiting
    reply.entries.append(result)
    return True


def _join_server_call(turns: list[Turn]) -> None:
    """Merge the last turn into the one whose server-side call it answers."""
    answered = server_results(turns[-1].entries[0])
    if not answered:
        return
    for start in reversed(range(len(turns) - 1)):
        if turns[start].role != "assistant" or turns[start].unanswered:
            return
        if any(answered & server_calls(earlier) for earlier in turns[start].entries):
            turns[start:] = [Turn("assistant", entries_of(turns[start:]), turns[-1].unanswered)]
            return
