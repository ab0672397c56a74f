"""Defer a compaction that a learned model expects to do harm."""

import math
from dataclasses import dataclass
from os import PathLike

from ._features import features
from ._risk_model import RiskModel
from ._signals import Decision, Signals, require_count


@dataclass(frozen=True, init=False)
class RiskTrigger:
    """Past `tokens` it defers while the risk is at or above the threshold. At `ceiling` it always compacts."""

    tokens: int
    ceiling: int
    model: RiskModel
    threshold: float | None = None
    """In place of the model's own."""

    def __init__(
        self, tokens: int, ceiling: int, model: RiskModel | str | PathLike[str], threshold: float | None = None
    ) -> None:
        require_count("tokens", tokens)
        require_count("the ceiling, which lies above tokens,", ceiling, least=tokens + 1)
        if threshold is not None and not (type(threshold) in (int, float) and 0 <= threshold <= 1):
            raise ValueError(f"threshold must be a number from 0 to 1, not {threshold!r}")
        loaded = model if isinstance(model, RiskModel) else RiskModel.load(model)
        vars(self).update(tokens=tokens, ceiling=ceiling, model=loaded, threshold=threshold)

    def __call__(self, signals: Signals, /) -> Decision:
        if signals.tokens <= self.tokens:
            return Decision(False, "budget", self.tokens, ceiling=self.ceiling)
        try:
            score, shifts = self.model._explain(features(signals))
        except Exception:
            score = math.nan
        if math.isnan(score):
            return Decision(True, "budget, as scoring failed", self.tokens, ceiling=self.ceiling)
        strongest = sorted(filter(shifts.__getitem__, shifts), key=lambda name: -abs(shifts[name]))[:3]
        drivers = tuple(f"{name} {shifts[name]:+.2f}" for name in strongest)
        risky = score >= (self.model.threshold if self.threshold is None else self.threshold)
        reason = "ceiling" if signals.tokens >= self.ceiling else "high risk" if risky else "low risk"
        return Decision(reason != "high risk", reason, self.tokens, score=score, drivers=drivers, ceiling=self.ceiling)
