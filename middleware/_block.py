"""The block that stands for the folded turns: the summary and the literals it left out, fitted to the room."""

from collections.abc import Sequence
from dataclasses import replace

from ._content import calls_of, clip, largest, leaves
from ._frame import Frame
from ._ledger import is_bare_figure, missing_from, rank, render
from ._literals import Finder, Literal
from ._plan import Plan
from ._rewriting import frame_block
from ._turns import entries_of
from ._view import View, count_steps


def find_in_folded(plan: Plan, finder: Finder) -> list[Literal]:
    view = plan.view
    return finder.find(plan.folded, step=view.steps - count_steps(entries_of(view.turns[view.cut :]) + plan.folded))


def settle(plan: Plan, summary: str, finder: Finder | None, found: Sequence[Literal], frame: Frame, note: str) -> View:
    """The view after the boundary. With no finder, no literals are appended."""
    view, state = plan.view, plan.view.state
    literals = list(state.literals)
    if finder:
        literals = rank([*literals, *found], view.steps, _parameters(view, frame))
        literals = finder.without_secrets(literals[: plan.literal_tokens // 4], plan.folded)
    block = state.block and _write_block(summary, literals if finder else [], plan, note)
    state = replace(state, summary=summary, literals=tuple(literals), block=block)
    return replace(view, state=state)


def _parameters(view: View, frame: Frame) -> set[str]:
    """The names of the tools' arguments, from their schemas and from the calls so far."""
    calls = (call for entry in entries_of(view.turns) for call in calls_of(entry.message))
    called = {name for call in calls for name, _ in leaves(call["args"])}
    return called | {str(name) for key, name in leaves(frame.tools) if key == "required"}


def _write_block(summary: str, literals: Sequence[Literal], plan: Plan, note: str) -> str:
    count = plan.view.layout.counter.text
    empty, note = count(frame_block("")), note if 2 * count(note) < plan.room else ""

    def size(*parts: str) -> int:
        return count(frame_block("\n\n".join(filter(None, [note, *parts])))) - empty

    def missing(prose: str) -> list[Literal]:
        # One long value must not shut out all that rank below it.
        return [x for x in missing_from(f"{prose}\n{plan.view.text}", literals) if len(x.value) < 2 * plan.room]

    reserved = min(size(render(missing(summary))), plan.room // 3, plan.literal_tokens)
    if size(summary) > plan.room - reserved:
        shown = largest(len(summary), lambda keep: size(clip(summary, keep)) <= plan.room - reserved)
        summary = clip(summary, shown) if shown else ""
    wanted = missing(summary)
    share = min(max(plan.allowance - size(summary), plan.allowance // 2), plan.literal_tokens)

    def fitting(candidates: list[Literal], tokens: int, chosen: list[Literal]) -> list[Literal]:
        limit = min(plan.room, size(summary) + tokens)
        most = largest(len(candidates), lambda first: size(summary, render(chosen + candidates[:first])) <= limit)
        return chosen + candidates[:most]

    # Bare figures are many and seldom needed, so they take no room that would bring the next boundary nearer.
    spare = min(share // 2, plan.budget // 3 - plan.view.tokens - size(summary))
    chosen = fitting([x for x in wanted if not is_bare_figure(x)], share, [])
    chosen = fitting([x for x in wanted if is_bare_figure(x)], spare, chosen)
    return frame_block("\n\n".join(filter(None, [note, summary, render(chosen)])))
