"""The caps that a policy sets on the parts of a view."""

from dataclasses import asdict, dataclass

from .._errors import SettingsError


@dataclass(frozen=True, kw_only=True)
class Shares:
    """Sets the most that each part of a view may take after a boundary, as a share of the budget.

    What must stay verbatim, such as the user's open request, takes what it needs before any of these. The shares must
    not add up to more than 1. A share of 0 turns its part off, except for the summary.
    """

    user_messages: float = 1 / 10
    """This share is for the user's earlier messages, word for word. The latest brief exchanges may pass it."""
    summary: float = 1 / 4
    """This share is for the compressor's summary, whose limit is never under 256 tokens or over 4,096."""
    calls: float = 1 / 16
    """This share is for the record of what the folded tool calls did."""
    literals: float = 1 / 10
    """This share is for literals, such as ids and paths."""
    recent_turns: float = 1 / 5
    """This share is for the turns just before the newest, word for word, to the nearest whole turn."""
    working_set: float = 1 / 4
    """This share is for passages of older results and writes. The recent turns count towards it, so it is left out of
    the sum."""

    def __post_init__(self) -> None:
        for name, share in asdict(self).items():
            if isinstance(share, bool) or not isinstance(share, int | float) or not 0 <= share < 1:
                raise SettingsError(f"the share {name!r} must be a number from 0 to below 1, not {share!r}")
            object.__setattr__(self, name, float(share))  # 0 and 0.0 must give one hash
        total = sum(asdict(self).values()) - self.working_set
        if total > 1:
            raise SettingsError(f"the shares add up to {total:.2f} of the budget, and must not pass 1")


WELL_UNDER = 3 / 4
"""A view within this share of its budget needs no further stage."""
ROOMY = 1 / 2
"""If what must stay is within this share of the budget, nothing may take the view over it."""
_OUR_OWN_TOKENS = 80
"""The block's frame and the bridges take at most about so many."""
LEAST_BLOCK_TOKENS = 32
LEAST_SUMMARY_TOKENS = 256
_MOST_SUMMARY_TOKENS = 4_096


def part(tokens: int, share: float) -> int:
    return int(tokens * share)


def least_block(must_stay: int, budget: int) -> int:
    """A block that is too small for the ids does more harm than passing a budget which is mostly taken anyway."""
    is_mostly_taken = must_stay - _OUR_OWN_TOKENS > part(budget, ROOMY)
    return LEAST_SUMMARY_TOKENS if is_mostly_taken else LEAST_BLOCK_TOKENS


def summary_tokens(budget: int, shares: Shares) -> int:
    return min(max(part(budget, shares.summary), LEAST_SUMMARY_TOKENS), _MOST_SUMMARY_TOKENS)
