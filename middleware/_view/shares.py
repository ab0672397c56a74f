"""How a budget is divided. Every share and floor stands here."""

from fractions import Fraction

# Of the budget
KEPT_TURNS = Fraction(1, 2)
"""Turns besides the newest stay verbatim only while the view is within this."""
SUMMARY = Fraction(1, 4)
LITERALS = Fraction(1, 8)
LEAST_FREE = Fraction(1, 4)
"""With less than this free, the view is crowded."""
CLIPPED_RESULTS = Fraction(1, 4)
"""Clipping leaves at least this much of the results, if the window allows."""
BARE_FIGURES = Fraction(1, 3)
"""Bare figures are added only while the view is within this."""
WELL_UNDER = Fraction(3, 4)
"""A view within this needs no further stage."""
AFTER_TRIMMING = Fraction(1, 2)
AFTER_A_DRAFT = Fraction(9, 10)
"""A draft that leaves a larger view is no use, since the next boundary would be due at once."""

# Of the view before the boundary
LEAST_GAIN = Fraction(1, 4)
"""A summary that the budget does not force must remove this much."""

# Of what the verbatim turns leave free
BLOCK_TARGET = Fraction(1, 2)
BLOCK_LIMIT = Fraction(3, 4)

# Of the block
LITERALS_IN_LIMIT = Fraction(1, 3)
"""The summary is clipped so as to leave this much for literals."""
LITERALS_IN_TARGET = Fraction(1, 2)

# In tokens
LEAST_BLOCK_TOKENS = 32
LEAST_SUMMARY_TOKENS = 256
MOST_SUMMARY_TOKENS = 4_096
LEAST_LITERAL_TOKENS = 2_000
ASSUMED_BUDGET = 512
"""A trigger that names no budget is taken to mean the view's size, and at least this."""


def part(tokens: int, share: Fraction) -> int:
    return tokens * share.numerator // share.denominator
