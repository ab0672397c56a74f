"""Read the rules in an optimiser's reply, which may be JSON, columns, a table or a list, among other words."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from pairctx.middleware import Prompt

from .rules import Rule

_THINKING = re.compile(r"^.*</think(?:ing)?>", re.DOTALL | re.IGNORECASE)
_LABEL = re.compile(r"\bD\d+\b", re.IGNORECASE)
_LIST_MARK = re.compile(r"^\s*(?:[-*+\u2022>]|\d+[.)])\s+")
_EMPHASIS = re.compile(r"\*\*|^__|__$")
_COLUMN_GAP = re.compile(r"(?<!\\)\|")
_TITLE_GAP = re.compile(r":|\s[-\u2013\u2014]\s")
_PATH_GAP = re.compile(r"[>/\u2192]|#+")
_CITATIONS = re.compile(
    r"[\s(\[|*_\u2013\u2014-]*(?:(?:evidence|diagnos[ei]s|labels?|answers|addresses)\W{0,4})?"
    r"\bD\d+(?:(?:\W{1,4}|,? and )D\d+)*[\s)\]*_.]*$",
    re.IGNORECASE,
)
_NAMED_PARTS = re.compile(
    r"\bsection: *(.+?)[\s|,;*-]+rule: *(.+?)[\s|-]+(?:evidence|diagnos[ei]s|labels?): *(.+)", re.IGNORECASE
)
_LEAST_COLUMNS = 3


class _Written(NamedTuple):
    """A rule as the model wrote it."""

    title: str
    text: str
    citations: str


def schema_for(start: Prompt) -> dict[str, Any]:
    """Return the JSON schema of a reply, for a model that has structured output."""
    columns = {
        "section": {"type": "string", "enum": [section.title for section in start.sections]},
        "rule": {"type": "string"},
        "diagnoses": {"type": "array", "items": {"type": "string"}},
    }
    rules = {"type": "array", "items": _object_of(columns)}
    return {"title": "Rules", "description": "The rules to add to the prompt.", **_object_of({"rules": rules})}


def read_rules(answer: str, start: Prompt, boundaries: Mapping[str, str]) -> list[Rule]:
    """Return the answer's rules. `boundaries` has the id of the boundary behind each diagnosis's label."""
    titles = {_plain(section.title): section.title for section in start.sections}
    answer = _THINKING.sub("", answer)
    rules = []
    for written in _in_json(answer) or _in_named_parts(answer) or _in_lines(answer, titles):
        labels = [label.upper() for label in _LABEL.findall(written.citations)]
        cited = dict.fromkeys(boundaries[label] for label in labels if label in boundaries)
        section = _section(written.title, titles) or written.title
        rules.append(Rule(section=section, text=" ".join(written.text.split()), evidence=tuple(cited)))
    return list(dict.fromkeys(rules))


def _object_of(properties: dict[str, Any]) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def _in_json(answer: str) -> list[_Written]:
    """Find each object that has a section and a rule, wherever it stands. Its other values cite the diagnoses."""
    found = []
    for opening in re.finditer(r'\{\s*"', answer):
        try:
            data, _ = json.JSONDecoder().raw_decode(answer, opening.start())
        except (ValueError, RecursionError):
            continue
        item = {key.lower(): value for key, value in data.items()}
        title = item.pop("section", None)
        text = item.pop("rule", None)
        if isinstance(title, str) and isinstance(text, str) and text.strip():
            found.append(_Written(title, text, str(item)))
    return found


def _in_named_parts(answer: str) -> list[_Written]:
    """Read `Section: title`, `Rule: text` and `Diagnoses: labels`, on one line or on three."""
    return [_Written(*parts) for parts in _NAMED_PARTS.findall(_EMPHASIS.sub("", answer))]


def _in_lines(answer: str, titles: Mapping[str, str]) -> Iterator[_Written]:
    heading = ""
    for original in answer.splitlines():
        line = _EMPHASIS.sub("", _LIST_MARK.sub("", original)).strip()
        if line.startswith("`") and line.endswith("`") and line.count("`") == len("``"):
            line = line.strip("`")
        if written := _in_columns(line, titles) or _in_prose(line, heading, titles):
            yield written
        elif _section(line, titles):
            heading = line


def _in_columns(line: str, titles: Mapping[str, str]) -> _Written | None:
    columns = [column.strip().replace("\\|", "|") for column in _COLUMN_GAP.split(line.strip("|"))]
    if columns[0].rstrip(".").isdigit():
        del columns[0]  # a table may number its rows
    if len(columns) < _LEAST_COLUMNS:
        return None
    title, *middle, citations = columns
    # A table's head, or a sentence about the form, has neither a section nor a diagnosis.
    if not middle[0] or not (_section(title, titles) or _LABEL.search(citations)):
        return None
    return _Written(title, " | ".join(middle), citations)


def _in_prose(line: str, heading: str, titles: Mapping[str, str]) -> _Written | None:
    """Read `Section: rule (D1, D2)`, or `rule (D1, D2)` under a section's heading."""
    citations = _CITATIONS.search(line)
    if not citations:
        return None
    text = line[: citations.start()]
    title, *rest = _TITLE_GAP.split(text.replace("|", ":", 1), maxsplit=1)
    if rest and _section(title, titles):
        return _Written(title, rest[0], citations[0])
    # A closing remark, such as "These rules answer D1 and D2", runs on into its labels.
    runs_on = text[-1:].isalpha() and citations[0].lstrip()[0].isalpha()
    if heading and text and not runs_on:
        return _Written(heading, text, citations[0])
    return None


def _section(title: str, titles: Mapping[str, str]) -> str | None:
    """Return the section that is meant, as in "**Progress > Done**:" or "constraints and preferences"."""
    return titles.get(_plain(title)) or titles.get(_plain(_PATH_GAP.split(title)[-1]))


def _plain(title: str) -> str:
    words = re.findall(r"[^\W_]+", title.lower().replace("&", " and "))
    return " ".join(words).lstrip("0123456789 ")
