"""When to compact: pure decisions over a small frozen `Signals` value."""

from ._budget import TokenBudget
from ._features import features
from ._risk import RiskTrigger
from ._risk_model import RiskModel
from ._rules import AllOf, AnyOf, Cooldown, MessageCount, Never
from ._signals import Decision, Signals, Trigger

__all__ = [
    "AllOf",
    "AnyOf",
    "Cooldown",
    "Decision",
    "MessageCount",
    "Never",
    "RiskModel",
    "RiskTrigger",
    "Signals",
    "TokenBudget",
    "Trigger",
    "features",
]
