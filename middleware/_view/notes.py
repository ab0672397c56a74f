"""What code notes down of the folded turns, and carries from boundary to boundary: calls, the plan, and literals."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain

from .._literals import Finder, Hidden, LiteralValue, rank
from .._messages import Action, Entry, actions_in, calls_of, entries_of, full_text, leaves, outcome_of, to_json
from . import shares as fixed
from .call_lines import CallLine, best_of, grouped, line_for
from .frame import Frame
from .plan import Plan, literal_tokens
from .shares import part
from .view import View, count_steps

_LEAST_TOKENS_PER_LITERAL = 2
_LEAST_LITERALS = 500
_LEAST_TOKENS_PER_CALL = 8
_LEAST_CALLS = 40


@dataclass(frozen=True)
class Notes:
    calls: tuple[CallLine, ...]
    todo_list: str
    literals: tuple[LiteralValue, ...]


def take_notes(plan: Plan, finder: Finder, frame: Frame, tool_kinds: Mapping[str, str]) -> Notes:
    """The thread's notes, with what this boundary folds added to them."""
    state = plan.view.state
    # A thread that was last folded with no lines for its calls gets them from its start.
    with_calls = plan.folded if state.calls else plan.messages_from(0)
    texts = chain(
        (full_text(entry.message) for entry in with_calls),
        (f"{literal.label}: {literal.value}" for literal in state.literals if finder.privacy.never),
        ["\n".join(literal.value for literal in state.literals)],
    )
    hidden = finder.privacy.hidden_in(texts)
    actions = actions_in(entry.message for entry in with_calls)
    return Notes(
        calls=_calls(plan, actions, tool_kinds, hidden),
        todo_list=hidden.concealed(latest_todo_list(plan.view, actions) or state.todo_list),
        literals=_literals(plan, finder, frame, hidden),
    )


def latest_todo_list(view: View, actions: Sequence[Action]) -> str:
    for action in reversed(actions):
        if action.name in view.layout.plan_tools and outcome_of(action) == "returned":
            return f"{action.name}({to_json(action.args)})"
    return ""


def _calls(
    plan: Plan, actions: Sequence[Action], tool_kinds: Mapping[str, str], hidden: Hidden
) -> tuple[CallLine, ...]:
    lines = list(plan.view.state.calls)
    for action in actions:
        is_in_todo_list = action.name in plan.view.layout.plan_tools and outcome_of(action) == "returned"
        if not is_in_todo_list:
            lines.append(line_for(action, tool_kinds, hidden.concealed))
    most = max(part(plan.budget, plan.shares.calls) // _LEAST_TOKENS_PER_CALL, _LEAST_CALLS)
    return tuple(best_of(grouped(lines), most))


def _literals(plan: Plan, finder: Finder, frame: Frame, hidden: Hidden) -> tuple[LiteralValue, ...]:
    view = plan.view
    folded = [entry for entry in plan.folded if not _is_always_in_view(entry, view)]
    steps_since = count_steps([*folded, *entries_of(view.turns[view.cut :])])
    found = finder.find(folded, step=view.steps - steps_since)
    ranked = rank(view.state.literals, found, view.steps, _parameters(view, frame))
    tokens = max(literal_tokens(plan.budget, plan.shares), part(plan.budget, fixed.ASKED_FOR_LITERALS))
    best = ranked[: max(tokens // _LEAST_TOKENS_PER_LITERAL, _LEAST_LITERALS)]
    return tuple(hidden.removed_from(best))


def _is_always_in_view(entry: Entry, view: View) -> bool:
    if view.first_request is None:
        return False
    first = view.turns[view.first_request]
    return entry.position == first.entries[0].position and first.anchor not in view.state.shortened


def _parameters(view: View, frame: Frame) -> set[str]:
    """The names of the tools' arguments, from their schemas and from the calls so far."""
    names = {str(name) for key, name in leaves(frame.tools) if key == "required"}
    for entry in entries_of(view.turns):
        for call in calls_of(entry.message):
            names.update(name for name, _ in leaves(call["args"]))
    return names
