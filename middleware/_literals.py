"""Find the exact values in messages, whether they hold JSON, prose, code or logs."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from ._content import calls_of, full_text, text_of
from ._entries import Entry, answers_of

USER_MESSAGES = "user_messages"
"""The field that stands for all that the user says."""

_LONGEST = 1_000
_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]{0,6}\.?"
_STREET = r"Street|St|Avenue|Ave|Road|Rd|Drive|Dr|Lane|Ln|Boulevard|Blvd|Way|Court|Place|Square"
_CLOCK = r"\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?:Z|[+-]\d\d:?\d\d)?"
_WHOLE = r"(?![A-Za-z0-9_]|[-./:@][A-Za-z0-9])"
_CANDIDATE = re.compile(
    rf"""(?P<url>[a-z][a-z0-9+.-]{{1,15}}://[^\s<>"'`\\\u3000-\u303f\uff00-\uffef]+)
    |(?P<time>(?:\d{{4}}-\d\d-\d\d[T ])?{_CLOCK}){_WHOLE}
    |(?P<date>\d{{4}}-\d\d-\d\d|\d\d?[/.]\d\d?[/.]\d{{4}}
        |{_MONTH}\ \d\d?(?:st|nd|rd|th)?(?:,?\ \d{{4}})?|\d\d?\ {_MONTH}\ \d{{4}}){_WHOLE}
    |(?P<amount>-?[$€£¥₹]\ ?\d+(?:[.,]\d+)*|\d+(?:[.,]\d+){{0,5}}\ ?(?:%|€|USD|EUR|GBP|JPY|CNY|CHF))
    |(?P<address>\d{{1,6}}\ (?:[A-Z][a-z]+\ ){{1,3}}(?:{_STREET})\b|(?:\+\d{{1,3}}|\(\d{{3}}\))[\d ()-]{{6,16}}\d)
    |(?P<number>\d{{1,3}}(?:,\d{{3}})+(?:\.\d+)?)(?!,?\d)
    |(?P<name>(?<=`)[^\s`\d]{{2,80}}(?=`))
    |(?P<path>(?<![\w./@:-])[\w.-]{{1,80}}+(?:/[\w.-]{{1,80}})+\.[a-z]{{1,4}}\b(?::\d+)?
        |[A-Z]:(?:\\+[\w.@+()-]{{1,80}}+(?:\ [\w.@+()-]{{1,80}}+){{0,3}}(?=\\)){{1,30}}\\+[\w.@+-]+(?::\d+)?(?![\w/\\])
        |(?:[A-Z]:\\|~/|\.{{0,2}}/)[\w.@+-]+(?:[/\\]+[\w.@+-]+)+(?::\d+)?)
    |(?P<word>[A-Za-z0-9_\#~/][A-Za-z0-9_@\#~./:+%-]*(?:==?(?![^\s"',;)]))?)""",
    re.VERBOSE,
)
_WORD_KINDS = [
    (kind, re.compile(pattern))
    for kind, pattern in [
        ("address", r"[^@]+@[^@.]+\..+"),
        ("number", r"\d{3,4}|\d+\.\d+|\d+(?:\.\d+)?(?:ms|[smhd]|[kKMGT]i?B|px)"),
        ("", r"\d+(?:st|nd|rd|th|-[a-z]+)"),
        ("path", r"[\w./@-]*\w\.[a-z]{2,4}(?::\d+)?|[~./].*\w.*"),
        ("id", r"(?=.*\d).{4,}|[A-Z#]+-?\d+"),
        ("name", r"[A-Z]{5,}|.*\w_\w.*|[A-Za-z][a-z]+(?:[A-Z][a-z]+)+|\w+(?:-\w+){2,}"),
    ]
]
_ID_FIELD = re.compile(r"(?:^|[_\W])(?i:id|uuid|code|token|key|ref|reference|number|sku|slug|cursor)s?$|[a-z]I[dD]s?$")
_SENTENCE_END = re.compile(r"[.!?](?:\s+|$)|[\n\u3002]")
_LABEL = re.compile(r"(?:[^\W\d][\w-]*\ ){0,2}[^\W\d][\w-]*(?=[\s\"'`*:=(\[\uff1a]{0,6}$)")


@dataclass(frozen=True)
class Literal:
    value: str
    kind: str
    label: str = ""
    owner: str = ""
    """The record that the value belongs to, such as "order_id A-17"."""
    source: str = "tool"
    """The most telling place it was seen: "user", "call", "assistant" or "tool"."""
    structured: bool = False
    """Whether the label is a field's name, not just the words before the value."""
    mentions: int = 1
    crowd: int = 1
    """How many values of its kind and label came with it."""
    step: int = 0


@dataclass(frozen=True)
class Finder:
    keep: Sequence[re.Pattern[str]] = ()
    never: Sequence[re.Pattern[str]] = ()
    fields: Sequence[str] = ()
    """Named by the prompt's guidance. Any value under one counts, plain words too."""

    def redact(self, text: str) -> str:
        for pattern in self.never:
            text = pattern.sub("[withheld]", text)
        return text

    def find(self, entries: Sequence[Entry], step: int) -> list[Literal]:
        """The literals of the entries, in order. `step` is the step that the first of them follows."""
        found: list[Literal] = []
        owners: dict[str, str] = {}
        tools: dict[str, str] = {}
        for entry in entries:
            step += entry.role == "assistant"
            owner = next((owners.get(call_id, "") for call_id in answers_of(entry.message)), "")
            tool = next((tools.get(call_id, "") for call_id in answers_of(entry.message)), "")
            named = (USER_MESSAGES if entry.role == "user" else tool).lower() in self._names
            own = list(self._in_text(text_of(entry.message.content), tool, owner, named))
            crowds = Counter((literal.kind, literal.label) for literal in own)
            found += (replace(x, source=entry.role, step=step, crowd=crowds[x.kind, x.label]) for x in own)
            for call in calls_of(entry.message):
                owners[call["id"]], tools[call["id"]] = _owner_of(call["args"]), call["name"] or ""
                found += (replace(x, source="call", step=step) for x in self._in_data(call["args"], "", ""))
        return self.without_secrets(found, entries)

    def without_secrets(self, literals: Sequence[Literal], entries: Sequence[Entry]) -> list[Literal]:
        """Drop what a never-keep pattern matches, wherever else the same value turns up."""
        if not self.never:
            return list(literals)
        texts = [full_text(entry.message) for entry in entries] + [f"{x.label}: {x.value}" for x in literals]
        secrets = "\n".join({match[0] for text in texts for never in self.never for match in never.finditer(text)})

        def is_secret(text: str) -> bool:
            return mentions(secrets, text) or self.redact(text) != text

        def holds_secret(context: str) -> bool:
            """A field's name may be part of a match, as in "password: x", without being the secret."""
            return self.redact(context) != context or any(_is_id(word) and is_secret(word) for word in context.split())

        return [
            replace(
                x, label=x.kind if holds_secret(x.label) else x.label, owner="" if holds_secret(x.owner) else x.owner
            )
            for x in literals
            if not is_secret(x.value)
        ]

    def _in_text(self, text: str, label: str, owner: str, named: bool = False) -> Iterator[Literal]:
        if text.lstrip()[:1] in ("{", "["):
            try:
                data = json.loads(text, parse_float=str)  # 12.50 must stay 12.50
                yield from list(self._in_data(data, "" if isinstance(data, dict) else label, owner, named))
                yield from (x for x in self._kept(text, label, owner) if x.label != label)
                return
            except (ValueError, RecursionError):
                pass
        text = self.redact(text)
        yield from self._kept(text, label, owner)
        if named and 0 < len(text) <= _LONGEST:
            yield Literal(text, "field", label or "the user said", owner, structured=True)
        for match in self._named.finditer(text) if self.fields else ():
            if value := match[2] or match[3] or match[4]:
                yield Literal(value.strip(), "field", match[1], owner, structured=True)
            else:  # prose names the field but does not set its value apart
                yield Literal(sentence_at(text, match.start()), "kept", "said", owner)
        for match in _CANDIDATE.finditer(text):
            kind, value = _classify(match)
            if kind and len(value) <= _LONGEST:
                yield Literal(value, kind, label_before(text, match.start()) or label or kind, owner)

    def _kept(self, text: str, label: str, owner: str) -> Iterator[Literal]:
        for pattern in self.keep:
            for match in filter(lambda match: match[0], pattern.finditer(text)):
                yield Literal(match[0], "kept", label_before(text, match.start()) or label or "value", owner)

    def _in_data(self, data: Any, label: str, owner: str, named: bool = False) -> Iterator[Literal]:
        if isinstance(data, dict):
            yield from self._in_record({str(key): item for key, item in data.items()}, label, owner, named)
        elif isinstance(data, list | tuple):
            for item in data:
                yield from self._in_data(item, label, owner, named)
        elif data is not None:
            value = data if isinstance(data, str) else json.dumps(data, default=str)
            yield from self._in_scalar(value, label, owner, named)

    def _in_record(self, record: dict[str, Any], label: str, owner: str, named: bool) -> Iterator[Literal]:
        own = _owner_of(record, by_name_only=bool(owner))
        # "prices.large" and "stock.large" differ only in their parent.
        parent = f"{label.rpartition('.')[2]}." if owner and label and not own else ""
        for key, item in record.items():
            if _is_id(key) and (isinstance(item, dict) or not key.islower() or sum(map(str.isdigit, key)) > 2):
                yield Literal(key, "id", label or "key", owner, structured=True)
                yield from self._in_data(item, label, f"{label} {key}".strip(), named)
            else:
                is_own = isinstance(item, str | int) and own == f"{key} {item}"
                wanted = key.lower() in self._names or f"{label}.{key}".lower() in self._names
                yield from self._in_data(item, parent + key, owner if is_own else own or owner, named or wanted)

    def _in_scalar(self, value: str, label: str, owner: str, named: bool) -> Iterator[Literal]:
        kind = "field" if named and value else kind_of_field(label, value)
        if kind and len(value) <= _LONGEST:
            yield Literal(value, kind, label or kind, owner, structured=True)
            yield from self._kept(value, label, owner)
        else:
            yield from self._in_text(value, label, owner)

    @cached_property
    def _names(self) -> frozenset[str]:
        return frozenset(field.lower() for field in self.fields)

    @cached_property
    def _named(self) -> re.Pattern[str]:
        names = "|".join(re.escape(field).replace("_", "[_ ]") for field in self.fields)
        value = r"""(?:"([^"\n]{1,200})"|'([^'\n]{1,200})'|([^\s,;}](?:(?![.!?](?:\s|$)|\s\w+=)[^\n,;}]){0,200}))"""
        return re.compile(
            rf"""(?<![A-Za-z0-9_])({names})(?![A-Za-z0-9_])(?:["'`*]*(?:\ ?[:=]|\ is\b)[ *]*{value})?""", re.IGNORECASE
        )


def mentions(text: str, value: str) -> bool:
    """Whether the value stands in the text by itself, not as part of a longer one."""
    alone = rf"(?<![A-Za-z0-9_]){re.escape(value)}(?![A-Za-z0-9_]|[-./][A-Za-z0-9])"
    return value in text and re.search(alone, text) is not None


def sentence_at(text: str, at: int) -> str:
    start = max(0, at - 150)
    before, after = _SENTENCE_END.split(text[start:at])[-1], _SENTENCE_END.split(text[at : at + 150])[0]
    return (before + after).strip()


def _classify(match: re.Match[str]) -> tuple[str, str]:
    value = match[0].rstrip(".,:;!?-")
    if value.endswith((")", "]")) and not {"(", "["} & set(value):
        value = value.rstrip(")].,")
    if match.lastgroup != "word":
        return match.lastgroup or "", value
    if len(value) > _LONGEST or (value.isalpha() and value[1:].islower()):  # most words are plain
        return "", value
    kind = next((kind for kind, pattern in _WORD_KINDS if pattern.fullmatch(value)), "")
    is_key = kind == "name" and re.match(r"""["']?[:=]""", match.string[match.start() + len(value) : match.end() + 2])
    return "" if is_key else kind, value


def kind_of_field(label: str, value: str) -> str:
    """The kind of a field's whole value, or "" where it is only text to search."""
    match = _CANDIDATE.match(value)
    kind = _classify(match)[0] if match and match.end() == len(value) else ""
    if value.split() == [value] and value[0] not in "{[" and value not in ("true", "false"):
        if kind in ("", "name", "number") and _ID_FIELD.search(label):
            return "id"
        if re.fullmatch(r"-?\d+\.\d+|-?\d{1,4}", value):
            return "number"
    if not kind and len(value) <= 80 and re.search("address|street|phone|path|file", label, re.IGNORECASE):
        return "address" if value.strip() else ""
    return kind


def _is_id(value: str) -> bool:
    return kind_of_field("", value) == "id"


def _owner_of(record: Any, by_name_only: bool = False) -> str:
    """The field that says which record this is."""
    items = record.items() if isinstance(record, dict) else ()
    ids = [
        (not _ID_FIELD.search(str(key)), f"{key} {value}")
        for key, value in items
        if isinstance(value, str | int) and len(str(value)) <= 64
        if kind_of_field(str(key), str(value)) in ("id", "path") and not isinstance(value, bool)
    ]
    ids = [(unnamed, owner) for unnamed, owner in ids if not (unnamed and by_name_only)]
    return min(ids, key=lambda found: found[0])[1] if ids else ""


def label_before(text: str, start: int) -> str:
    match = _LABEL.search(text[max(0, start - 48) : start].rpartition("\n")[2])
    return match[0] if match else ""
