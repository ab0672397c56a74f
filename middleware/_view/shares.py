"""How a budget is divided. Every share and floor stands here."""

from dataclasses import asdict, dataclass

from .._errors import SettingsError


@dataclass(frozen=True, kw_only=True)
class Shares:
    """Sets the most that each part of a view may take after a boundary, as a share of the budget.

    What must stay verbatim, such as the user's open request, takes what it needs before any of these. The shares must
    not add up to more than 1. A share of 0 turns its part off, except for the summary.
    """

    user_messages: float = 1 / 10
    """This share is for the user's earlier messages, word for word."""
    summary: float = 1 / 4
    """This share is for the compressor's summary, whose limit is never under 256 tokens or over 4,096."""
    calls: float = 1 / 16
    """This share is for the list of tool calls that were folded, a line for each."""
    literals: float = 1 / 10
    """This share is for exact values, such as ids and paths."""
    recent_turns: float = 1 / 5
    """This share is for the turns just before the newest, word for word, to the nearest whole turn."""

    def __post_init__(self) -> None:
        for name, share in asdict(self).items():
            if isinstance(share, bool) or not isinstance(share, int | float) or not 0 <= share < 1:
                raise SettingsError(f"the share {name!r} must be a number from 0 to below 1, not {share!r}")
            object.__setattr__(self, name, float(share))  # 0 and 0.0 must give one hash
        total = sum(asdict(self).values())
        if total > 1:
            raise SettingsError(f"the shares add up to {total:.2f} of the budget, and must not pass 1")


# Of the budget
KEPT_TURNS = 1 / 2
"""The turns that `keep_turns` asks for stay only while the view is within this."""
ANSWERED_REPLY = 1 / 8
"""The reply that the open request answered is shortened to this, once the agent has started work."""
SUBJECT = 1 / 4
"""The messages about which that reply asked a question stay whole, if they are within this."""
LEAST_FREE = 1 / 4
"""With less than this free, the view is crowded."""
OVERSHOOT = 1 / 4
"""A crowded view gets a block of this size all the same."""
ROOMY = 1 / 2
"""If what must stay is within this, nothing may take the view over its budget."""
CLIPPED_RESULTS = 1 / 4
"""Clipping leaves at least this much of the results, if the window allows."""
OVERSIZED_MESSAGES = 1 / 2
"""Messages that cannot fit the window are shortened to this, so that there is room to work."""
ASKED_FOR_LITERALS = 1 / 8
SHORT_REPLIES = 1 / 32
BARE_FIGURES = 1 / 3
"""Bare figures are added only while the block and what must stay are within this."""
WELL_UNDER = 3 / 4
"""A view within this needs no further stage."""
AFTER_TRIMMING = 1 / 2
EARLIEST_DRAFT = 1 / 2
LATEST_DRAFT = 9 / 10
AFTER_A_DRAFT = 9 / 10
"""A draft that leaves a larger view is no use, since the next boundary would be due at once."""

# Of the view before the boundary
LEAST_GAIN = 1 / 4
"""A summary that the budget does not force must remove this much."""
LITERALS_EXPECTED = 1 / 6
AFTER_OVERFLOW = 3 / 4
AFTER_BLIND_OVERFLOW = 1 / 2
"""This applies where the provider does not say what its window is."""

# Of what is left free by the messages that must stay
FILLED = 4 / 5
"""Recent turns are kept only while all the parts together are within this."""
BLOCK_TARGET = 1 / 2
BLOCK_LIMIT = 3 / 4

# Of the block
SUMMARY_IN_LIMIT = 2 / 3
"""A summary that has to be shortened gets this much."""
LITERALS_IN_TARGET = 1 / 2
QUOTATIONS_IN_LITERALS = 1 / 3

# In tokens
LEAST_BLOCK_TOKENS = 32
LEAST_SUMMARY_TOKENS = 256
MOST_SUMMARY_TOKENS = 4_096
LEAST_ASKED_FOR_TOKENS = 2_000
LEAST_SHORT_REPLY_TOKENS = 300
"""A small budget gives short replies this much, if it is free."""
SMALL_BUDGET = 10_000
"""A smaller budget gives literals as many tokens as this one would, if they are free. Ids do not shrink with it."""
WORTH_CACHING = 512
"""A user message of this size is left unchanged for the provider's cache, and the block gets a message of its own."""
ASSUMED_BUDGET = 512
"""A trigger that names no budget is taken to mean the view's size, and at least this."""


def part(tokens: int, share: float) -> int:
    return int(tokens * share)
