"""When to compact: pure decisions over a small frozen `Signals` value."""

from ._budget import TokenBudget
from ._signals import Decision, Signals, Trigger

__all__ = ["Decision", "Signals", "TokenBudget", "Trigger"]
