"""Small triggers, and the two ways to combine them."""

from collections.abc import Iterable
from dataclasses import dataclass

from ._signals import Decision, Signals, Trigger, decide, needs_window, require_count, require_trigger


@dataclass(frozen=True)
class Never:
    """Turns compaction off, even after an overflow. A thread keeps the summary that it has."""

    def __call__(self, signals: Signals, /) -> Decision:
        return Decision(compact=False, reason="never")


@dataclass(frozen=True)
class MessageCount:
    """Compacts when the view has too many messages."""

    messages: int
    """This is the most messages that the view may have, without its system messages."""

    def __post_init__(self) -> None:
        require_count("messages", self.messages)

    def __call__(self, signals: Signals, /) -> Decision:
        too_many = signals.messages > self.messages
        return Decision(too_many, "messages")


@dataclass(frozen=True)
class Cooldown:
    """Says no for some steps after a boundary, and yes otherwise. It belongs in `AllOf`, beside a budget."""

    steps: int
    """This is how many steps must pass after a boundary."""

    def __post_init__(self) -> None:
        require_count("steps", self.steps)

    def __call__(self, signals: Signals, /) -> Decision:
        cooled_down = not signals.boundaries or signals.steps_since_boundary >= self.steps
        return Decision(cooled_down, "cooldown")


@dataclass(frozen=True, init=False)
class Combination:
    of: tuple[Trigger, ...]
    """These are the triggers that it combines."""

    def __init__(self, *triggers: Trigger) -> None:
        if not triggers:
            raise ValueError(f"{type(self).__name__} needs at least one trigger")
        for trigger in triggers:
            require_trigger(trigger)
        object.__setattr__(self, "of", triggers)

    @property
    def _needs_window(self) -> bool:
        return any(map(needs_window, self.of))


class AnyOf(Combination):
    """Compacts when at least one of its triggers says yes. The view is sized to the tightest budget among them.

    Args:
        *triggers: The triggers to ask.
    """

    def __call__(self, signals: Signals, /) -> Decision:
        decisions = [decide(trigger, signals) for trigger in self.of]
        return _combine(decisions, compact=any(decisions))


class AllOf(Combination):
    """Compacts when all of its triggers say yes, or when the view has reached the ceiling of one that says yes.

    Args:
        *triggers: The triggers to ask.
    """

    def __call__(self, signals: Signals, /) -> Decision:
        decisions = [decide(trigger, signals) for trigger in self.of]
        at_ceiling = any(_is_at_ceiling(decision, signals) for decision in decisions)
        return _combine(decisions, compact=at_ceiling or all(decisions))


def _is_at_ceiling(decision: Decision, signals: Signals) -> bool:
    if not decision.compact or not decision.ceiling:
        return False
    return signals.tokens >= decision.ceiling


def _combine(decisions: list[Decision], *, compact: bool) -> Decision:
    """Merge decisions into one. Its reason is that of the first that agrees, and its sizes are the tightest."""
    agreeing = [decision for decision in decisions if decision.compact == compact]
    scored = [decision for decision in decisions if decision.score is not None]
    explaining = scored[0] if scored else decisions[0]
    return Decision(
        compact=compact,
        reason=agreeing[0].reason,
        budget=_tightest(decision.budget for decision in decisions),
        capacity=_tightest(decision.capacity for decision in decisions),
        ceiling=_tightest(decision.ceiling for decision in decisions),
        score=explaining.score,
        drivers=explaining.drivers,
    )


def _tightest(sizes: Iterable[int | None]) -> int | None:
    given = [size for size in sizes if size]
    return min(given, default=None)
