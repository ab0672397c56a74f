"""What the agent has been doing, for a trigger's features."""

from collections import Counter
from collections.abc import Mapping

from pairctx.triggers._features import RECENT, kind_of_tool
from pairctx.triggers._signals import Activity, Call

from ._actions import actions_in, is_error
from ._content import full_text, leaves
from ._literals import kind_of_field, mentions
from ._turns import entries_of
from ._view import View


def activity_in(view: View, kinds: Mapping[str, str]) -> Activity:
    entries = entries_of(view.turns)
    actions, seen, calls = actions_in(entry.message for entry in entries), set(), []
    for action in actions:
        failed = bool(action.result and is_error(action.result))
        calls.append(Call(action.name, kind_of_tool(action.name, kinds), failed, repeated=action.key in seen))
        seen.add(action.key)
    removed = Counter[str]()
    for name, count in view.state.removed_calls.items():
        removed[kind_of_tool(name, kinds)] += count

    standing = set(view.standing(view.newest))
    staying = [t for at, t in enumerate(view.turns) if at >= view.newest or t.role == "system" or t.anchor in standing]
    verbatim = "\n".join(full_text(entry.message) for entry in entries_of(staying))
    arguments = ((field, str(value)) for action in actions[-RECENT:] for field, value in leaves(action.args))
    used = {value for field, value in arguments if kind_of_field(field, value)}
    newest = entries_of(view.turns[view.newest : view.newest + 1])
    return Activity(
        calls=tuple(calls),
        removed=removed,
        last_observation_tokens=view.layout.counter.entries(entry for entry in newest if entry.role != "assistant"),
        user_spoke_last=bool(newest) and newest[0].role == "user",
        literals_leaving=sum(mentions(view.text, value) and not mentions(verbatim, value) for value in used),
    )
