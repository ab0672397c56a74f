"""Find the exact values in messages, whether they hold JSON, prose, code or logs."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

from .._messages import Entry, answers_of, calls_of, full_text, text_of
from .shapes import LONGEST_VALUE, is_id, kind_of_field, label_before, owner_of, sentence_at, shapes_in
from .value import LiteralValue, mentions

USER_MESSAGES = "user_messages"
"""The field that stands for all that the user says."""


class _Place(NamedTuple):
    """Where in a message's data something stands."""

    label: str = ""
    owner: str = ""
    is_wanted: bool = False
    """Whether it is under a field that the prompt names."""


@dataclass(frozen=True)
class Finder:
    keep: Sequence[re.Pattern[str]] = ()
    never: Sequence[re.Pattern[str]] = ()
    fields: Sequence[str] = ()
    """The prompt's guidance names these. Any value under one counts, plain words too."""

    def redact(self, text: str) -> str:
        for pattern in self.never:
            text = pattern.sub("[withheld]", text)
        return text

    def find(self, entries: Sequence[Entry], step: int) -> list[LiteralValue]:
        """The literals of the entries, in order. `step` is the step that the first of them follows."""
        found: list[LiteralValue] = []
        places_of_results: dict[str, _Place] = {}
        for entry in entries:
            if entry.role == "assistant":
                step += 1
            found += self._in_content(entry, places_of_results, step)
            for call in calls_of(entry.message):
                places_of_results[call["id"]] = _Place(call["name"] or "", owner_of(call["args"]))
                for literal in self._in_data(call["args"], _Place()):
                    found.append(replace(literal, source="call", step=step))
        return self.without_secrets(found, entries)

    def without_secrets(self, literals: Sequence[LiteralValue], entries: Sequence[Entry]) -> list[LiteralValue]:
        """Drop what a never-keep pattern matches, wherever else the same value turns up."""
        if not self.never:
            return list(literals)
        texts = [full_text(entry.message) for entry in entries]
        texts += [f"{literal.label}: {literal.value}" for literal in literals]
        secrets = self._secrets_in(texts)

        def is_secret(text: str) -> bool:
            return mentions(secrets, text) or self.redact(text) != text

        def holds_secret(context: str) -> bool:
            """A field's name may be part of a match, as in "password: x", without being the secret."""
            return self.redact(context) != context or any(is_id(word) and is_secret(word) for word in context.split())

        safe = []
        for literal in literals:
            if is_secret(literal.value):
                continue
            label = literal.kind if holds_secret(literal.label) else literal.label
            owner = "" if holds_secret(literal.owner) else literal.owner
            safe.append(replace(literal, label=label, owner=owner))
        return safe

    def _secrets_in(self, texts: Sequence[str]) -> str:
        secrets: set[str] = set()
        for text in texts:
            for pattern in self.never:
                secrets.update(match[0] for match in pattern.finditer(text))
        return "\n".join(secrets)

    def _in_content(self, entry: Entry, places_of_results: dict[str, _Place], step: int) -> Iterator[LiteralValue]:
        place = _Place()
        if answered := answers_of(entry.message):
            place = places_of_results.get(answered[0], place)
        field = USER_MESSAGES if entry.role == "user" else place.label
        place = place._replace(is_wanted=self._wants(field))

        literals = list(self._in_text(text_of(entry.message.content), place))
        crowds = Counter((literal.kind, literal.label) for literal in literals)
        for literal in literals:
            yield replace(literal, source=entry.role, step=step, crowd=crowds[literal.kind, literal.label])

    def _in_text(self, text: str, place: _Place) -> Iterator[LiteralValue]:
        if text.lstrip().startswith(("{", "[")):
            try:
                return iter(self._in_json(text, place))
            except (ValueError, RecursionError):
                pass
        return self._in_prose(self.redact(text), place)

    def _in_json(self, text: str, place: _Place) -> list[LiteralValue]:
        data = json.loads(text, parse_float=str)  # 12.50 must stay 12.50
        inside = place._replace(label="") if isinstance(data, dict) else place
        literals = list(self._in_data(data, inside))
        literals += [literal for literal in self._kept(text, place) if literal.label != place.label]
        return literals

    def _in_prose(self, text: str, place: _Place) -> Iterator[LiteralValue]:
        yield from self._kept(text, place)
        if place.is_wanted and 0 < len(text) <= LONGEST_VALUE:
            yield LiteralValue(text, "field", place.label or "the user said", place.owner, structured=True)
        if self.fields:
            yield from self._wanted_in_prose(text, place)
        for shape in shapes_in(text):
            label = label_before(text, shape.start) or place.label or shape.kind
            yield LiteralValue(shape.value, shape.kind, label, place.owner)

    def _wanted_in_prose(self, text: str, place: _Place) -> Iterator[LiteralValue]:
        for match in self._wanted_field.finditer(text):
            value = match["double"] or match["single"] or match["bare"]
            if value:
                yield LiteralValue(value.strip(), "field", match["field"], place.owner, structured=True)
            else:  # the prose names the field but does not set its value apart
                yield LiteralValue(sentence_at(text, match.start()), "kept", "said", place.owner)

    def _kept(self, text: str, place: _Place) -> Iterator[LiteralValue]:
        for pattern in self.keep:
            for match in pattern.finditer(text):
                if match[0]:
                    label = label_before(text, match.start()) or place.label or "value"
                    yield LiteralValue(match[0], "kept", label, place.owner)

    def _in_data(self, data: Any, place: _Place) -> Iterator[LiteralValue]:
        if isinstance(data, dict):
            yield from self._in_record({str(key): item for key, item in data.items()}, place)
        elif isinstance(data, list | tuple):
            for item in data:
                yield from self._in_data(item, place)
        elif isinstance(data, str):
            yield from self._in_scalar(data, place)
        elif data is not None:
            yield from self._in_scalar(json.dumps(data, default=str), place)

    def _in_record(self, record: dict[str, Any], place: _Place) -> Iterator[LiteralValue]:
        identity = owner_of(record, by_name_only=bool(place.owner))
        parent = ""
        if place.owner and place.label and not identity:
            # "prices.large" and "stock.large" differ only in their parent.
            parent = f"{place.label.rpartition('.')[2]}."

        for key, item in record.items():
            if _is_id_as_key(key, item):
                yield LiteralValue(key, "id", place.label or "key", place.owner, structured=True)
                yield from self._in_data(item, place._replace(owner=f"{place.label} {key}".strip()))
                continue
            is_identity = isinstance(item, str | int) and identity == f"{key} {item}"
            owner = identity if identity and not is_identity else place.owner
            is_wanted = place.is_wanted or self._wants(key) or self._wants(f"{place.label}.{key}")
            yield from self._in_data(item, _Place(parent + key, owner, is_wanted))

    def _in_scalar(self, value: str, place: _Place) -> Iterator[LiteralValue]:
        kind = "field" if place.is_wanted and value else kind_of_field(place.label, value)
        if kind and len(value) <= LONGEST_VALUE:
            yield LiteralValue(value, kind, place.label or kind, place.owner, structured=True)
            yield from self._kept(value, place)
        else:
            yield from self._in_text(value, place._replace(is_wanted=False))

    def _wants(self, field: str) -> bool:
        return field.lower() in self._lowered_fields

    @cached_property
    def _lowered_fields(self) -> frozenset[str]:
        return frozenset(field.lower() for field in self.fields)

    @cached_property
    def _wanted_field(self) -> re.Pattern[str]:
        """It matches a wanted field's name in prose, with its value if one follows."""
        names = "|".join(re.escape(field).replace("_", "[_ ]") for field in self.fields)
        field = rf"(?<![A-Za-z0-9_])(?P<field>{names})(?![A-Za-z0-9_])"
        separator = r"""["'`*]*(?:\ ?[:=]|\ is\b)[ *]*"""
        quoted = r""""(?P<double>[^"\n]{1,200})"|'(?P<single>[^'\n]{1,200})'"""
        bare = r"(?P<bare>[^\s,;}](?:(?![.!?](?:\s|$)|\s\w+=)[^\n,;}]){0,200})"
        return re.compile(rf"{field}(?:{separator}(?:{quoted}|{bare}))?", re.IGNORECASE)


def _is_id_as_key(key: str, item: Any) -> bool:
    """Whether the key names a record, as "A-17" does, and not a field, as "address1" does."""
    if not is_id(key):
        return False
    digits = sum(map(str.isdigit, key))
    return isinstance(item, dict) or not key.islower() or digits > 2
