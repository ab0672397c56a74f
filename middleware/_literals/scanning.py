"""Run a regular expression over a long text without stalling the process.

`re` holds the interpreter's lock for a whole search, so even from another thread it would stop an event loop.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import accumulate

_STRIDE = 512
"""One call tries this many places for a match to start at. The match may end anywhere."""
_LONG_RUN = 32

_GLOBAL_FLAGS = re.compile(r"\A(?:\s*\(\?[aiLmsux]+\))+")
_CLASS = r"\[\^?+\]?+(?:\\.|[^\\\]])*+\]"
_OPENING_RUN = re.compile(
    rf"""(?P<edge>\\b)?
    (?P<group>\((?:\?:|\?P<\w+>)?)?
    (?P<class>{_CLASS}|\\[dwS]) (?:[+*]|\{{[1-9],\}})
    (?(group)\)) (?![?+*{{])""",
    re.DOTALL | re.VERBOSE,
)
_IN_BRACKETS = re.compile(r"\((?:\?:|\?P<\w+>)?(?!\?)(.*)\)", re.DOTALL)
_BACKREFERENCE = re.compile(r"\\[1-9]|\(\?P=")
_SYNTAX = re.compile(rf"\\.|{_CLASS}|[()|]", re.DOTALL)


def matches_of(pattern: re.Pattern[str], text: str) -> Iterator[re.Match[str]]:
    """The matches that are not empty, from left to right."""
    if len(text) <= _STRIDE:
        return (match for match in pattern.finditer(text) if match.end() > match.start())
    return _in_strides(pattern, text)


def _in_strides(pattern: re.Pattern[str], text: str) -> Iterator[re.Match[str]]:
    approach, long_run = _helpers_of(pattern)
    at = 0
    while at < len(text):
        before = approach.match(text, at)
        if not before:
            at += _STRIDE
            continue
        at = before.end()
        match = pattern.match(text, at)
        if match and match.end() > at:
            yield match
            at = match.end()
        else:
            hopeless = long_run.match(text, at)
            at = hopeless.end() if hopeless else at + 1


@lru_cache(maxsize=256)
def _helpers_of(pattern: re.Pattern[str]) -> tuple[re.Pattern[str], re.Pattern[str]]:
    """The first goes up to the next match or long run, within a stride. The second goes past that run."""
    source = _GLOBAL_FLAGS.sub("", pattern.pattern)
    is_verbose = pattern.flags & re.VERBOSE
    long_run = "(?!)" if is_verbose else _long_run_of(source)
    end_of_comment = "\n" if is_verbose else ""
    approach = f"(?s:.{{0,{_STRIDE}}}?)(?={long_run}|{source}{end_of_comment})"
    try:
        return re.compile(approach, pattern.flags), re.compile(long_run, pattern.flags)
    except re.error:  # its flags stand after a comment, say
        return re.compile(""), re.compile("(?!)")


def _long_run_of(source: str) -> str:
    r"""A pattern such as "\w+@..." that fails at the start of a word fails in all the rest of it.

    Left to itself, `re` would try from each letter to the word's end, which takes quadratic time.
    """
    group = _IN_BRACKETS.fullmatch(source)
    if group and _is_balanced(group[1]):
        return _long_run_of(group[1])
    opening = _OPENING_RUN.match(source)
    if not opening or _has_alternatives(source) or _BACKREFERENCE.search(source):
        return "(?!)"
    return f"{opening['edge'] or ''}{opening['class']}{{{_LONG_RUN},}}+"


def _is_balanced(source: str) -> bool:
    steps = [{"(": 1, ")": -1}.get(token, 0) for token in _SYNTAX.findall(source)]
    return all(depth >= 0 for depth in accumulate(steps))


def _has_alternatives(source: str) -> bool:
    depth = 0
    for token in _SYNTAX.findall(source):
        if token == "(":
            depth += 1
        elif token == ")":
            depth -= 1
        elif token == "|" and not depth:
            return True
    return False
