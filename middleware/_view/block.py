"""The block that stands for the folded turns: the summary and the literals it left out, fitted to the room."""

from collections.abc import Sequence

from .._literals import Finder, LiteralValue, is_bare_figure, missing_from, rank, render
from .._messages import calls_of, clip, entries_of, largest, leaves
from . import shares
from .frame import Frame
from .placement import frame_block
from .plan import Plan
from .shares import part
from .view import View, count_steps

_LEAST_TOKENS_PER_LITERAL = 4


def find_in_folded(plan: Plan, finder: Finder) -> list[LiteralValue]:
    view = plan.view
    steps_since = count_steps([*plan.folded, *entries_of(view.turns[view.cut :])])
    return finder.find(plan.folded, step=view.steps - steps_since)


def carried_on(plan: Plan, found: Sequence[LiteralValue], finder: Finder, frame: Frame) -> list[LiteralValue]:
    """The best of the thread's literals, old and newly found."""
    view = plan.view
    ranked = rank([*view.state.literals, *found], view.steps, _parameters(view, frame))
    most = plan.literal_tokens // _LEAST_TOKENS_PER_LITERAL
    return finder.without_secrets(ranked[:most], plan.folded)


def write_block(plan: Plan, summary: str, literals: Sequence[LiteralValue], note: str) -> str:
    """The block, or "" where no turn was ever folded."""
    if not plan.view.state.block:
        return ""
    return _BlockWriter(plan, literals, note).write(summary)


class _BlockWriter:
    def __init__(self, plan: Plan, literals: Sequence[LiteralValue], note: str) -> None:
        self._plan = plan
        self._literals = literals
        self._count = plan.view.layout.counter.text
        self._empty_size = self._count(frame_block(""))
        self._note = note if 2 * self._count(note) < plan.block_limit else ""

    def write(self, summary: str) -> str:
        plan = self._plan
        summary = self._fitted(summary)
        summary_size = self._size(summary)
        wanted = self._missing_from(summary)
        values = [literal for literal in wanted if not is_bare_figure(literal)]
        figures = [literal for literal in wanted if is_bare_figure(literal)]

        room = max(plan.block_target - summary_size, part(plan.block_target, shares.LITERALS_IN_TARGET))
        room = min(room, plan.literal_tokens)
        chosen = self._add_while_fitting(summary, [], values, room)

        # Bare figures are many and seldom needed, so they take no room that would bring the next boundary nearer.
        spare = part(plan.budget, shares.BARE_FIGURES) - plan.view.tokens - summary_size
        chosen = self._add_while_fitting(summary, chosen, figures, min(room // 2, spare))
        return self._text(summary, render(chosen))

    def _fitted(self, summary: str) -> str:
        """The summary, clipped if it would shut out the literals."""
        plan = self._plan
        all_literals = self._size(render(self._missing_from(summary)))
        reserved = min(all_literals, part(plan.block_limit, shares.LITERALS_IN_LIMIT), plan.literal_tokens)
        room = plan.block_limit - reserved
        if self._size(summary) <= room:
            return summary
        characters = largest(len(summary), lambda keep: self._size(clip(summary, keep)) <= room)
        return clip(summary, characters) if characters else ""

    def _missing_from(self, summary: str) -> list[LiteralValue]:
        missing = missing_from(f"{summary}\n{self._plan.view.text}", self._literals)
        # One long value must not shut out all that rank below it.
        return [literal for literal in missing if len(literal.value) < 2 * self._plan.block_limit]

    def _add_while_fitting(
        self, summary: str, chosen: list[LiteralValue], candidates: list[LiteralValue], room: int
    ) -> list[LiteralValue]:
        limit = min(self._plan.block_limit, self._size(summary) + room)

        def fits(count: int) -> bool:
            return self._size(summary, render(chosen + candidates[:count])) <= limit

        return chosen + candidates[: largest(len(candidates), fits)]

    def _text(self, *parts: str) -> str:
        return frame_block("\n\n".join(filter(None, [self._note, *parts])))

    def _size(self, *parts: str) -> int:
        """What these parts add to an empty block."""
        return self._count(self._text(*parts)) - self._empty_size


def _parameters(view: View, frame: Frame) -> set[str]:
    """The names of the tools' arguments, from their schemas and from the calls so far."""
    names = {str(name) for key, name in leaves(frame.tools) if key == "required"}
    for entry in entries_of(view.turns):
        for call in calls_of(entry.message):
            names.update(name for name, _ in leaves(call["args"]))
    return names
