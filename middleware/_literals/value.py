"""A literal: an exact value that cannot be guessed again."""

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class LiteralValue:
    """Checkpoints store these fields by name, so none can be renamed."""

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


def mentions(text: str, value: str) -> bool:
    """Whether the value stands in the text by itself, not as part of a longer one."""
    if value not in text:
        return False
    alone = rf"(?<![A-Za-z0-9_]){re.escape(value)}(?![A-Za-z0-9_]|[-./][A-Za-z0-9])"
    return re.search(alone, text) is not None
