"""When to compact: pure decisions over a small frozen `Signals` value."""

from ._budget import TokenBudget
from ._rules import AllOf, AnyOf, Cooldown, MessageCount, Never
from ._signals import Decision, Signals, Trigger

__all__ = ["AllOf", "AnyOf", "Cooldown", "Decision", "MessageCount", "Never", "Signals", "TokenBudget", "Trigger"]
