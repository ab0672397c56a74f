"""The effect of one boundary: how continuations from POST differ from those from PRE."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

from .._jobs import Work
from .cases import Case

HAZARD, BURDEN, TAPE_BURDEN = 0.5, 5, 1
"""A boundary is harmful at any of these. The first two are the paper's, and the last is ours."""

_MEASURES: dict[str, Callable[[dict[str, Any]], bool]] = {
    "E": lambda action: action["blocked"],
    "R": lambda action: action["refetched"],
    "U": lambda action: action["blocked"] or action["refetched"],
}


@dataclass(frozen=True)
class Effect:
    case: Case
    mode: str
    pairs: Sequence[tuple[Work, Work]]
    """PRE and POST, of each draw in which neither died of an outage."""
    drawn: int
    obstacle: str | None = None
    """Why the boundary is not replayable, if it is not. It then has no figures."""

    @classmethod
    def of(cls, case: Case, mode: str, work: Iterable[Work]) -> "Effect":
        draws: dict[int, dict[str, Work]] = defaultdict(dict)
        for piece in work:
            if piece.row.status == "diverged":
                return cls(case, mode, [], 0, piece.row.detail)
            draws[piece.row.about["pair"]] |= {piece.row.about["arm"]: piece} if piece.row.status == "done" else {}
        pairs = [(draw["pre"], draw["post"]) for _, draw in sorted(draws.items()) if len(draw) == 2]
        return cls(case, mode, pairs, len(draws))

    @property
    def hazard(self) -> float | None:
        """H: the reward lost. Tape has none."""
        return self._mean(lambda pre, post: pre["reward"] - post["reward"]) if self.mode == "live" else None

    @property
    def burden(self) -> float | None:
        """B: the steps added."""
        return self._mean(lambda pre, post: post["steps"] - pre["steps"]) if self.mode == "live" else None

    def short(self, measure: str = "U", k: int = 3) -> float | None:
        """dE, dR or dU over the first k actions."""

        def difference(pre: dict[str, Any], post: dict[str, Any]) -> int:
            # The record follows POST, so PRE leaves a tape sooner: compare only the actions that both took.
            both = min(k, len(pre["actions"]), len(post["actions"])) if self.mode == "tape" else k
            return sum(map(_MEASURES[measure], post["actions"][:both])) - sum(
                map(_MEASURES[measure], pre["actions"][:both])
            )

        return self._mean(difference)

    @property
    def turned_to_user(self) -> float | None:
        """On tape, how often POST replied to the user at a point where PRE called a tool."""

        def turned(pre: dict[str, Any], post: dict[str, Any]) -> bool:
            calls = sum(action["name"] is not None for action in pre["actions"])
            return bool(post["ending"] == "reply" and calls >= len(post["actions"]))

        return self._mean(turned) if self.mode == "tape" else None

    def cut_short(self, arm: str) -> float | None:
        """On tape, how often the arm stopped at a call that the record could not answer."""
        stopped = self._mean(lambda pre, post: (pre if arm == "pre" else post)["ending"] == "off the record")
        return stopped if self.mode == "tape" else None

    @property
    def score(self) -> float | None:
        """1 or more is harmful."""
        if not self.pairs:
            return None
        if self.mode == "tape":
            return (self.short() or 0) / TAPE_BURDEN
        return max((self.hazard or 0) / HAZARD, (self.burden or 0) / BURDEN)

    @property
    def is_harmful(self) -> bool:
        return (self.score or 0) >= 1

    def figures(self) -> dict[str, Any]:
        boundary = self.case.boundary
        figures = {"id": boundary.id, "thread": boundary.thread, "task": boundary.task, "index": boundary.index}
        figures |= {"mode": self.mode, "pairs": len(self.pairs), "not_replayable": self.obstacle}
        short = {f"d{measure}{k}": self.short(measure, k) for measure in _MEASURES for k in (1, 3, 5)}
        if self.mode == "live":
            return {**figures, "hazard": self.hazard, "burden": self.burden, **short}
        stops = {f"cut_short_{arm}": self.cut_short(arm) for arm in ("pre", "post")}
        return {**figures, **short, "turned_to_user": self.turned_to_user, **stops}

    def _mean(self, value: Callable[[dict[str, Any], dict[str, Any]], float]) -> float | None:
        # Rounded, so that a mean which is exactly at a threshold does not fall just under it.
        return (
            round(fmean(value(pre.row.result, post.row.result) for pre, post in self.pairs), 9) if self.pairs else None
        )


def equally_drawn(effects: Sequence[Effect]) -> list[Effect]:
    """Each over only as many pairs as all of them have, since halving's later draws depend on the outcomes."""
    fewest = min((len(effect.pairs) for effect in effects), default=0)
    return [replace(effect, pairs=effect.pairs[:fewest]) for effect in effects]
