"""Find the exact values in messages, and rank them by how likely the agent is to need them."""

from .finder import USER_MESSAGES, Finder
from .ledger import is_bare_figure, is_in, rank, render, was_asked_for
from .patterns import Patterns, compile_patterns
from .privacy import Hidden, Privacy
from .prose import sentence_at, words_before
from .ranking import Ranking, is_learnable
from .shapes import kind_of_field, shapes_in
from .traits import bucket_of, traits_of
from .value import QUOTATION, LiteralValue, mentions

__all__ = [
    "QUOTATION",
    "USER_MESSAGES",
    "Finder",
    "Hidden",
    "LiteralValue",
    "Patterns",
    "Privacy",
    "Ranking",
    "bucket_of",
    "compile_patterns",
    "is_bare_figure",
    "is_in",
    "is_learnable",
    "kind_of_field",
    "mentions",
    "rank",
    "render",
    "sentence_at",
    "shapes_in",
    "traits_of",
    "was_asked_for",
    "words_before",
]
