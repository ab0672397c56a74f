"""Put the turns that a view shows in a row, with the block and whatever else makes them a valid request."""

from typing import TYPE_CHECKING

from .._messages import Entry
from .joining import with_earlier_messages_joined
from .placement import with_block
from .rewriting import after_omitted_turns, bridge, missing_results, written

if TYPE_CHECKING:
    from .view import View


def assemble(view: "View", end: int, next_role: str) -> list[Entry]:
    """The view of the first `end` turns, ready for a message from `next_role` to follow."""
    row = _Row(view)
    for at in range(end):
        if not view.shows(at):
            row.is_after_gap = True
        elif view.turns[at].role == "system":
            row.entries += view.shown_turn(at)
        else:
            row.add_turn(at)
    if row.is_after_gap or next_role == "user":
        row.bridge_to(next_role)
    if view.state.joins_messages:
        return with_earlier_messages_joined(row.entries, view.turns)
    return row.entries


class _Row:
    def __init__(self, view: "View") -> None:
        self.entries: list[Entry] = []
        self.is_after_gap = bool(view.state.block)  # so that a view with a block opens with a user message
        self._view = view
        self._block_is_due = bool(view.state.block)
        self._last_role = "assistant"
        self._last_was_answered = False

    def add_turn(self, at: int) -> None:
        view = self._view
        turn = view.turns[at]
        shown = view.shown_turn(at)
        if self._block_is_due and view.carrier is None:  # no user message comes before the cut
            self._add_block_alone()
        lost_its_call = shown[0].role != turn.role  # only the user's words beside its results are shown
        if self.is_after_gap or lost_its_call:
            if self._last_role == "user" and at + 1 == view.answered_until:
                shown = [after_omitted_turns(shown[0])]
            self.bridge_to(shown[0].role)
        if turn.unanswered and shown[0].role == "assistant":
            shown += missing_results(turn, view.turns)

        self.entries += shown
        self._last_role = shown[-1].role
        self._last_was_answered = self._last_role == "user" and at < view.answered_until
        self.is_after_gap = turn.is_mended or lost_its_call
        if self._block_is_due and at == view.carrier:
            self._add_block_after_carrier()

    def bridge_to(self, next_role: str) -> None:
        self.entries += bridge(self._last_role, next_role, self._view.turns, answered=self._last_was_answered)

    def _add_block_after_carrier(self) -> None:
        state = self._view.state
        if state.block_stands_apart:
            self.bridge_to("user")
            self._add_block_alone()
            return
        carrier = self.entries.pop()
        self.entries.append(carrier.rewritten(content=with_block(carrier.message.content, state.block)))
        self._block_is_due = False

    def _add_block_alone(self) -> None:
        self.entries.append(written(self._view.turns, role="user", content=self._view.state.block))
        self._block_is_due = False
        self._last_role = "user"
        self._last_was_answered = False
        self.is_after_gap = True
