"""Carry literals from boundary to boundary, ranked by how likely the agent is to need them."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Sequence
from dataclasses import replace
from math import log2

from .value import LiteralValue, mentions

_KIND_WEIGHTS = {
    "field": 200,  # the prompt asks for it
    "kept": 100,  # the application asks for it
    "id": 5,
    "url": 4,
    "path": 4,
    "address": 3,
    "date": 3,
    "name": 2,
    "amount": 2,
    "time": 0,
    "number": 0,
}
# What the user said cannot be fetched again, and what was used once tends to be used again.
_SOURCE_WEIGHTS = {"user": 4, "call": 3, "assistant": 1, "tool": 0}
_CHARACTERS_PER_POINT = 200
_SAYS_NOTHING_ALONE = ("field", "number", "amount", "time")
_HEADING = "Exact values from those turns:"


def rank(literals: Iterable[LiteralValue], step: int, parameters: Collection[str]) -> list[LiteralValue]:
    """Merge the sightings of each literal, given oldest first, and put the best first.

    `parameters` names the tools' arguments: a value under such a name is likely to be passed back.
    """
    merged: dict[Hashable, LiteralValue] = {}
    for literal in literals:
        key = _identity(literal)
        merged[key] = _merge(merged[key], literal) if key in merged else literal
    return sorted(merged.values(), key=lambda literal: _score(literal, step, parameters), reverse=True)


def is_bare_figure(literal: LiteralValue) -> bool:
    """Whether it is a number or time of day that only a tool has mentioned, or the agent has repeated."""
    return literal.kind in ("number", "time") and literal.source in ("tool", "assistant")


def missing_from(text: str, literals: Iterable[LiteralValue]) -> list[LiteralValue]:
    """A bare "3" or "open" elsewhere in the text says nothing about this record, so those always count."""
    return [literal for literal in literals if _needs_label(literal) or not mentions(text, literal.value)]


def render(literals: Sequence[LiteralValue]) -> str:
    """Write a line for each record, and one for each label that belongs to no record."""
    owners = {literal.owner for literal in literals}
    records: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for literal in sorted(literals, key=lambda literal: literal.step):
        heads_a_record = not literal.owner and f"{literal.label} {literal.value}" in owners
        if not heads_a_record:
            records[literal.owner][literal.label].append(" ".join(literal.value.splitlines()))

    lines = _labelled(records.pop("", {}))
    for owner, fields in records.items():
        lines.append(f"[{owner}] " + "; ".join(_labelled(fields)))
    return "\n".join([_HEADING, *lines]) if lines else ""


def _labelled(fields: dict[str, list[str]]) -> list[str]:
    return [f"{label}: {', '.join(values)}" for label, values in fields.items()]


def _score(literal: LiteralValue, step: int, parameters: Collection[str]) -> float:
    score: float = _KIND_WEIGHTS[literal.kind] + _SOURCE_WEIGHTS[literal.source]
    field = literal.label.rpartition(".")[2]
    if field in parameters or field.removesuffix("s") in parameters:
        score += 1
    age = max(0, step - literal.step)
    doubt = log2(literal.crowd) + log2(1 + age)
    score += (log2(literal.mentions) - doubt) / 2
    return score - len(literal.value) / _CHARACTERS_PER_POINT


def _needs_label(literal: LiteralValue) -> bool:
    return literal.kind in _SAYS_NOTHING_ALONE and literal.structured


def _identity(literal: LiteralValue) -> Hashable:
    if _needs_label(literal):
        return literal.owner, literal.label, literal.value
    return literal.value


def _merge(old: LiteralValue, new: LiteralValue) -> LiteralValue:
    better_labelled = new if new.structured and not old.structured else old
    return replace(
        better_labelled,
        kind=max(old.kind, new.kind, key=_KIND_WEIGHTS.__getitem__),
        source=max(old.source, new.source, key=_SOURCE_WEIGHTS.__getitem__),
        mentions=old.mentions if new.step == old.step else old.mentions + 1,
        crowd=min(old.crowd, new.crowd),
        step=max(old.step, new.step),
    )
