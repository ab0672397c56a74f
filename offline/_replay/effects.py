"""The effect of one boundary: how continuations from POST differ from those from PRE."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

from .._jobs import Work
from .cases import SIDES, Case

# A boundary is harmful once it reaches any of these. The first two are the paper's, and the last is ours.
HAZARD = 0.5
BURDEN = 5
TAPE_BURDEN = 1

_HORIZONS = (1, 3, 5)
"""The numbers of actions over which the short-horizon burden is reported."""

_MEAN_DIGITS = 9
"""Means are rounded, so that one which is exactly at a threshold does not fall just under it."""

_MEASURES: dict[str, Callable[[dict[str, Any]], bool]] = {
    "E": lambda action: action["blocked"],
    "R": lambda action: action["refetched"],
    "U": lambda action: action["blocked"] or action["refetched"],
}

_Result = dict[str, Any]
"""What is stored of one continuation: its actions and its ending, and in live mode its reward and steps."""


@dataclass(frozen=True)
class Effect:
    """The continuations of one boundary, and the figures that come from them. With no pairs, each figure is None."""

    case: Case
    mode: str
    pairs: Sequence[tuple[Work, Work]]
    """The PRE and POST continuations of each draw in which neither died of an outage."""
    drawn: int
    """How many pairs were drawn, complete or not."""
    obstacle: str | None = None
    """Why the boundary is not replayable, if it is not. It then has no figures."""

    @classmethod
    def of(cls, case: Case, mode: str, work: Iterable[Work]) -> "Effect":
        """Pair up a boundary's continuations. If any of them diverged, the boundary is not replayable."""
        draws: dict[int, dict[str, Work]] = {}
        for piece in work:
            row = piece.row
            if row.status == "diverged":
                return cls(case, mode, pairs=[], drawn=0, obstacle=row.detail)
            sides = draws.setdefault(row.about["pair"], {})
            if row.status == "done":
                sides[row.about["arm"]] = piece

        pairs = []
        for _, sides in sorted(draws.items()):
            if len(sides) == len(SIDES):
                pairs.append((sides["pre"], sides["post"]))
        return cls(case, mode, pairs, drawn=len(draws))

    @property
    def hazard(self) -> float | None:
        """H is the reward that the compaction lost. Tape has no reward, and so no hazard."""
        if self.mode != "live":
            return None
        return self._mean(lambda pre, post: pre["reward"] - post["reward"])

    @property
    def burden(self) -> float | None:
        """B is the number of steps that the compaction added. Tape does not run to the end, and so has none."""
        if self.mode != "live":
            return None
        return self._mean(lambda pre, post: post["steps"] - pre["steps"])

    def short(self, measure: str = "U", k: int = 3) -> float | None:
        """Return how many more of its first k actions POST wasted than PRE: dE, dR or dU.

        The measure "E" counts the actions that were blocked, "R" those that were refetched, and "U" either.
        """

        def wasted(result: _Result, horizon: int) -> int:
            return sum(1 for action in result["actions"][:horizon] if _MEASURES[measure](action))

        def difference(pre: _Result, post: _Result) -> int:
            horizon = k
            if self.mode == "tape":
                # The record follows POST, so PRE leaves a tape sooner: compare only the actions that both took.
                horizon = min(k, len(pre["actions"]), len(post["actions"]))
            return wasted(post, horizon) - wasted(pre, horizon)

        return self._mean(difference)

    @property
    def turned_to_user(self) -> float | None:
        """On tape, this is how often POST replied to the user at a point where PRE called a tool."""
        if self.mode != "tape":
            return None

        def turned(pre: _Result, post: _Result) -> bool:
            calls = [action for action in pre["actions"] if action["name"] is not None]
            return post["ending"] == "reply" and len(calls) >= len(post["actions"])

        return self._mean(turned)

    def cut_short(self, arm: str) -> float | None:
        """On tape, return how often one side, "pre" or "post", stopped at a call that the record could not answer."""
        if self.mode != "tape":
            return None

        def stopped(pre: _Result, post: _Result) -> bool:
            result = pre if arm == "pre" else post
            return bool(result["ending"] == "off the record")

        return self._mean(stopped)

    @property
    def score(self) -> float | None:
        """The score is the harm as a multiple of its threshold, so 1 or more is harmful."""
        if not self.pairs:
            return None
        if self.mode == "tape":
            return (self.short() or 0) / TAPE_BURDEN
        by_hazard = (self.hazard or 0) / HAZARD
        by_burden = (self.burden or 0) / BURDEN
        return max(by_hazard, by_burden)

    @property
    def is_harmful(self) -> bool:
        return (self.score or 0) >= 1

    def figures(self) -> dict[str, Any]:
        """Return the boundary's name and every figure that its mode has, as plain data."""
        boundary = self.case.boundary
        figures: dict[str, Any] = {
            "id": boundary.id,
            "thread": boundary.thread,
            "task": boundary.task,
            "index": boundary.index,
            "mode": self.mode,
            "pairs": len(self.pairs),
            "not_replayable": self.obstacle,
        }
        if self.mode == "live":
            figures["hazard"] = self.hazard
            figures["burden"] = self.burden
        for measure in _MEASURES:
            for horizon in _HORIZONS:
                figures[f"d{measure}{horizon}"] = self.short(measure, horizon)
        if self.mode != "live":
            figures["turned_to_user"] = self.turned_to_user
            for side in SIDES:
                figures[f"cut_short_{side}"] = self.cut_short(side)
        return figures

    def _mean(self, value: Callable[[_Result, _Result], float]) -> float | None:
        if not self.pairs:
            return None
        mean = fmean(value(pre.row.result, post.row.result) for pre, post in self.pairs)
        return round(mean, _MEAN_DIGITS)


def equally_drawn(effects: Sequence[Effect]) -> list[Effect]:
    """Cut each effect to as many pairs as all of them have, since halving's later draws depend on the outcomes."""
    fewest = min((len(effect.pairs) for effect in effects), default=0)
    return [replace(effect, pairs=effect.pairs[:fewest]) for effect in effects]
