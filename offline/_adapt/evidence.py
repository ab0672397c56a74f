"""What a harmful boundary lost, worked out by code from its views and continuations."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from langchain_core.messages import BaseMessage
from pydantic import BaseModel

from pairctx.middleware._actions import actions_in
from pairctx.middleware._content import calls_of, full_text, leaves, text_of, to_json
from pairctx.middleware._entries import as_message
from pairctx.middleware._literals import USER_MESSAGES, label_before, mentions, sentence_at

from .._jobs import Work
from .._replay import Effect

_LABELLED = re.compile(r"""([^\W\d][\w-]*(?: [^\W\d][\w-]*){0,2})["']? ?[:=] *["']?((?:(?!\s\w+=)[^\n,;"'}])+)""")
_LONGEST = 1_000

Sourced = Sequence[tuple[BaseMessage, str]]


class Value(BaseModel, frozen=True):
    field: str
    """What it stood under where the agent first saw it: a key, a label, or the tool that gave it."""
    value: str
    source: str
    """The tool whose result held it, or "user_messages"; empty for the agent's own words."""
    argument: str = ""
    """The argument that PRE passed it as, if it did."""


class Evidence(BaseModel):
    boundary: str
    task: str
    lost: list[Value]
    """Values that PRE continuations used and POST's view lacked."""
    repeated: list[str]
    """Calls that POST made again, and PRE did not."""
    refetched: list[Value]
    """What those calls had returned that POST's view lacked."""
    dropped: list[Value]
    """Every other labelled value that left the view. An agent can rely on one without repeating it."""
    diagnosis: str = ""


def gather(effect: Effect) -> Evidence:
    case = effect.case
    pre, post = ("\n".join(full_text(m) for m in case.view(arm) if m.type != "system") for arm in ("pre", "post"))
    results = {id(action.result): action for action in actions_in(case.history)}
    sourced = [
        (message, results[id(message)].name if id(message) in results else USER_MESSAGES * (message.type == "human"))
        for message in case.history
        if message.type != "system"
    ]
    known = [
        (value, results[id(message)].key if id(message) in results else None)
        for message, source in sourced
        for value in _values_in(message, source)
        if _shows(pre, value.value)
    ]
    dropped = list(dict.fromkeys(value for value, _ in known if not _shows_labelled(post, value)))
    used = (value for work, _ in effect.pairs for value in _used(work, dropped, sourced, pre, post))
    lost = list(dict.fromkeys(used))
    repeated = Counter[str]()
    for before, after in effect.pairs:
        repeated += _repeats(after) - _repeats(before)
    refetched = dict.fromkeys(value for value, call in known if call in repeated and value in dropped)
    needed = {(value.field, value.value) for value in lost}
    return Evidence(
        boundary=case.boundary.id,
        task=case.task,
        lost=lost,
        repeated=[f"{name}({to_json(args)})" for name, args in map(json.loads, repeated)],
        refetched=list(refetched)[:40],
        dropped=[value for value in dropped if (value.field, value.value) not in needed][:200],
    )


def _used(work: Work, dropped: Sequence[Value], history: Sourced, pre: str, post: str) -> Iterator[Value]:
    """The values from before the boundary that the continuation wrote, before it could have fetched them again."""
    fetched = ""
    for message in map(as_message, work.messages):
        if message.type != "ai":
            fetched += f"\n{full_text(message)}"
            continue
        arguments = [(name, _as_text(value)) for call in calls_of(message) for name, value in leaves(call["args"])]
        for argument, text in [*arguments, ("", text_of(message.content))]:
            # Inside a longer text, a word of a letter or two is there by chance.
            found = [v for v in dropped if v.value == text or (len(v.value) > 2 and mentions(text, v.value))]
            if not found and argument and 0 < len(text) <= _LONGEST and mentions(pre, text) and not _shows(post, text):
                found = _in_prose(text, argument, history)
            yield from (v.model_copy(update={"argument": argument}) for v in found if not mentions(fetched, v.value))


def _in_prose(value: str, argument: str, history: Sourced) -> list[Value]:
    """With no field of its own, a value is known by the argument's name or the words before it."""
    for message, source in history:
        if mentions(text := text_of(message.content), value):
            at = text.index(value)
            named = mentions(sentence_at(text, at).lower(), argument.replace("_", " ").lower())
            return [Value(field=argument if named else label_before(text, at) or argument, value=value, source=source)]
    return []


def _values_in(message: BaseMessage, source: str) -> Iterator[Value]:
    data = text = text_of(message.content).strip()
    with suppress(ValueError, RecursionError):
        data = json.loads(text, parse_float=str)
    pairs = [pair for call in calls_of(message) for pair in leaves(call["args"])] + list(leaves(data, source))
    for field, whole in ((field, _as_text(value)) for field, value in pairs):
        labelled = [(match[1], match[2].partition(". ")[0].rstrip(". ")) for match in _LABELLED.finditer(whole)]
        for name, value in [(field, whole), *labelled * (" " in whole or "=" in whole)]:
            if name and 0 < len(value) <= _LONGEST:
                yield Value(field=name, value=value, source=source)


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else to_json(value)


def _shows(view: str, value: str) -> bool:
    return mentions(view, value) or mentions(view, to_json(value)[1:-1]) or mentions(view, json.dumps(value)[1:-1])


def _shows_labelled(view: str, value: Value) -> bool:
    """A word or a small number somewhere in the view is not this value, unless its field is there too."""
    distinctive = len(value.value) > 30 or (len(value.value) > 4 and any(map(str.isdigit, value.value)))
    return _shows(view, value.value) and (
        distinctive or value.field.replace("_", " ").lower() in view.replace("_", " ").lower()
    )


def _repeats(work: Work) -> Counter[str]:
    actions = actions_in(map(as_message, work.messages))
    return Counter(
        action.key for action, mark in zip(actions, work.row.result["actions"], strict=False) if mark["refetched"]
    )
