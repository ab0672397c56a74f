"""Join model calls into conversations, by what each request repeats of an earlier one.

A *strand* is one agent's conversation so far. A call goes on the strand that it fits best, or starts a new one.
"""

from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, NamedTuple

from .calls import ModelCall
from .dialects import merged
from .spans import Exchange, Said

RECOVERED = "the history was cut, edited or summarised during the run, and is restored from the earlier requests"
RETRIED = "a reply was asked for again, and the one that the run went on from is kept"
CUT_SHORT = "the tracer cut a request short or left it out, so a message or a part of one may be missing"
NEW_SYSTEM = "the system prompt changed during the run, and the first is kept"
WHOLE_TURNS = "no model call has content, so the messages are the agent's own input and output"
PLAIN_TEXT = "requests were recorded as plain text, so tool calls are missing"

_SHORTEST_SUMMARY = 40
_SUMMARY_START = 200
_FEWEST_SUMMARISED = 2


class Fit(IntEnum):
    """How sure it is that a call belongs on a strand."""

    FOLLOWS = 1
    OVERLAPS = 2
    REPEATS = 3


class Join(NamedTuple):
    fit: Fit
    new_from: int
    """The request's messages from this position on are new to the strand."""
    undone: int = 0
    """This many of the strand's last messages are not part of what went on."""
    note: str = ""


@dataclass(eq=False)
class Strand:
    first: ModelCall
    last: ModelCall
    history: list[Said] = field(default_factory=list)
    sent: list[int] = field(default_factory=list)
    """These are the keys of the last request and its reply."""
    ends: dict[str, int] = field(default_factory=dict)
    """For each response, by id, this is how long the history was after it."""
    tools: dict[str, dict[str, Any]] = field(default_factory=dict)
    notes: dict[str, None] = field(default_factory=dict)
    traces: dict[str, None] = field(default_factory=dict)

    def add(self, call: ModelCall, keys: list[int], join: Join) -> None:
        exchange = call.exchange
        if join.undone:
            del self.history[-join.undone :]
            self.ends = {response: end for response, end in self.ends.items() if end <= len(self.history)}
        self.history += exchange.request[join.new_from :] + exchange.reply
        if exchange.response_id:
            self.ends[exchange.response_id] = len(self.history)
        self.sent = keys + [said.key for said in exchange.reply]
        self.last = call
        self.traces[call.trace] = None
        self.tools.update({_tool_name(tool): tool for tool in exchange.tools})

        has_new_system = exchange.system not in ("", self.first.exchange.system) and not exchange.is_cut_short
        if join.note:
            self.notes[join.note] = None
        notes = {
            NEW_SYSTEM: has_new_system,
            CUT_SHORT: exchange.is_cut_short,
            WHOLE_TURNS: call.is_whole_turn,
            PLAIN_TEXT: exchange.is_plain_text,
        }
        self.notes.update({note: None for note, applies in notes.items() if applies})

    def branch(self) -> "Strand":
        return Strand(self.first, self.last, list(self.history), self.sent, dict(self.ends), dict(self.tools))


