"""Carry literals from boundary to boundary, ranked by how likely the agent is to need them."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Sequence
from dataclasses import replace
from math import log2

from ._literals import Literal, mentions

_KINDS = {
    **{"field": 200, "kept": 100},  # asked for by the prompt or the application
    **{"id": 5, "url": 4, "path": 4, "address": 3, "date": 3, "name": 2, "amount": 2, "time": 0, "number": 0},
}
# What the user said cannot be fetched again, and what was used once tends to be used again.
_SOURCES = {"user": 4, "call": 3, "assistant": 1, "tool": 0}
_SAYS_NOTHING_ALONE = ("field", "number", "amount", "time")
_HEADING = "Exact values from those turns:"


def rank(literals: Iterable[Literal], step: int, parameters: Collection[str]) -> list[Literal]:
    """Merge the sightings of each literal, given oldest first, and put the best first.

    `parameters` names the tools' arguments: a value under such a name is likely to be passed back.
    """
    merged: dict[Hashable, Literal] = {}
    for literal in literals:
        key = (literal.owner, literal.label, literal.value) if _needs_label(literal) else literal.value
        merged[key] = _merge(merged[key], literal) if key in merged else literal

    def score(x: Literal) -> float:
        name = x.label.rpartition(".")[2]
        passable = name in parameters or name.removesuffix("s") in parameters
        doubt = log2(x.crowd) + log2(1 + max(0, step - x.step))
        return _KINDS[x.kind] + _SOURCES[x.source] + passable + (log2(x.mentions) - doubt) / 2 - len(x.value) / 200

    return sorted(merged.values(), key=score, reverse=True)


def is_bare_figure(literal: Literal) -> bool:
    """A number or time of day that only a tool has mentioned, or the agent has repeated."""
    return not _KINDS[literal.kind] and literal.source in ("tool", "assistant")


def _needs_label(literal: Literal) -> bool:
    return literal.kind in _SAYS_NOTHING_ALONE and literal.structured


def _merge(old: Literal, new: Literal) -> Literal:
    return replace(
        new if new.structured and not old.structured else old,
        kind=max(old.kind, new.kind, key=_KINDS.__getitem__),
        source=max(old.source, new.source, key=_SOURCES.__getitem__),
        mentions=old.mentions + (new.step != old.step),
        crowd=min(old.crowd, new.crowd),
        step=max(old.step, new.step),
    )


def missing_from(text: str, literals: Iterable[Literal]) -> list[Literal]:
    """A bare "3" or "open" elsewhere in the text says nothing about this record, so those always count."""
    return [x for x in literals if _needs_label(x) or not mentions(text, x.value)]


def render(literals: Sequence[Literal]) -> str:
    """One line for each record, and one for each label that belongs to no record."""
    heads = {x.owner for x in literals}
    records: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for x in sorted(literals, key=lambda x: x.step):
        if x.owner or f"{x.label} {x.value}" not in heads:
            records[x.owner][x.label].append(" ".join(x.value.splitlines()))
    lines = [f"{label}: {', '.join(values)}" for label, values in records.pop("", {}).items()]
    for owner, fields in records.items():
        lines.append(f"[{owner}] " + "; ".join(f"{label}: {', '.join(values)}" for label, values in fields.items()))
    return "\n".join([_HEADING, *lines]) if lines else ""
