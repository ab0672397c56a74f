"""Find the exact values in messages, and rank them by how likely the agent is to need them."""

from .finder import USER_MESSAGES, Finder
from .ledger import is_bare_figure, missing_from, rank, render
from .patterns import Patterns, compile_patterns
from .shapes import kind_of_field, label_before, sentence_at
from .value import LiteralValue, mentions

__all__ = [
    "USER_MESSAGES",
    "Finder",
    "LiteralValue",
    "Patterns",
    "compile_patterns",
    "is_bare_figure",
    "kind_of_field",
    "label_before",
    "mentions",
    "missing_from",
    "rank",
    "render",
    "sentence_at",
]
