"""Where to cut, what stays, how much room that leaves for the block, and whether it is worth doing."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

from .._messages import Entry, entries_of, largest
from .._view import Form, View, is_ours
from .filling import BASELINE, turns_to_keep, with_block
from .recent_turns import recent_turns
from .scene import Part, Scene, Setting
from .shares import LEAST_SUMMARY_TOKENS, ROOMY, least_block, part
from .window import fit_to_window

# Shares of the budget
_KEPT_TURNS = 1 / 2
"""The turns that `keep_turns` asks for stay only while the view is within this."""
_CROWDED = 1 / 4
"""With less than this free, the view is crowded, and gets a block of this size all the same."""
_AFTER_A_DRAFT = 9 / 10
"""A draft that leaves a larger view is no use, since the next boundary would be due at once."""

# Shares of what is left free by the messages that must stay
_FILLED = 0.55
"""Recent turns and passages are kept only while the view is within this."""
_BLOCK_TARGET = 1 / 2
_BLOCK_LIMIT = 3 / 4

_SUMMARY_IN_LIMIT = 2 / 3
_LEAST_GAIN = 1 / 4
"""A summary that the budget does not force must remove this much of the view."""
_ASSUMED_BUDGET = 512
"""A trigger that names no budget is taken to mean the view's size, and at least this."""


