"""A candidate prompt is the starting one with rules added to its guidance, so its structure cannot change."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from pydantic import BaseModel

from pairctx.middleware import Prompt
from pairctx.middleware._entries import Entry
from pairctx.middleware._literals import Finder, kind_of_field, mentions

from .evidence import Evidence, Value

CANDIDATES = 5
MOST_WORDS = 400
_MOST_FIELDS = 30
_CITATION = re.compile(r"\bD\d+\b")


class Rule(BaseModel, frozen=True):
    section: str
    text: str
    evidence: tuple[str, ...]
    """The ids of the boundaries that it answers. They stay beside the prompt: in it, they would leak into summaries."""


@dataclass(frozen=True)
class Candidate:
    prompt: Prompt
    rules: tuple[Rule, ...] = ()

    @classmethod
    def of(cls, start: Prompt, rules: Iterable[Rule]) -> "Candidate":
        rules, sections = tuple(rules), list(start.sections)
        for at, section in enumerate(sections):
            if added := "\n".join(f"- {rule.text}" for rule in rules if rule.section == section.title):
                sections[at] = replace(section, guidance=f"{section.guidance}\n\n{added}".strip())
        return cls(replace(start, sections=tuple(sections)), rules)


def objection(rules: Sequence[Rule], start: Prompt, evidence: Sequence[Evidence], corpus: str) -> str | None:
    """Why these rules make no valid candidate. `corpus` is the text of the threads that the evidence comes from."""
    if not rules:
        return "there is no rule in the form asked for"
    if (
        sum(len(rule.text.split()) for rule in rules) > MOST_WORDS
        or sum(len(rule.text) for rule in rules) > 10 * MOST_WORDS
    ):
        return f"the rules are longer than {MOST_WORDS} words"
    titles = [section.title for section in start.sections]
    values = [value for item in evidence for value in (*item.lost, *item.refetched)]
    ordinary = " ".join([str(start), *(f"{value.field} {value.argument}" for value in values)]).lower()
    specific = {value.value for value in values if len(value.value) > 2 and not mentions(ordinary, value.value.lower())}
    for rule in rules:
        if rule.section not in titles:
            return f"{rule.section!r} is not one of the sections, which cannot be changed"
        if not rule.evidence:
            return "a rule names no diagnosis as its evidence"
        if _CITATION.search(rule.text) or any(boundary in rule.text for boundary in rule.evidence):
            return "a rule's text cites a diagnosis, which belongs in the last column only"
        held = [value for value in specific if mentions(rule.text, value)] + task_values(rule.text, corpus, ordinary)
        if held:
            return f"a rule holds {min(held)!r}, which is a value from one task"
    return None


def task_values(text: str, corpus: str, ordinary: str) -> list[str]:
    """The text's literals that come from the threads, and are not among the `ordinary` words."""
    literals = [x.value for x in Finder().find([Entry.read(text)], 0) if x.kind not in ("name", "number")]
    return [value for value in literals if mentions(corpus, value) and not mentions(ordinary, value.lower())]


def propose_by_rule(start: Prompt, evidence: Sequence[Evidence]) -> list[Candidate]:
    """With no model: name the fields in backticks. Each candidate casts another net, the narrowest first."""
    values = {value.value.lower() for item in evidence for value in (*item.lost, *item.refetched, *item.dropped)}

    def named(attribute: str, among: Callable[[Evidence], Iterable[Value]]) -> dict[str, tuple[str, ...]]:
        sightings = ((getattr(value, attribute), value, item) for item in evidence for value in among(item))
        # The words before a value may themselves be another value, from this task alone.
        return _fields(
            (name, item) for name, value, item in sightings if name == value.source or not _holds(name, values)
        )

    used = named("field", lambda item: item.lost)
    nets = [
        used,
        used | named("argument", lambda item: item.lost) | named("field", lambda item: item.refetched),
        named("source", lambda item: item.lost + item.refetched),
        used | named("field", lambda item: _cheap(item.dropped, "field")),
        used | named("source", lambda item: _cheap(item.dropped, "source")),
    ]
    candidates: dict[frozenset[str], Candidate] = {}
    for net in nets:
        fields = [field for field in net if field.lower() not in map(str.lower, start.fields)][:_MOST_FIELDS]
        text = "Keep every value of `{}` exactly, with what it belongs to."
        rules = [
            Rule(section=start.sections[-1].title, text=text.format(field), evidence=net[field]) for field in fields
        ]
        if not objection(rules, start, [], ""):
            candidates.setdefault(frozenset(fields), Candidate.of(start, rules))
    return list(candidates.values())


def _fields(sightings: Iterable[tuple[str, Evidence]]) -> dict[str, tuple[str, ...]]:
    """Each field with the boundaries that point to it, the best supported first. A key that is an id is no field."""
    boundaries: dict[str, dict[str, None]] = {}
    for field, item in sightings:
        if re.fullmatch(r"[^`\n]{1,64}", field) and not (kind_of_field("", field) and sum(map(str.isdigit, field)) > 2):
            boundaries.setdefault(field, {})[item.boundary] = None
    return {field: tuple(ids) for field, ids in sorted(boundaries.items(), key=lambda item: -len(item[1]))}


def _holds(field: str, values: set[str]) -> bool:
    words = field.lower().split()
    return len(words) > 1 and not values.isdisjoint(words)


def _cheap(values: Sequence[Value], by: str) -> list[Value]:
    """Those whose field or source would take little room to keep, the least first."""
    cost = Counter[str]()
    for value in values:
        cost[getattr(value, by)] += len(value.value)
    return sorted((v for v in values if cost[getattr(v, by)] <= 500), key=lambda v: cost[getattr(v, by)])
