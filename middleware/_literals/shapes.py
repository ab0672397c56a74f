"""Tell what kind of value a piece of text is, from its shape and the field that it stands under."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

LONGEST_VALUE = 1_000

_LONGEST_ADDRESS = 80
_LONGEST_OWNER = 64
_LONGEST_LABEL = 48
_HALF_A_SENTENCE = 150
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


class Shape(NamedTuple):
    value: str
    kind: str
    start: int


def shapes_in(text: str) -> Iterator[Shape]:
    """Each value in free text that looks like a literal."""
    for match in _CANDIDATE.finditer(text):
        value = _without_punctuation(match[0])
        kind = _kind_of_match(match, value)
        if kind and len(value) <= LONGEST_VALUE:
            yield Shape(value, kind, match.start())


def kind_of_field(label: str, value: str) -> str:
    """The kind of a field's whole value, or "" where it is only text to search."""
    kind = ""
    match = _CANDIDATE.match(value)
    if match and match.end() == len(value):
        kind = _kind_of_match(match, _without_punctuation(value))

    is_one_word = value.split() == [value] and value[0] not in "{[" and value not in ("true", "false")
    if is_one_word and kind in ("", "name", "number") and _ID_FIELD.search(label):
        return "id"
    if is_one_word and re.fullmatch(r"-?\d+\.\d+|-?\d{1,4}", value):
        return "number"
    could_be_address = not kind and value.strip() and len(value) <= _LONGEST_ADDRESS
    if could_be_address and re.search("address|street|phone|path|file", label, re.IGNORECASE):
        return "address"
    return kind


def is_id(value: str) -> bool:
    return kind_of_field("", value) == "id"


def owner_of(record: Any, *, by_name_only: bool = False) -> str:
    """The field that says which record this is. One that is named as an id beats one that only looks like it."""
    if not isinstance(record, dict):
        return ""
    lookalike = ""
    for key, value in record.items():
        if not _could_identify(str(key), value):
            continue
        if _ID_FIELD.search(str(key)):
            return f"{key} {value}"
        lookalike = lookalike or f"{key} {value}"
    return "" if by_name_only else lookalike


def sentence_at(text: str, at: int) -> str:
    before = _SENTENCE_END.split(text[max(0, at - _HALF_A_SENTENCE) : at])[-1]
    after = _SENTENCE_END.split(text[at : at + _HALF_A_SENTENCE])[0]
    return (before + after).strip()


def label_before(text: str, start: int) -> str:
    same_line = text[max(0, start - _LONGEST_LABEL) : start].rpartition("\n")[2]
    match = _LABEL.search(same_line)
    return match[0] if match else ""


def _could_identify(key: str, value: Any) -> bool:
    if isinstance(value, bool) or not isinstance(value, str | int):
        return False
    return len(str(value)) <= _LONGEST_OWNER and kind_of_field(key, str(value)) in ("id", "path")


def _without_punctuation(value: str) -> str:
    value = value.rstrip(".,:;!?-")
    if value.endswith((")", "]")) and "(" not in value and "[" not in value:
        return value.rstrip(")].,")
    return value


def _kind_of_match(match: re.Match[str], value: str) -> str:
    if match.lastgroup != "word":
        return match.lastgroup or ""
    if len(value) > LONGEST_VALUE or (value.isalpha() and value[1:].islower()):  # most words are plain
        return ""
    kind = _kind_of_word(value)
    following = match.string[match.start() + len(value) : match.end() + 2]
    if kind == "name" and re.match(r"""["']?[:=]""", following):
        return ""  # it is a key, not a value
    return kind


def _kind_of_word(word: str) -> str:
    for kind, pattern in _WORD_KINDS:
        if pattern.fullmatch(word):
            return kind
    return ""
