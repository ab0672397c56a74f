"""Keep out of what code writes whatever the application forbids, and long-lived secrets."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from .escapes import Range, ranges_in, replaced, unescaped
from .patterns import matched_in
from .scanning import matches_of
from .secrets import may_hold_a_secret, secrets_in
from .shapes import is_id
from .value import LiteralValue

WITHHELD = "[withheld]"

_WORD = re.compile(r"\w+")
_POSSIBLE_ID = re.compile(r"[\w+/-]+")


@dataclass(frozen=True)
class Privacy:
    keep: Sequence[re.Pattern[str]] = ()
    """What these match is a literal, even if it is a well-known secret."""
    never: Sequence[re.Pattern[str]] = ()

    def redact(self, text: str, key: str = "") -> str:
        """Remove what the application forbids. `key` is the field that the text is the value of."""
        return _without(text, matched_in(text, self.never, key))

    def conceal(self, text: str) -> str:
        """Remove that, and well-known secrets too."""
        return _without(text, matched_in(text, self.never) + self._secrets_in(text))

    def hidden_in(self, texts: Iterable[str]) -> "Hidden":
        hidden = Hidden(self, Parts(), Parts())
        for text in texts:
            hidden.forbidden.add(text, matched_in(text, self.never))
            hidden.secrets.add(text, self._secrets_in(text))
        return hidden

    def _secrets_in(self, text: str) -> list[Range]:
        return ranges_in(text, self._unwanted_secrets) if may_hold_a_secret(text) else []

    def _unwanted_secrets(self, text: str) -> Iterator[Range]:
        for start, end in secrets_in(text):
            if not matched_in(text[start:end], self.keep):
                yield start, end


class Parts:
    """Tells whether a text is a part of one of many hidden values, in a time that does not grow with their number."""

    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}  # a value may be long, and so slow to compare
        self._values_by_word: dict[str, set[int]] = defaultdict(set)

    def add(self, text: str, ranges: Iterable[Range]) -> None:
        for start, end in ranges:
            value = text[start:end]
            if value in self._numbers:
                continue
            number = len(self._numbers)
            self._numbers[value] = number
            for word in _WORD.finditer(unescaped(value)):
                self._values_by_word[word[0]].add(number)

    def __bool__(self) -> bool:
        return bool(self._values_by_word)

    def __contains__(self, text: str) -> bool:
        holders = sorted((self._values_by_word.get(word, set()) for word in _WORD.findall(text)), key=len)
        if not holders:
            return False
        return any(all(value in values for values in holders) for value in holders[0])

    def ids_in(self, text: str) -> list[Range]:
        """Where a part stands that looks like an id. A plain word may be in a secret without being secret."""
        return ranges_in(text, self._ids) if self else []

    def _ids(self, text: str) -> Iterator[Range]:
        for word in matches_of(_POSSIBLE_ID, text):
            if is_id(word[0]) and word[0] in self:
                yield word.span()


@dataclass(frozen=True)
class Hidden:
    """What must be hidden of some messages. A value that is part of it is hidden wherever else it turns up."""

    privacy: Privacy
    forbidden: Parts
    secrets: Parts

    def removed_from(self, literals: Sequence[LiteralValue]) -> list[LiteralValue]:
        if not (self.privacy.never or self.secrets):
            return list(literals)
        safe = []
        for literal in literals:
            was_asked_for = literal.kind == "field"
            if self._is_forbidden(literal) or (self._is_secret(literal.value) and not was_asked_for):
                continue
            if " " in literal.value and not was_asked_for:
                literal = literal._replace(value=self.concealed(literal.value))
            if self._gives_away(literal.label):
                literal = literal._replace(label=literal.kind, structured=False)
            if self._gives_away(literal.owner) or self._gives_away_under_its_key(literal.owner):
                literal = literal._replace(owner="")
            safe.append(literal)
        return safe

    def redacted(self, text: str, key: str = "") -> str:
        """Remove what the application forbids."""
        text = self.privacy.redact(text, key)
        return _without(text, self.forbidden.ids_in(text))

    def concealed(self, text: str) -> str:
        """Remove that, and well-known secrets too."""
        text = self.privacy.conceal(text)
        return _without(text, self.forbidden.ids_in(text) + self.secrets.ids_in(text))

    def _is_forbidden(self, literal: LiteralValue) -> bool:
        key = literal.label if literal.structured else ""
        return literal.value in self.forbidden or bool(matched_in(literal.value, self.privacy.never, key))

    def _is_secret(self, text: str) -> bool:
        return text in self.secrets or self.privacy.conceal(text) != text

    def _gives_away(self, context: str) -> bool:
        """A field's name may be part of a match, as in "password: x", without being the secret."""
        return bool(context) and self.concealed(context) != context

    def _gives_away_under_its_key(self, owner: str) -> bool:
        key, _, value = owner.partition(" ")
        return bool(matched_in(value, self.privacy.never, key))


def _without(text: str, ranges: list[Range]) -> str:
    return replaced(text, ranges, lambda value: WITHHELD) if ranges else text