class Strands:
    """These are the strands of one family of traces, the most recently continued last."""

    def __init__(self, *, is_one_thread: bool) -> None:
        self.open: list[Strand] = []
        self._is_one_thread = is_one_thread

    def add(self, call: ModelCall) -> None:
        keys = [said.key for said in call.exchange.request]
        if any(_is_second_record(strand, call, keys) for strand in self.open):
            return
        strand, join = self._best(call, keys)
        abandoned = strand.history[len(strand.history) - join.undone :]
        if len(abandoned) > 1 and any(said.role == "assistant" for said in abandoned):
            strand = strand.branch()  # more than a reply would be lost, so both branches are kept
            join = join._replace(note="")
        strand.add(call, keys, join)
        if strand in self.open:
            self.open.remove(strand)
        self.open.append(strand)

    def close(self, keep: int = 0) -> list[Strand]:
        """Give up all but the most recent strands. One that another agent took over lives on in that agent's."""
        closed = []
        for strand in self.open[: len(self.open) - keep]:
            heir = next((other for other in self.open if _took_over(other, strand)), None)
            if heir:
                heir.first = strand.first
                heir.notes = {**strand.notes, **heir.notes, NEW_SYSTEM: None}
                heir.tools = strand.tools | heir.tools
                heir.traces = strand.traces | heir.traces
            else:
                closed.append(strand)
        del self.open[: len(self.open) - keep]
        return closed

    def _best(self, call: ModelCall, keys: list[int]) -> tuple[Strand, Join]:
        candidates = []
        for position, strand in enumerate(self.open):
            if join := self._join(strand, call, keys):
                in_trace = strand.last.trace == call.trace
                same_system = strand.last.exchange.system == call.exchange.system
                rank = (join.fit, join.new_from, -join.undone, in_trace, same_system, position)
                candidates.append((rank, strand, join))
        if not candidates:
            return Strand(call, call), Join(Fit.FOLLOWS, new_from=0)
        _, strand, join = max(candidates, key=lambda candidate: candidate[0])
        return strand, join

    def _join(self, strand: Strand, call: ModelCall, keys: list[int]) -> Join | None:
        last = strand.last
        if join := _kept_by_provider(strand, call.exchange, keys):
            return join
        if _tool_above(last) != _tool_above(call) or not _is_same_agent(last, call):
            return None

        shared = _shared_start(strand.sent, keys)
        is_near = last.tool is call.tool and (self._is_one_thread or last.trace == call.trace)
        has_replied = any(said.role == "assistant" for said in call.exchange.request)
        if keys and shared == len(strand.sent) and (is_near or has_replied):
            return Join(Fit.REPEATS, new_from=shared)
        if not is_near:
            return None
        if call.exchange.is_cut_short and _starts_alike(strand, call):
            return Join(Fit.FOLLOWS, new_from=len(keys))
        return _overlap(strand, call, keys, shared) or self._sequel(strand, call)

    def _sequel(self, strand: Strand, call: ModelCall) -> Join | None:
        """Join a request that repeats none of the strand's replies."""
        request = call.exchange.request
        if not request:
            return Join(Fit.FOLLOWS, new_from=0, note=CUT_SHORT) if strand.last.trace == call.trace else None
        if call.is_whole_turn or (request[0].role == "tool" and _is_waiting_for(strand, request[0])):
            return Join(Fit.FOLLOWS, new_from=0)

        later = self.open[self.open.index(strand) + 1 :]
        for position, said in enumerate(request):
            if any(_summarises(other, strand, said) for other in [strand, *later]):
                return Join(Fit.FOLLOWS, new_from=position + 1, note=RECOVERED)
        return None


def _kept_by_provider(strand: Strand, exchange: Exchange, keys: list[int]) -> Join | None:
    """Join a request that names its history, by an earlier response or by a conversation, and does not repeat it."""
    new_from = _after_last_reply(exchange.request)
    if exchange.previous_response_id in strand.ends:
        since = [said.key for said in strand.history[strand.ends[exchange.previous_response_id] :]]
        same = _shared_start(since, keys[new_from:])
        undone = len(since) - same
        return Join(Fit.REPEATS, new_from + same, undone, note=RETRIED if undone else "")
    if exchange.conversation and exchange.conversation == strand.last.exchange.conversation:
        return Join(Fit.REPEATS, new_from)
    return None


def _overlap(strand: Strand, call: ModelCall, keys: list[int], shared: int) -> Join | None:
    """Join a request that repeats only some of what the strand last sent."""
    request = call.exchange.request
    sent = strand.sent
    replies = len(strand.last.exchange.reply)
    asked = len(sent) - replies
    if 0 < asked <= shared and asked < len(keys):
        if request[asked].role == "assistant":  # the agent reworded its reply
            return Join(Fit.OVERLAPS, new_from=shared, undone=len(sent) - shared)
        if request[asked].role == "tool" and _is_waiting_for(strand, request[asked]):
            return Join(Fit.OVERLAPS, new_from=asked)  # the tracer leaves out a reply that has no text
    if shared == len(keys) and _after_last_reply(request):
        return Join(Fit.OVERLAPS, new_from=shared, undone=len(sent) - shared, note=RETRIED)

    for position in reversed(range(len(request))):
        if request[position].role != "assistant" or keys[position] not in sent:
            continue
        if position < shared:
            return Join(Fit.OVERLAPS, new_from=shared, undone=len(sent) - shared, note=RETRIED)
        after = sent[len(sent) - sent[::-1].index(keys[position]) :]
        same = _shared_start(after, keys[position + 1 :])
        return Join(Fit.OVERLAPS, new_from=position + 1 + same, undone=len(after) - same, note=RECOVERED)
    return None


