"""Take out of a summary the ids that stand nowhere in what its writer was shown."""

import re

from .._literals import shapes_in

REMOVED = "[unverified id removed]"

_LEAST_DIGITS_IN_A_CODE = 2
_LEAST_DIGITS_IN_A_NUMBER = 8  # a shorter number may be a total that the model worked out
_WINDOW = 100_000  # a longer search would hold up every other thread
_WIDEST_GAP = 3
_MONTH = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
# A model may rightly work these out, or write them in another form.
_DERIVED = re.compile(
    rf"""\d{{1,4}}[-/.]\d\d?[-/.]\d{{1,4}}.* | (?:19|20)\d\d(?:-\d\d|[01]\d[0-3]\d(?:T.*)?)    # dates
    | (?:\d\d?[-/]?)?(?:{_MONTH})[a-z]*[-/]?\d[\d/-]* | \d\d?[-/.][^\W\d]{{3,10}}[-/.]\d{{2,4}}
    | (?:Q[1-4]|H[12]|FY|CY)[-/]?\d{{2,4}} | (?:19|20)\d\d-(?:W\d\d?|Q[1-4]|H[12])
    | \d+00 | \d+\.\d+/\w+    # round totals, and rates
    | [~+]?[\d.,:]{{1,7}}[a-z%]{{0,4}}(?:[-/x+][\d.,:]{{1,7}}[a-z%]{{0,4}})?(?:[-/][a-z]+)*    # ranges, quantities
    | \d{{1,3}}(?:\.\d{{3}})+ | \d+\.\d+
    | (?:step|line|lines|item|page|turn|row|day|week|part|phase|option|top)-?\d[\d-]*""",
    re.VERBOSE | re.IGNORECASE,
)
_HASH = re.compile(r"[0-9a-f]{7,}")


def without_invented_ids(summary: str, shown: str) -> str:
    doubted = {value for value, kind in shapes_in(summary) if _is_an_id(value, kind)}
    for value in sorted(doubted, key=len, reverse=True):
        # Known ids may be joined, as in "A17/B20".
        parts = [part for part in value.split("/") if _is_an_id(part, "id")]
        is_known = _stands_in(shown, value) or (
            "://" not in value and all(_stands_in(shown, part) for part in parts or [value])
        )
        if not is_known:
            summary = re.sub(rf"(?<![A-Za-z0-9_]){re.escape(value)}(?![A-Za-z0-9_])", REMOVED, summary)
    return summary


def _is_an_id(value: str, kind: str) -> bool:
    if kind == "url" or (kind == "address" and "@" in value):
        return value.isascii() or kind == "url"  # without spaces, the words before an address would count as its own
    digits = sum(map(str.isdigit, value))
    if kind != "id" or digits < _LEAST_DIGITS_IN_A_CODE or _DERIVED.fullmatch(value):
        return False
    return not value.isdigit() or digits >= _LEAST_DIGITS_IN_A_NUMBER


def _stands_in(shown: str, value: str) -> bool:
    """Letter case and separators may differ, and a hash may be abbreviated."""
    characters = [re.escape(character) for character in value if character.isalnum()]
    start = r"(?<![0-9])" if value[0].isdigit() else r"(?<![A-Za-z])|(?<=\\[nt])"
    end = "" if _HASH.fullmatch(value) and not value.isdigit() else r"(?![A-Za-z0-9])"
    pattern = re.compile(f"(?:{start})" + rf"[\W_]{{0,{_WIDEST_GAP}}}".join(characters) + end, re.IGNORECASE)
    if pattern.match(shown, shown.find(value)):  # most are copied exactly
        return True
    longest = len(characters) * (1 + _WIDEST_GAP)
    for at in range(0, len(shown), _WINDOW):
        match = pattern.search(shown, at, at + _WINDOW + longest)
        if match and match.start() < at + _WINDOW:
            return True
    return False