@dataclass(frozen=True, kw_only=True)
class Plan:
    view: View
    """The view after the boundary, with an empty block."""
    budget: int
    is_crowded: bool
    """Whether what must stay leaves no room within the budget."""
    is_worthwhile: bool
    previous_cut: int = 0
    block_target: int = 0
    """What the block should add, so that the next boundary is not due at once."""
    block_limit: int = 0
    """The most that the block may add."""
    essentials_limit: int = 0
    """The most that the summary, the plan and the calls that changed things may add. It can pass the budget."""

    def messages_from(self, start: int, end: int | None = None) -> list[Entry]:
        entries = entries_of(self.view.own_turns[start : self.view.cut if end is None else end])
        return [entry for entry in entries if entry.role != "system" and not is_ours(entry)]

    def filled(self, setting: Setting, parts: Sequence[Part], summary: str) -> View:
        scene = Scene(
            self.view.with_state(summary=summary),
            self.budget,
            setting,
            self.essentials_limit,
            summary,
            parts is not BASELINE,
        )
        return with_block(scene, parts, target=self.block_target, limit=self.block_limit)

    def within(self, tokens: int) -> "Plan":
        """This plan, held to a view of this size whatever the budget allows."""
        room = max(0, tokens - self.view.tokens)
        return replace(self, block_limit=min(self.block_limit, room), essentials_limit=min(self.essentials_limit, room))

    def has_room_for(self, summary: str) -> bool:
        """Whether the summary would leave room for the rest of the block, and the next boundary some way off."""
        tokens = self.view.layout.counter.text(summary)
        if self.is_crowded or tokens > part(self.block_limit, _SUMMARY_IN_LIMIT):
            return False
        block = max(tokens, self.block_target // 2)
        return self.view.tokens + block <= part(self.budget, _AFTER_A_DRAFT)


def plan_folding(
    before: View, setting: Setting, parts: Sequence[Part], wanted: int | None, capacity: int | None, cut: int | None
) -> Plan:
    """`wanted` is the trigger's budget, and `capacity` the most that the agent's window holds."""
    budget = wanted or max(before.tokens, _ASSUMED_BUDGET)
    if capacity:
        budget = min(budget, capacity)

    # First what must stay. Its last turns are left out of `free`, since the next boundary can fold them.
    unmasked = before.unmasked()
    if cut:
        least = _folded_at(unmasked, cut)
        parts = _without_recent_turns(parts)  # the draft that gives this cut has left them out already
    else:
        _, least = keeping_turns(unmasked, budget, partial(_folded_at, unmasked))
    free = budget - least.tokens + _size_of(least, range(least.tail, len(least.turns)))
    has_little_free = free < part(budget, _CROWDED)
    target = max(part(budget, _CROWDED), LEAST_SUMMARY_TOKENS // 2) if has_little_free else part(free, _BLOCK_TARGET)
    is_roomy = least.tokens <= part(budget, ROOMY)

    after = least
    if least.cut:
        scene = Scene(least, budget, setting, budget - least.tokens if is_roomy else budget)
        after = _with_optional_turns(scene, parts, unmasked, budget - free + part(free, _FILLED))
    if capacity and least.tokens <= capacity < after.tokens:
        after = least  # a result that fits the window is seen whole once
    if capacity and after.tokens > capacity:
        after = _fitted(after, budget, capacity, target)

    is_crowded = has_little_free or budget - after.tokens < least_block(least.tokens, budget)
    if is_crowded:
        # Verbatim messages fill the budget. Overshoot it rather than lose the block.
        limit = target + max(part(budget, _CROWDED), LEAST_SUMMARY_TOKENS)
    else:
        limit = min(budget - after.tokens, part(free, _BLOCK_LIMIT))

    plan = Plan(
        view=after,
        budget=budget,
        is_crowded=is_crowded,
        is_worthwhile=_is_worthwhile(before, after, wanted, capacity, target if is_crowded else None),
        previous_cut=before.cut,
        block_target=target,
        block_limit=limit,
        essentials_limit=budget - after.tokens if is_roomy else max(limit, budget),
    )
    return plan.within(capacity) if capacity else plan


def keeping_turns(view: View, budget: int, compacted_before: Callable[[int], View]) -> tuple[int, View]:
    """Compact as late as possible, or as far before that as `keep_turns` asks and its share allows."""
    latest_first = view.cuts_keeping(view.layout.keep_turns)
    compacted = cache(compacted_before)
    room = part(budget, _KEPT_TURNS)
    more = largest(len(latest_first) - 1, lambda more: compacted(latest_first[more]).tokens <= room)
    return latest_first[more], compacted(latest_first[more])


def _with_optional_turns(scene: Scene, parts: Sequence[Part], unmasked: View, filled: int) -> View:
    """Recent turns move the cut back, and what stays of the older ones is then chosen afresh."""
    least = scene.view
    cut, turns, forms = turns_to_keep(scene, parts, filled - least.tokens)
    if cut < least.cut:
        longer = _folded_at(unmasked, cut)
        scene = replace(scene, view=longer, room=scene.room + least.tokens - longer.tokens)
        _, turns, forms = turns_to_keep(scene, _without_recent_turns(parts), filled - longer.tokens)
    return _folded_at(unmasked, cut, turns, forms) if turns else scene.view


def _without_recent_turns(parts: Sequence[Part]) -> list[Part]:
    return [one for one in parts if one is not recent_turns]


def _folded_at(view: View, cut: int, also: Collection[int] = (), forms: Mapping[str, Form] | None = None) -> View:
    after = view.cut_at(cut, also=also, forms=forms)
    if after.cut or after.state.block:
        return after.with_state(block=after.empty_block)
    return after


def _fitted(view: View, budget: int, capacity: int, target: int) -> View:
    fitted = fit_to_window(view, budget, goal=budget - target, most=capacity - target)
    if fitted.tokens <= capacity or view.newest <= view.tail:
        return fitted
    # So many messages wait for an answer that no shortening helps. Folding the older ones beats failing for ever.
    last_resort = view.cut_at(view.newest, last_resort=True)
    last_resort = last_resort.with_state(block=last_resort.empty_block)
    return fit_to_window(last_resort, budget, goal=budget - target, most=capacity - target)


def _is_worthwhile(before: View, after: View, wanted: int | None, capacity: int | None, overshoot: int | None) -> bool:
    """`overshoot` is the size that the block will have, if the view is crowded."""
    if capacity and before.tokens > capacity:
        return after.tokens < before.tokens
    count = before.layout.counter.text
    gain = before.tokens - count(before.state.block) - (after.tokens - count(after.state.block))
    least_gain = part(before.tokens, _LEAST_GAIN)
    if wanted is None or before.tokens <= wanted:
        return 0 < least_gain <= gain
    if overshoot is None:
        return True
    # The budget cannot be kept, so a summary call has to buy a real gain.
    growth = max(0, overshoot - count(before.state.block))
    return gain - growth >= least_gain


def _size_of(view: View, positions: range) -> int:
    return sum(view.layout.counter.entries(view.shown_turn(at)) for at in positions if view.shows(at))
