"""The view: a pure function of the transcript and the saved state, and always a valid request."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from langchain_core.messages import BaseMessage

from .._messages import (
    Entry,
    TokenCounter,
    Turn,
    calls_of,
    detached_reply,
    entries_of,
    full_text,
    text_of,
    words_beside_results,
)
from .placement import with_block, without_block
from .rewriting import BRIDGES, blanked, bridge, clipped, is_bridge, missing_results, written
from .state import State


def is_pinned(message: BaseMessage) -> bool:
    return bool(message.additional_kwargs.get("pinned"))


@dataclass(frozen=True)
class Layout:
    """The settings that shape a view."""

    counter: TokenCounter
    pin: Callable[[BaseMessage], bool] = is_pinned
    keep_turns: int = 1
    keep_thinking: bool = False

    def pins(self, turn: Turn) -> bool:
        return any(self.pin(entry.message) for entry in turn.entries)

    def size(self, entries: Sequence[Entry]) -> int:
        """The entries' tokens as a budget counts them, which is without system messages."""
        return self.counter.entries(entry for entry in entries if entry.role != "system")


@dataclass(frozen=True)
class View:
    turns: Sequence[Turn]
    """All of the transcript's, shown or not."""
    state: State
    layout: Layout

    # What the model is sent

    @cached_property
    def entries(self) -> list[Entry]:
        return self.entries_before(len(self.turns), next_role="assistant")

    @cached_property
    def messages(self) -> list[Any]:
        return [entry.raw for entry in self.entries]

    @cached_property
    def system(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.role == "system"]

    @cached_property
    def tokens(self) -> int:
        return self.layout.size(self.entries)

    @cached_property
    def text(self) -> str:
        return "\n".join(full_text(entry.message) for entry in self.entries)

    def entries_before(self, end: int, next_role: str) -> list[Entry]:
        """The view of the first `end` turns, ready for a message from `next_role` to follow."""
        entries: list[Entry] = []
        block_is_due = bool(self.state.block)
        last_role = "assistant"
        after_gap = False
        for at, turn in enumerate(self.turns[:end]):
            if not self.shows(at):
                after_gap = True
                continue
            shown = self._shown_turn(at)
            if turn.role == "system":
                entries += shown
                continue

            if block_is_due and self.task and self._carries_block(at):
                shown = [self.task.rewritten(content=with_block(self.task.message.content, self.state.block))]
            elif block_is_due:  # no user message comes first, so the block needs one of its own
                entries.append(written(self.turns, role="user", content=self.state.block))
                last_role = "user"
                after_gap = True
            block_is_due = False

            if after_gap:
                entries += bridge(last_role, turn.role, self.turns)
            entries += shown
            if turn.unanswered:
                entries += missing_results(turn, self.turns)
            last_role = entries[-1].role
            after_gap = turn.is_mended

        if after_gap or next_role == "user":
            entries += bridge(last_role, next_role, self.turns)
        return entries

    def shows(self, at: int) -> bool:
        turn = self.turns[at]
        if turn.role == "tool":  # a result that answers no call
            return False
        return at >= self.cut or turn.role == "system" or turn.anchor in self.state.kept

    def shown(self, entry: Entry) -> Entry:
        """The entry as this view has it."""
        if entry.digest in self.state.clips:
            return clipped(entry, self.state.clips[entry.digest])
        if entry.role == "assistant" and entry.digest in self.detached_replies:
            return detached_reply(entry, keep_thinking=self.layout.keep_thinking, filler=BRIDGES["assistant"])
        return entry

    def _shown_turn(self, at: int) -> list[Entry]:
        turn = self.turns[at]
        shown = [self.shown(entry) for entry in turn.entries]
        if at < self.masked_until and not self.layout.pins(turn):
            return [blanked(entry) for entry in shown]
        return shown

    def _carries_block(self, at: int) -> bool:
        is_before_cut = at < self.cut or not self.cut
        return is_before_cut and self.turns[at] is self._user_turns[0]

    # Places in the transcript

    @cached_property
    def cut(self) -> int:
        """How many turns the state covers. It is 0 also where they are no longer in the transcript."""
        return self._end_of(self.state.last_folded)

    @cached_property
    def masked_until(self) -> int:
        return self._end_of(self.state.last_masked)

    @cached_property
    def newest(self) -> int:
        """Where the last turn of the user or the agent is."""
        return max((at for at, turn in enumerate(self.turns) if turn.is_spoken), default=0)

    @cached_property
    def possible_cuts(self) -> list[int]:
        """A cut may be made before each turn since the last cut."""
        return [at for at in range(self.cut, self.newest + 1) if self.turns[at].is_spoken]

    @cached_property
    def task(self) -> Entry | None:
        """The first user message, as the user wrote it."""
        if not self._user_turns:
            return None
        first = self._user_turns[0].entries[0]
        if self.state.embedded_block:
            return first.rewritten(content=without_block(first.message.content, self.state.embedded_block))
        return first

    def task_is_before(self, cut: int) -> bool:
        return any(turn is self._user_turns[0] for turn in self.turns[:cut])

    def standing(self, cut: int) -> tuple[str, ...]:
        """The anchors of the turns before the cut that are never summarised."""
        first_and_latest = {turn.anchor for turn in self._user_turns[:1]}
        for turn in reversed(self.turns):
            if any(map(_has_users_words, turn.entries)):
                first_and_latest.add(turn.anchor)
                break
        spoken = [turn for turn in self.turns[:cut] if turn.is_spoken]
        return tuple(turn.anchor for turn in spoken if turn.anchor in first_and_latest or self.layout.pins(turn))

    @property
    def has_turns(self) -> bool:
        return any(turn.is_spoken for turn in self.turns)

    @cached_property
    def steps(self) -> int:
        return self.state.removed_steps + count_steps(entries_of(self.turns))

    @cached_property
    def digests(self) -> list[str]:
        """The digest of each message, in the transcript's order."""
        in_order = sorted(entries_of(self.turns), key=lambda entry: entry.position or 0)
        return [entry.digest for entry in in_order]

    @cached_property
    def detached_replies(self) -> frozenset[str]:
        return frozenset(self.state.detached_replies)

    @cached_property
    def _user_turns(self) -> list[Turn]:
        return [turn for turn in self.turns if turn.role == "user" and not is_bridge(turn.entries[0])]

    def _end_of(self, anchor: str) -> int:
        if anchor:
            for at, turn in enumerate(self.turns):
                if turn.anchor == anchor:
                    return at + 1
        return 0

    # The state

    def is_current(self) -> bool:
        """Whether the state still describes this transcript, which may have been edited, cleared or forked."""
        state = self.state
        first = self._user_turns[0].entries[0].message.content if self._user_turns else ""
        if state.embedded_block not in text_of(first):
            return False
        if state.last_masked and not 0 < self.masked_until <= self.newest:
            return False
        if state.last_folded:
            return 0 < self.cut <= self.newest and set(self.standing(self.cut)) <= set(state.kept)
        if state.embedded_block:
            return True
        digests = {entry.digest for entry in entries_of(self.turns)}
        return self.steps >= state.boundary_step and state.clips.keys() <= digests

    def with_state(self, **fields: Any) -> "View":
        return replace(self, state=replace(self.state, **fields))

    def detached(self) -> "View":
        """This view as a fresh start: every reply in it so far was written for another."""
        shown = entries_of(turn for at, turn in enumerate(self.turns) if self.shows(at))
        roles = {entry.digest: entry.role for entry in shown}
        return self.with_state(
            detached_replies=tuple(digest for digest, role in roles.items() if role == "assistant"),
            clips={digest: keep for digest, keep in self.state.clips.items() if digest in roles},
            boundary_step=self.steps,
        )

    def cut_at(self, cut: int) -> "View":
        """This view without the turns before `cut` that need not stay."""
        kept = self.standing(cut)
        if all(turn.role == "system" or turn.anchor in kept for turn in self.turns[:cut]):
            return self.detached()
        return self.with_state(last_folded=self.turns[cut - 1].anchor, kept=kept).detached()

    def state_once_replaced(self) -> State:
        """The state for a transcript that has been replaced by this view."""
        all_calls = Counter(self.state.removed_calls) + _calls_by_tool(entries_of(self.turns))
        return replace(
            self.state,
            last_folded="",
            kept=(),
            clips={},
            last_masked="",
            embedded_block=self.state.block,
            removed_steps=self.steps - count_steps(self.entries),
            removed_calls=dict(all_calls - _calls_by_tool(self.entries)),
        )


def count_steps(entries: Sequence[Entry]) -> int:
    return sum(1 for entry in entries if entry.role == "assistant" and not is_bridge(entry))


def _has_users_words(entry: Entry) -> bool:
    if entry.role == "tool":
        return bool(words_beside_results(entry))
    return entry.role == "user" and not is_bridge(entry)


def _calls_by_tool(entries: Sequence[Entry]) -> Counter[str]:
    names: Counter[str] = Counter()
    for entry in entries:
        names.update(call["name"] or "" for call in calls_of(entry.message))
    return names