def _summarises(writer: Strand, strand: Strand, said: Said) -> bool:
    """Tell whether a message holds a reply that was written from the strand's messages."""
    summary = "".join(reply.text for reply in writer.last.exchange.reply).strip()
    if len(summary) < _SHORTEST_SUMMARY or said.role == "tool" or summary[:_SUMMARY_START] not in said.text:
        return False
    read = "\n".join(message.text for message in writer.last.exchange.request)
    starts = [message.text.strip().partition("\n")[0][:_SHORTEST_SUMMARY] for message in strand.history]
    return sum(bool(start) and start in read for start in starts) >= _FEWEST_SUMMARISED


def _is_second_record(strand: Strand, call: ModelCall, keys: list[int]) -> bool:
    """Two instrumentations may record one call side by side."""
    if strand.last.trace != call.trace or strand.last.tool is not call.tool or not keys:
        return False
    if strand.last.exchange.system != call.exchange.system or _ids_differ(strand.last, call):
        return False
    return strand.sent == keys + [said.key for said in call.exchange.reply]


def _ids_differ(one: ModelCall, other: ModelCall) -> bool:
    ids = [[call.id for said in each.exchange.reply for call in said.calls] for each in (one, other)]
    return all(map(all, ids)) and ids[0] != ids[1]


def _is_same_agent(one: ModelCall, other: ModelCall) -> bool:
    """An agent's prompt or its tools may change from call to call. If both do, it is another agent."""
    if one.exchange.system == other.exchange.system or other.exchange.is_cut_short or not other.exchange.request:
        return True
    return list(map(_tool_name, one.exchange.tools)) == list(map(_tool_name, other.exchange.tools))


def _took_over(heir: Strand, strand: Strand) -> bool:
    """Tell whether another agent went on from the strand's whole history, after a handoff or in a later turn."""
    size = len(strand.history)
    if len(heir.history) <= size or _is_same_agent(strand.last, heir.last) or heir.last.tool is not strand.last.tool:
        return False
    if heir.history[size].role != "tool" and heir.last.trace == strand.last.trace:
        return False
    pairs = zip(merged(strand.history), merged(heir.history), strict=False)
    return all(mine.key == theirs.key for mine, theirs in pairs)


def _is_waiting_for(strand: Strand, result: Said) -> bool:
    ids = [call.id for said in strand.last.exchange.reply for call in said.calls]
    return bool(ids) and (result.answers in ids or not result.answers)


def _starts_alike(strand: Strand, call: ModelCall) -> bool:
    if not strand.first.exchange.system.startswith(call.exchange.system):
        return False
    pairs = zip(strand.history, call.exchange.request[:1], strict=False)
    return all(whole.text.startswith(start.text) for whole, start in pairs)


def _after_last_reply(request: list[Said]) -> int:
    """Return the position after the request's last reply, or 0 if it has none."""
    for position in reversed(range(len(request))):
        if request[position].role == "assistant":
            return position + 1
    return 0


def _shared_start(one: list[int], other: list[int]) -> int:
    for position, (mine, theirs) in enumerate(zip(one, other, strict=False)):
        if mine != theirs:
            return position
    return min(len(one), len(other))


def _tool_above(call: ModelCall) -> str | None:
    return call.tool.name if call.tool else None


def _tool_name(tool: dict[str, Any]) -> str:
    return str((tool.get("function") or tool).get("name") or tool.get("type"))
