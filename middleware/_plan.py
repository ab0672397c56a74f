"""Where to cut, how much room that leaves, and whether it is worth doing."""

from dataclasses import dataclass, replace
from functools import cache

from ._content import largest
from ._entries import Entry
from ._rewriting import frame_block, is_bridge
from ._trimmers import Trimmer
from ._view import View

_LEAST_ROOM = 32  # below this, what must stay leaves no room for a summary
_LEAST_SUMMARY = 256
_LEAST_BUDGET = 512  # assumed for a trigger that names no budget


@dataclass(frozen=True)
class Plan:
    view: View
    """The view after the boundary, with an empty block."""
    folded: list[Entry]
    """What the compressor is to be shown."""
    budget: int
    room: int
    """The most that the block may add."""
    allowance: int
    """What the block should add, so that the next boundary is not due at once."""
    crowded: bool
    """What must stay leaves no room within the budget."""
    worthwhile: bool

    @property
    def summary_tokens(self) -> int:
        return min(max(self.budget // 4, _LEAST_SUMMARY), 4_096)

    @property
    def literal_tokens(self) -> int:
        return max(self.budget // 8, 2_000)


def make_plan(before: View, wanted: int | None, capacity: int | None, cut: int | None = None) -> Plan:
    """`wanted` is the trigger's budget, and `capacity` the most that the agent's window holds."""
    count = before.layout.counter
    budget = wanted or max(before.tokens, _LEAST_BUDGET)
    budget = min(budget, capacity or budget)
    after = _cut(before, budget, [cut] if cut else before.starts[::-1][: before.layout.keep_turns])
    free = budget - _size_without_newest(after)
    allowance = free // 2 if free >= budget // 4 else max(budget // 4, _LEAST_SUMMARY // 2)
    if capacity and after.tokens > capacity:
        after = _clip_results(after, budget - allowance, capacity - allowance, budget // 4)

    crowded = free < budget // 4 or budget - after.tokens < _LEAST_ROOM
    room = allowance + max(budget // 4, _LEAST_SUMMARY) if crowded else min(budget - after.tokens, free * 3 // 4)
    if capacity:
        room = max(0, min(room, capacity - after.tokens))

    shown = [at for at in range(after.cut) if at >= before.cut or before.shows(at)]
    task = before.task.position if before.task else None
    folded = [entry for at in shown for entry in before.turns[at].entries]
    folded = [e for e in folded if e.role != "system" and e.position != task and not is_bridge(e)]
    leaving = count.entries(e for at in shown if not after.shows(at) for e in before.turns[at].entries)

    if capacity and before.tokens > capacity:
        worthwhile = after.tokens < before.tokens
    elif wanted is None or before.tokens <= wanted:
        worthwhile = leaving >= before.tokens // 4 > 0
    elif crowded:  # the budget cannot be kept, so a summary call has to buy a real gain
        growth = max(0, allowance - count.text(before.state.block))
        worthwhile = leaving - growth >= before.tokens // 4
    else:
        worthwhile = leaving > 0 or before.tokens > budget
    return Plan(after, folded, budget, room, allowance, crowded, worthwhile)


def plan_trimming(before: View, trimmer: Trimmer, wanted: int | None, capacity: int | None) -> Plan:
    """Trimming costs nothing, so any gain is worth having. An earlier summary stays as it is."""
    budget = wanted if wanted and before.tokens > wanted else before.tokens // 2
    budget = min(budget, capacity or budget)
    after = trimmer._trim(before, budget)
    if capacity and after.tokens > capacity:
        after = _clip_results(after, budget, capacity, budget // 4)
    return Plan(after, [], budget, 0, 0, crowded=after.tokens > budget, worthwhile=after.tokens < before.tokens)


def _cut(before: View, budget: int, starts: list[int]) -> View:
    """Cut at the first of `starts`, or a later one of them while that leaves half of the budget free."""

    @cache
    def cut(more: int) -> View:
        after = before.cut_at(starts[more])
        return (
            replace(after, state=replace(after.state, block=frame_block("")))
            if after.cut or after.state.block
            else after
        )

    return cut(largest(len(starts) - 1, lambda more: cut(more).tokens <= budget // 2))


def _size_without_newest(view: View) -> int:
    positions = {entry.position for entry in view.turns[view.newest].entries}
    return view.tokens - view.layout.counter.entries(e for e in view.entries if e.position in positions)


def _clip_results(view: View, goal: int, most: int, least_shown: int) -> View:
    """Shorten the longest results that must stay until the view is `goal` tokens."""
    shown = (e for at, turn in enumerate(view.turns) if view.shows(at) for e in turn.entries)
    sizes = {e.digest: view.layout.counter.entries([e]) for e in shown if e.role == "tool"}

    def clipped(keep: int) -> View:
        clips = {digest: keep for digest, tokens in sizes.items() if tokens > max(keep // 8, _LEAST_ROOM)}
        return replace(view, state=replace(view.state, clips=clips))

    goal = min(most, max(goal, clipped(0).tokens + least_shown))
    return clipped(largest(max(goal, 0) * 8, lambda keep: clipped(keep).tokens <= goal))
