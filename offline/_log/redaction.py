"""Remove sensitive text from rows before they are written."""

import hmac
import json
import re
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from pairctx.middleware._literals import (
    JSON_STRING,
    WITHHELD,
    Scrub,
    compile_patterns,
    matched_in,
    readings_of,
    replaced,
    scrubbed,
    scrubbed_fields,
    unescaped,
)

from .remnants import PLACEHOLDER_START, Remnants
from .rows import (
    BoundaryRow,
    CallRow,
    LinkRow,
    MessageRow,
    NamedOutcomeRow,
    OutcomeRow,
    PolicyRow,
    Row,
    RowT,
    TagRow,
    ValueRow,
    WorkRow,
)

Redact = Callable[[str], str]

_TEXTS_IN_RESULT = ("text", "summaries", "ending")
_PLACEHOLDER_DIGITS = 12


class Placeholders:
    """Redacts a log: each match becomes a placeholder, and equal values get equal placeholders.

    Args:
        *patterns: Regular expressions for the text to replace.
        key: A secret that the placeholders depend on. Give every process the same one. Without it, a value that can be
            guessed can be confirmed from its placeholder.
    """

    def __init__(self, *patterns: str | re.Pattern[str], key: str = "") -> None:
        self._patterns = compile_patterns("Placeholders", patterns)
        self._key = key.encode()

    def __call__(self, text: str) -> str:
        return self._scrub(text, "")

    def _scrub(self, text: str, field: str) -> str:
        return replaced(text, matched_in(text, self._patterns, field), self._placeholder)

    def _placeholder(self, value: str) -> str:
        digest = hmac.digest(self._key, unescaped(value).encode(errors="replace"), "sha256")
        return PLACEHOLDER_START + digest.hex()[:_PLACEHOLDER_DIGITS]


class Redaction:
    """Redacts the rows of one thread, oldest first. `read_stored` gives those that the log has already."""

    def __init__(self, redact: Redact, read_stored: Callable[[], Iterable[Row]] = tuple) -> None:
        self._scrub_matches: Scrub
        if type(redact) is Placeholders:  # a subclass may do more in its `__call__`
            self._scrub_matches = redact._scrub
            self.remnants = Remnants(redact._placeholder, read_stored)
        else:
            self._scrub_matches = partial(_through_function, redact)
            self.remnants = Remnants(lambda word: WITHHELD, read_stored)

    def of(self, row: RowT) -> RowT:
        """Return a copy of the row in which all that may quote a user is redacted, or left out."""
        return row.model_copy(update=self._changes_to(row))

    def _changes_to(self, row: Row) -> dict[str, Any]:
        if isinstance(row, MessageRow):
            return {"data": scrubbed_fields(row.data, self._scrub)}
        if isinstance(row, ValueRow):
            return {"data": scrubbed(row.data, self._scrub)}
        if isinstance(row, LinkRow):
            return {"message_id": scrubbed(row.message_id, self._scrub_matches)}
        if isinstance(row, BoundaryRow):
            return {"redacted": True, "outlines": {}, "snapshot": None, "model": scrubbed(row.model, self._scrub)}
        if isinstance(row, CallRow):
            return {"model": scrubbed(row.model, self._scrub_matches)}
        if isinstance(row, TagRow):
            return {"tag": self._scrub_matches(row.tag, "")}
        if isinstance(row, PolicyRow):
            prompts = {hash: self._scrub_matches(text, "") for hash, text in row.prompts.items()}
            return {"settings": scrubbed(row.settings, self._scrub_matches), "prompts": prompts}
        if isinstance(row, NamedOutcomeRow):
            outcomes = {self._scrub_matches(name, ""): value for name, value in row.outcomes.items()}
            return {"outcomes": outcomes, "details": scrubbed(row.details, self._scrub)}
        if isinstance(row, OutcomeRow):
            return {"details": scrubbed(row.details, self._scrub)}
        if isinstance(row, WorkRow):
            result = dict(row.result)
            for key in _TEXTS_IN_RESULT:
                if key in result:
                    result[key] = scrubbed(result[key], self._scrub_summary)
            return {"result": result, "detail": scrubbed(row.detail, self._scrub)}
        return {}

    def _scrub(self, text: str, key: str) -> str:
        return self.remnants.after_redaction(text, self._scrub_matches(text, key))

    def _scrub_summary(self, text: str, key: str) -> str:
        return self.remnants.removed_from(self._scrub_matches(text, key))


def _through_function(redact: Redact, text: str, key: str = "") -> str:
    """A function does not say where it found something, so it is given the strings inside JSON one by one."""
    if "\\" in text:
        text = JSON_STRING.sub(lambda string: _in_json_string(redact, string[0]), text)
    as_written = _checked(redact, text)
    _, *decoded = readings_of(text)
    for reading in reversed(decoded):
        cleaned = _checked(redact, reading)
        if cleaned != reading and unescaped(cleaned) != unescaped(as_written):
            return cleaned  # there is no way back to the escapes
    return as_written


def _in_json_string(redact: Redact, string: str) -> str:
    if "\\" not in string:
        return string
    try:
        value = json.loads(string)
    except ValueError:
        return string
    cleaned = _through_function(redact, value)
    return string if cleaned == value else json.dumps(cleaned, ensure_ascii=string.isascii())


def _checked(redact: Redact, text: str) -> str:
    try:
        result = redact(text)
    except OSError as error:  # not to be taken for an outage of the database
        raise ValueError(f"the redaction hook raised {type(error).__name__}") from error
    if not isinstance(result, str):
        raise TypeError("the redaction hook must return text")
    return result
