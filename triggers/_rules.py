"""Small triggers, and the two ways to combine them."""

from dataclasses import dataclass

from ._signals import Decision, Signals, Trigger, decide, needs_window, require_count, require_trigger


@dataclass(frozen=True)
class Never:
    """Turns compaction off, even after an overflow. A thread keeps the summary that it has."""

    def __call__(self, signals: Signals, /) -> Decision:
        return Decision(False, "never")


@dataclass(frozen=True)
class MessageCount:
    """Compacts when the view has more than this many messages."""

    messages: int

    def __post_init__(self) -> None:
        require_count("messages", self.messages)

    def __call__(self, signals: Signals, /) -> Decision:
        return Decision(signals.messages > self.messages, "messages")


@dataclass(frozen=True)
class Cooldown:
    """Says no for this many steps after a boundary, and yes otherwise. It belongs in `AllOf`."""

    steps: int

    def __post_init__(self) -> None:
        require_count("steps", self.steps)

    def __call__(self, signals: Signals, /) -> Decision:
        return Decision(not signals.boundaries or signals.steps_since_boundary >= self.steps, "cooldown")


@dataclass(frozen=True, init=False)
class Combination:
    of: tuple[Trigger, ...]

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
    def __call__(self, signals: Signals, /) -> Decision:
        decisions = [decide(trigger, signals) for trigger in self.of]
        return _combine(decisions, any(decisions))


class AllOf(Combination):
    """A ceiling holds even where another trigger says no."""

    def __call__(self, signals: Signals, /) -> Decision:
        decisions = [decide(trigger, signals) for trigger in self.of]
        at_ceiling = any(d.compact and d.ceiling and signals.tokens >= d.ceiling for d in decisions)
        return _combine(decisions, at_ceiling or all(decisions))


def _combine(decisions: list[Decision], compact: bool) -> Decision:
    """The reason is that of the first trigger that agrees, and the sizes are the tightest."""
    scored = next((decision for decision in decisions if decision.score is not None), decisions[0])
    sizes = {
        name: min(filter(None, (getattr(decision, name) for decision in decisions)), default=None)
        for name in ("budget", "capacity", "ceiling")
    }
    reason = next(decision.reason for decision in decisions if decision.compact == compact)
    return Decision(compact, reason, score=scored.score, drivers=scored.drivers, **sizes)
