"""The view: a pure function of the transcript and the saved state, and always a valid request."""

from collections import Counter as Counts
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Any

from langchain_core.messages import BaseMessage

from ._content import calls_of, clip, full_text, text_of, without_results
from ._entries import Entry, as_message
from ._rewriting import BRIDGES, blanked, detached_reply, is_bridge, with_block, with_result, without_block
from ._state import State
from ._tokens import Counter
from ._turns import Turn, entries_of, server_results

_NO_RESULT = "No result was recorded for this call. It may not have run."


def is_pinned(message: BaseMessage) -> bool:
    return bool(message.additional_kwargs.get("pinned"))


@dataclass(frozen=True)
class Layout:
    """The settings that shape a view."""

    counter: Counter
    pin: Callable[[BaseMessage], bool] = is_pinned
    keep_turns: int = 1
    keep_thinking: bool = False


@dataclass(frozen=True)
class View:
    turns: Sequence[Turn]
    state: State
    layout: Layout

    @cached_property
    def cut(self) -> int:
        """How many turns the state covers: 0 also where they are no longer in the transcript."""
        return self._end_of(self.state.span)

    @cached_property
    def starts(self) -> list[int]:
        """Where a cut may be made: at each turn since the last cut."""
        return [at for at in range(self.cut, self.newest + 1) if self.turns[at].role in ("user", "assistant")]

    def _end_of(self, anchor: str) -> int:
        return next((at + 1 for at, turn in enumerate(self.turns) if turn.anchor == anchor), 0) if anchor else 0

    @cached_property
    def task(self) -> Entry | None:
        """The first user message, as the user wrote it."""
        first = self._user_turns[0].entries[0] if self._user_turns else None
        if first and self.state.embedded:
            return first.rewritten(content=without_block(first.message.content, self.state.embedded))
        return first

    @property
    def has_turns(self) -> bool:
        return any(turn.role in ("user", "assistant") for turn in self.turns)

    @cached_property
    def newest(self) -> int:
        return max((at for at, turn in enumerate(self.turns) if turn.role in ("user", "assistant")), default=0)

    @cached_property
    def _user_turns(self) -> list[Turn]:
        return [turn for turn in self.turns if turn.role == "user" and not is_bridge(turn.entries[0])]

    def standing(self, cut: int) -> tuple[str, ...]:
        """The anchors of the turns before the cut that are never summarised."""
        spoken = (turn for turn in reversed(self.turns) if any(map(_has_users_words, turn.entries)))
        ends = {turn.anchor for turn in (*self._user_turns[:1], *islice(spoken, 1))}
        return tuple(
            turn.anchor
            for turn in self.turns[:cut]
            if turn.role in ("user", "assistant")
            and (turn.anchor in ends or any(self.layout.pin(entry.message) for entry in turn.entries))
        )

    def is_current(self) -> bool:
        """Whether the state still describes this transcript, which may have been edited, cleared or forked."""
        first = self._user_turns[0].entries[0].message.content if self._user_turns else ""
        if self.state.embedded not in text_of(first):
            return False
        if self.state.masked and not 0 < self._end_of(self.state.masked) <= self.newest:
            return False
        if not self.state.span:
            return bool(self.state.embedded) or (self.steps >= self.state.step and self._holds_clipped_results())
        return 0 < self.cut <= self.newest and set(self.standing(self.cut)) <= set(self.state.kept)

    def _holds_clipped_results(self) -> bool:
        return self.state.clips.keys() <= {entry.digest for entry in entries_of(self.turns)}

    def detached(self) -> "View":
        """This view as a fresh start: every reply in it so far was written for another."""
        shown = {e.digest: e.role for at, turn in enumerate(self.turns) if self.shows(at) for e in turn.entries}
        carried = tuple(digest for digest, role in shown.items() if role == "assistant")
        clips = {digest: keep for digest, keep in self.state.clips.items() if digest in shown}
        return replace(self, state=replace(self.state, carried=carried, clips=clips, step=self.steps))

    def cut_at(self, cut: int) -> "View":
        """This view without the turns before `cut` that need not stay."""
        state, kept = self.state, self.standing(cut)
        if any(turn.role != "system" and turn.anchor not in kept for turn in self.turns[:cut]):
            state = replace(state, span=self.turns[cut - 1].anchor, kept=kept)
        return replace(self, state=state).detached()

    def state_once_replaced(self) -> State:
        """The state for a transcript that has been replaced by this view."""
        calls = Counts(self.state.removed_calls) + _calls_by_tool(entries_of(self.turns)) - _calls_by_tool(self.entries)
        state = replace(self.state, span="", kept=(), clips={}, masked="", embedded=self.state.block)
        return replace(state, removed_steps=self.steps - count_steps(self.entries), removed_calls=dict(calls))

    def task_is_before(self, cut: int) -> bool:
        return any(turn is self._user_turns[0] for turn in self.turns[:cut])

    def shows(self, at: int) -> bool:
        turn = self.turns[at]
        return turn.role != "tool" and (at >= self.cut or turn.role == "system" or turn.anchor in self.state.kept)

    @cached_property
    def entries(self) -> list[Entry]:
        return self.entries_before(len(self.turns), then="assistant")

    @cached_property
    def system(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.role == "system"]

    @cached_property
    def digests(self) -> list[str]:
        """In the transcript's order."""
        return [entry.digest for entry in sorted(entries_of(self.turns), key=lambda entry: entry.position or 0)]

    def extended(self, turns: list[Turn]) -> "View | None":
        """This view with more turns, at a cost that does not depend on its length. None if anything needs mending."""
        added, ending = entries_of(turns), [*self.turns[self.newest :], *turns]
        if any(turn.role == "tool" or turn.is_mended for turn in ending) or self.entries[-1].position is None:
            return None
        if not self.task or any(server_results(entry) for entry in added):
            return None
        shown, view = list(map(self._shown, added)), replace(self, turns=[*self.turns, *turns])
        spoken = [at for at, turn in enumerate(turns, len(self.turns)) if turn.role != "system"]
        vars(view).update(
            cut=self.cut,
            task=self.task,
            _carried=self._carried,
            newest=max(spoken, default=self.newest),
            entries=self.entries + shown,
            messages=self.messages + [entry.raw for entry in shown],
            system=self.system + [entry for entry in shown if entry.role == "system"],
            tokens=self.tokens + self.layout.counter.entries(entry for entry in shown if entry.role != "system"),
            steps=self.steps + count_steps(added),
        )
        if "digests" in vars(self):  # only a recorder asks for them
            vars(view)["digests"] = self.digests + [entry.digest for entry in added]
        return view

    def over(self, transcript: Sequence[Any], instead_of: Sequence[Any]) -> "View":
        """This view of an equal transcript, made of that one's own objects."""

        def moved(entry: Entry) -> Entry:
            raw, message, role, digest, at = entry
            if at is None or raw is not instead_of[at]:
                return entry
            return Entry(transcript[at], transcript[at] if message is raw else message, role, digest, at)

        turns = [Turn(turn.role, list(map(moved, turn.entries)), turn.unanswered, turn.anchor) for turn in self.turns]
        view = replace(self, turns=turns)
        unchanged = {k: v for k, v in vars(self).items() if k in ("cut", "newest", "digests", "tokens", "steps")}
        vars(view).update(unchanged, entries=list(map(moved, self.entries)), task=self.task and moved(self.task))
        return view

    @cached_property
    def messages(self) -> list[Any]:
        return [entry.raw for entry in self.entries]

    @cached_property
    def tokens(self) -> int:
        return self.layout.counter.entries(entry for entry in self.entries if entry.role != "system")

    @cached_property
    def text(self) -> str:
        return "\n".join(full_text(entry.message) for entry in self.entries)

    @cached_property
    def steps(self) -> int:
        return self.state.removed_steps + count_steps(entries_of(self.turns))

    def entries_before(self, end: int, then: str) -> list[Entry]:
        """The view of the first `end` turns, ready for a message from `then` to follow."""
        entries: list[Entry] = []
        last, gap, block, masked = "assistant", False, self.state.block, self._end_of(self.state.masked)
        for at, turn in enumerate(self.turns[:end]):
            if not self.shows(at):
                gap = True
                continue
            shown = [self._shown(entry) for entry in turn.entries]
            if at < masked and not any(self.layout.pin(entry.message) for entry in turn.entries):
                shown = [blanked(entry) if entry.role == "tool" else entry for entry in shown]
            if turn.role != "system":
                if block and self.task and turn is self._user_turns[0] and (at < self.cut or not self.cut):
                    shown = [self.task.rewritten(content=with_block(self.task.message.content, block))]
                elif block:  # no user message comes first, so the block needs one of its own
                    entries.append(self._write(role="user", content=block))
                    last, gap = "user", True
                if gap:
                    entries += self._bridge(last, turn.role)
                shown += self._missing_results(turn)
                last, gap, block = shown[-1].role, turn.is_mended, ""
            entries += shown
        return entries + (self._bridge(last, then) if gap or then == "user" else [])

    def _bridge(self, last: str, following: str) -> list[Entry]:
        """Some providers demand that the assistant and everyone else take turns."""
        if (last == "assistant") != (following == "assistant"):
            return []
        role = "user" if last == "assistant" else "assistant"
        return [self._write(role=role, content=BRIDGES[role])]

    def _missing_results(self, turn: Turn) -> list[Entry]:
        ids = [call["id"] for call in turn.unanswered if call["id"] is not None]
        if ids and isinstance(raw := turn.entries[0].raw, dict) and not raw.get("tool_calls"):
            results = [{"type": "tool_result", "tool_use_id": id, "content": _NO_RESULT} for id in ids]
            return [self._write(role="user", content=results)]
        return [self._write(role="tool", content=_NO_RESULT, tool_call_id=id) for id in ids]

    def _write(self, **fields: Any) -> Entry:
        """A message of ours, in the form that the transcript's own have."""
        like = self.turns[0].entries[0].raw
        if isinstance(like, BaseMessage):
            return Entry.read(as_message(fields))
        if isinstance(like, str | tuple | list) and fields["role"] != "tool":
            all_text = all(isinstance(turn.entries[0].raw, str) for turn in self.turns)
            raw = fields["content"] if all_text else (fields["role"], fields["content"])
            return Entry.read(fields)._replace(raw=raw)
        return Entry.read(fields)

    def _shown(self, entry: Entry) -> Entry:
        if entry.digest in self.state.clips:
            return with_result(entry, lambda text: clip(text, self.state.clips[entry.digest]))
        if entry.role == "assistant" and entry.digest in self._carried:
            return detached_reply(entry, self.layout.keep_thinking)
        return entry

    @cached_property
    def _carried(self) -> frozenset[str]:
        return frozenset(self.state.carried)


def _has_users_words(entry: Entry) -> bool:
    """Anthropic's own format lets the user's words share a message with results."""
    if entry.role == "tool" and entry.message.type == "human":
        return bool(without_results(entry.message.content))
    return entry.role == "user" and not is_bridge(entry)


def _calls_by_tool(entries: Sequence[Entry]) -> Counts[str]:
    return Counts(call["name"] or "" for entry in entries for call in calls_of(entry.message))


def count_steps(entries: Sequence[Entry]) -> int:
    return sum(entry.role == "assistant" and not is_bridge(entry) for entry in entries)
