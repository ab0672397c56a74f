"""Describe a literal for a learnt ranking, in terms that hold nothing of its text. Serving and tuning both use this."""

import re
import zlib
from collections.abc import Collection
from math import log2

from .ledger import is_parameter
from .value import LiteralValue

_BUCKETS = 16**3
_SHORT_VALUE = 6
_USUAL_LENGTH = 8
_MARKS = [
    (mark, re.compile(pattern))
    for mark, pattern in [
        ("a", "[a-z]"),
        ("A", "[A-Z]"),
        ("9", r"\d"),
        ("_", "_"),
        (".", r"\."),
        ("/", "/"),
        ("-", "-"),
        (":", ":"),
    ]
]


def traits_of(literal: LiteralValue, step: int, parameters: Collection[str]) -> dict[str, float]:
    """Each trait that the literal has, with its amount. Stored rankings use these names, so none can change."""
    source = f"source={literal.source}"
    kind = f"kind={literal.kind}"
    tool = f"tool={bucket_of(literal.tool)}" if literal.tool else "tool=none"
    field = f"field={bucket_of(literal.label)}" if literal.structured else f"loose={literal.kind}"
    age = log2(1 + max(0, step - literal.step)) / 2
    mentions = log2(literal.mentions)
    return {
        source: 1,
        kind: 1,
        field: 1,
        f"{kind} {source}": 1,
        f"{field} {source}": 1,
        f"{tool} {source}": 1,
        f"{tool} {field}": 1,
        f"marks={_marks_in(literal.value)}": 1,
        "age": age,
        f"age {source}": age,
        f"age {field}": age,
        "mentions": mentions,
        f"mentions {source}": mentions,
        "crowd": log2(literal.crowd) / 2,
        "length": log2(len(literal.value) / _USUAL_LENGTH),
        "short": float(len(literal.value) < _SHORT_VALUE),
        "superseded": float(literal.superseded),
        "parameter": float(is_parameter(literal, parameters)),
    }


def bucket_of(name: str) -> str:
    """A key of JSON can itself be a value, such as a person's name. So a name is known only by one of a few numbers."""
    return f"#{zlib.crc32(name.encode(errors='replace')) % _BUCKETS:03x}"


def _marks_in(value: str) -> str:
    return "".join(mark for mark, pattern in _MARKS if pattern.search(value))
