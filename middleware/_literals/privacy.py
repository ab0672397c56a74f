"""Keep out of what code writes whatever the application forbids, and long-lived secrets."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from .secrets import secrets_in
from .shapes import is_id
from .value import LiteralValue, mentions

WITHHELD = "[withheld]"


@dataclass(frozen=True)
class Privacy:
    keep: Sequence[re.Pattern[str]] = ()
    """What these match is a literal, even if it is a well-known secret."""
    never: Sequence[re.Pattern[str]] = ()

    def redact(self, text: str) -> str:
        """Remove what the application forbids."""
        for pattern in self.never:
            text = pattern.sub(WITHHELD, text)
        return text

    def conceal(self, text: str) -> str:
        """Remove that, and well-known secrets too."""
        text = self.redact(text)
        for secret in self._unwanted_secrets(text):
            text = text.replace(secret, WITHHELD)
        return text

    def hidden_in(self, texts: Iterable[str]) -> "Hidden":
        forbidden: set[str] = set()
        secrets: set[str] = set()
        for text in texts:
            secrets.update(self._unwanted_secrets(text))
            for pattern in self.never:
                forbidden.update(match[0] for match in pattern.finditer(text))
        return Hidden(self, "\n".join(forbidden), "\n".join(secrets).replace("\\n", "\n"))  # a key in JSON

    def _unwanted_secrets(self, text: str) -> list[str]:
        return [secret for secret in secrets_in(text) if not any(pattern.search(secret) for pattern in self.keep)]


@dataclass(frozen=True)
class Hidden:
    """What must be hidden of some messages. A value that is part of it is hidden wherever else it turns up."""

    privacy: Privacy
    forbidden: str
    secrets: str

    def removed_from(self, literals: Sequence[LiteralValue]) -> list[LiteralValue]:
        if not (self.privacy.never or self.secrets):
            return list(literals)
        safe = []
        for literal in literals:
            was_asked_for = literal.kind == "field"
            if self._is_forbidden(literal.value) or (self._is_secret(literal.value) and not was_asked_for):
                continue
            if " " in literal.value and not was_asked_for:
                literal = literal._replace(value=self.concealed(literal.value))
            if self._gives_away(literal.label):
                literal = literal._replace(label=literal.kind, structured=False)
            if self._gives_away(literal.owner):
                literal = literal._replace(owner="")
            safe.append(literal)
        return safe

    def concealed(self, text: str) -> str:
        text = self.privacy.conceal(text)
        if not (self.forbidden or self.secrets):
            return text
        return re.sub(r"[\w+/-]+", lambda word: WITHHELD if self._is_hidden_id(word[0]) else word[0], text)

    def _is_forbidden(self, text: str) -> bool:
        return mentions(self.forbidden, text) or self.privacy.redact(text) != text

    def _is_secret(self, text: str) -> bool:
        return mentions(self.secrets, text, may_go_on=True) or self.privacy.conceal(text) != text

    def _is_hidden_id(self, word: str) -> bool:
        return (mentions(self.forbidden, word) or mentions(self.secrets, word)) and is_id(word)

    def _gives_away(self, context: str) -> bool:
        """A field's name may be part of a match, as in "password: x", without being the secret."""
        return bool(context) and self.concealed(context) != context
