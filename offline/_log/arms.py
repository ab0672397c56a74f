"""Compare the policies that a log has seen."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

from .rows import BoundaryFacts, StepRow
from .selection import Selection
from .thread import Boundary, Thread

_COUNTS = (
    "threads",
    "steps",
    "tokens",
    "boundaries",
    "deferred",
    "fallbacks",
    "compressor_tokens",
    "calls_after",
    "errors_after",
    "repeats_after",
    "outcomes",
)


class Arm(NamedTuple):
    """One side of the comparison: a version of a policy, with its simulated use kept apart from its real use."""

    policy: str
    policy_hash: str
    simulated: bool

    @classmethod
    def of(cls, row: StepRow | BoundaryFacts) -> "Arm":
        return cls(row.policy, row.policy_hash, row.simulated)


class _Tally:
    """The running totals of one arm."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self._shadows: dict[str, dict[str, int]] = {}
        self._outcome_sum = 0.0

    def add_step(self, step: StepRow) -> None:
        self.counts["steps"] += 1
        self.counts["tokens"] += step.tokens
        if step.deferred:
            self.counts["deferred"] += 1
        for name, verdict in step.shadows.items():
            shadow = self._shadows.setdefault(name, {"steps": 0, "yes": 0, "differs": 0})
            shadow["steps"] += 1
            if verdict.compact:
                shadow["yes"] += 1
            if verdict.compact != step.decision.compact:
                shadow["differs"] += 1

    def add_boundary(self, boundary: Boundary) -> None:
        self.counts["boundaries"] += 1
        self.counts["compressor_tokens"] += boundary.usage["input_tokens"] + boundary.usage["output_tokens"]
        if boundary.fallback is not None:
            self.counts["fallbacks"] += 1
        self.counts.update(boundary._aftermath)

    def add_outcome(self, outcome: float) -> None:
        self.counts["outcomes"] += 1
        self._outcome_sum += outcome

    def figures(self) -> dict[str, Any]:
        figures: dict[str, Any] = {name: self.counts[name] for name in _COUNTS}
        outcomes = self.counts["outcomes"]
        figures["mean_outcome"] = self._outcome_sum / outcomes if outcomes else None
        figures["shadows"] = self._shadows
        return figures


def compare_arms(threads: Iterable[Thread], selection: Selection) -> list[dict[str, Any]]:
    """Return the totals of each arm, starting with the one that has the most steps."""
    tallies: dict[Arm, _Tally] = defaultdict(_Tally)
    for thread in threads:
        steps = thread.of(StepRow, selection)
        for step in steps:
            tallies[Arm.of(step)].add_step(step)
        for boundary in thread.boundaries(selection):
            tallies[Arm.of(boundary)].add_boundary(boundary)
        for arm in {Arm.of(step) for step in steps}:
            tallies[arm].counts["threads"] += 1

        # The outcome goes to one arm, so that it counts once. A simulation has no bearing on how the thread ended.
        last_step = thread.last_real_step()
        if last_step and thread.outcome is not None and selection._takes(last_step):
            tallies[Arm.of(last_step)].add_outcome(thread.outcome)

    busiest_first = sorted(tallies, key=lambda arm: -tallies[arm].counts["steps"])
    return [arm._asdict() | tallies[arm].figures() for arm in busiest_first]
