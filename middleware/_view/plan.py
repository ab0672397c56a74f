"""Where to cut, how much room that leaves for the block, and whether it is worth doing."""

from dataclasses import dataclass
from functools import cache

from .._messages import Entry, entries_of, largest
from . import shares
from .placement import frame_block
from .rewriting import is_bridge
from .shares import part
from .view import View

_MOST_CHARACTERS_PER_TOKEN = 8


@dataclass(frozen=True, kw_only=True)
class Plan:
    view: View
    """The view after the boundary, with an empty block."""
    budget: int
    is_crowded: bool
    """Whether what must stay leaves no room within the budget."""
    is_worthwhile: bool
    folded: tuple[Entry, ...] = ()
    """What the compressor is to be shown. These are the transcript's own messages, never masked or clipped."""
    block_limit: int = 0
    """The most that the block may add."""
    block_target: int = 0
    """What the block should add, so that the next boundary is not due at once."""

    @property
    def summary_tokens(self) -> int:
        tokens = max(part(self.budget, shares.SUMMARY), shares.LEAST_SUMMARY_TOKENS)
        return min(tokens, shares.MOST_SUMMARY_TOKENS)

    @property
    def literal_tokens(self) -> int:
        return max(part(self.budget, shares.LITERALS), shares.LEAST_LITERAL_TOKENS)

    def has_room_for(self, summary: str) -> bool:
        """Whether the summary would stay whole, and leave the next boundary some way off."""
        tokens = self.view.layout.counter.text(summary)
        if self.is_crowded or tokens > part(self.block_limit, 1 - shares.LITERALS_IN_LIMIT):
            return False
        block = max(tokens, part(self.block_target, shares.LITERALS_IN_TARGET))
        return self.view.tokens + block <= part(self.budget, shares.AFTER_A_DRAFT)


def plan_folding(before: View, wanted: int | None, capacity: int | None, cut: int | None = None) -> Plan:
    """`wanted` is the trigger's budget, and `capacity` the most that the agent's window holds."""
    budget = wanted or max(before.tokens, shares.ASSUMED_BUDGET)
    if capacity:
        budget = min(budget, capacity)
    after = _cut_with_empty_block(before, cut) if cut else _keeping_recent_turns(before, budget)

    # The newest turn is left out, since the next boundary can fold it.
    free = budget - _size_without_newest(after)
    has_little_free = free < part(budget, shares.LEAST_FREE)
    if has_little_free:
        target = max(part(budget, shares.SUMMARY), shares.LEAST_SUMMARY_TOKENS // 2)
    else:
        target = part(free, shares.BLOCK_TARGET)
    if capacity and after.tokens > capacity:
        after = clip_results(after, budget, goal=budget - target, most=capacity - target)

    is_crowded = has_little_free or budget - after.tokens < shares.LEAST_BLOCK_TOKENS
    if is_crowded:
        # Verbatim messages fill the budget. Overshoot it rather than lose the summary.
        limit = target + max(part(budget, shares.SUMMARY), shares.LEAST_SUMMARY_TOKENS)
    else:
        limit = min(budget - after.tokens, part(free, shares.BLOCK_LIMIT))
    if capacity:
        limit = max(0, min(limit, capacity - after.tokens))

    leaving = _tokens_leaving(before, after)
    least_gain = part(before.tokens, shares.LEAST_GAIN)
    if capacity and before.tokens > capacity:
        is_worthwhile = after.tokens < before.tokens
    elif wanted is None or before.tokens <= wanted:
        is_worthwhile = 0 < least_gain <= leaving
    elif is_crowded:  # the budget cannot be kept, so a summary call has to buy a real gain
        growth = max(0, target - before.layout.counter.text(before.state.block))
        is_worthwhile = leaving - growth >= least_gain
    else:
        is_worthwhile = leaving > 0 or before.tokens > budget

    return Plan(
        view=after,
        budget=budget,
        is_crowded=is_crowded,
        is_worthwhile=is_worthwhile,
        folded=_folded(before, after),
        block_limit=limit,
        block_target=target,
    )


def clip_results(view: View, budget: int, *, goal: int, most: int) -> View:
    """Shorten the longest results that must stay until the view is `goal` tokens, and never more than `most`."""
    shown = entries_of(turn for at, turn in enumerate(view.turns) if view.shows(at))
    sizes = {entry.digest: view.layout.counter.entries([entry]) for entry in shown if entry.role == "tool"}

    def clipped_to(characters: int) -> View:
        short_enough = max(characters // _MOST_CHARACTERS_PER_TOKEN, shares.LEAST_BLOCK_TOKENS)
        return view.with_state(clips={digest: characters for digest, size in sizes.items() if size > short_enough})

    least = clipped_to(0).tokens + part(budget, shares.CLIPPED_RESULTS)
    goal = min(most, max(goal, least))
    longest = max(goal, 0) * _MOST_CHARACTERS_PER_TOKEN
    return clipped_to(largest(longest, lambda characters: clipped_to(characters).tokens <= goal))


def _keeping_recent_turns(before: View, budget: int) -> View:
    """Cut before the newest turn, or as far before it as `keep_turns` asks and its share allows."""
    newest_first = before.possible_cuts[::-1][: before.layout.keep_turns]

    @cache
    def keeping(more: int) -> View:
        return _cut_with_empty_block(before, newest_first[more])

    room = part(budget, shares.KEPT_TURNS)
    return keeping(largest(len(newest_first) - 1, lambda more: keeping(more).tokens <= room))


def _cut_with_empty_block(before: View, cut: int) -> View:
    after = before.cut_at(cut)
    if after.cut or after.state.block:
        return after.with_state(block=frame_block(""))
    return after


def _size_without_newest(view: View) -> int:
    positions = {entry.position for entry in view.turns[view.newest].entries}
    newest = [entry for entry in view.entries if entry.position in positions]
    return view.tokens - view.layout.counter.entries(newest)


def _passed(before: View, after: View) -> list[int]:
    """The turns before the new cut that the last cut had not folded."""
    return [at for at in range(after.cut) if at >= before.cut or before.shows(at)]


def _tokens_leaving(before: View, after: View) -> int:
    leaving = [before.turns[at] for at in _passed(before, after) if not after.shows(at)]
    return before.layout.counter.entries(entries_of(leaving))


def _folded(before: View, after: View) -> tuple[Entry, ...]:
    task_position = before.task.position if before.task else None
    folded = []
    for entry in entries_of(before.turns[at] for at in _passed(before, after)):
        if entry.role != "system" and entry.position != task_position and not is_bridge(entry):
            folded.append(entry)
    return tuple(folded)
