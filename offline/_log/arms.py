"""Compare the policies that a log has seen."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

from .rows import BoundaryFacts, StepRow
from .thread import Selection, Thread

Arm = tuple[str, str, bool]

_COUNTS = (
    *("threads", "steps", "tokens", "boundaries", "deferred", "fallbacks", "compressor_tokens"),
    *("calls_after", "errors_after", "repeats_after", "outcomes"),
)


def compare_arms(threads: Iterable[Thread], selection: Selection) -> list[dict[str, Any]]:
    """A thread's outcome counts for the policy of its latest step, so that it counts once."""
    totals: dict[Arm, Counter[str]] = defaultdict(Counter)
    shadows: dict[Arm, dict[str, Counter[str]]] = defaultdict(lambda: defaultdict(Counter))
    outcomes: dict[Arm, float] = defaultdict(float)
    for thread in threads:
        steps = thread.of(StepRow, selection)
        for step in steps:
            arm = _arm(step)
            totals[arm].update(steps=1, tokens=step.tokens, deferred=int(step.deferred))
            for name, verdict in step.shadows.items():
                differs = verdict.compact != step.decision.compact
                shadows[arm][name].update(steps=1, yes=int(verdict.compact), differs=int(differs))
        for boundary in thread.boundaries(selection):
            spent = boundary.usage["input_tokens"] + boundary.usage["output_tokens"]
            totals[_arm(boundary)].update(
                boundary._aftermath, boundaries=1, fallbacks=int(boundary.fallback is not None), compressor_tokens=spent
            )
        for arm in {_arm(step) for step in steps}:
            totals[arm]["threads"] += 1
        # A simulation has no bearing on how the thread ended.
        for last in [step for step in thread.of(StepRow) if not step.simulated][-1:]:
            if thread.outcome is not None and selection._takes(last):
                totals[_arm(last)]["outcomes"] += 1
                outcomes[_arm(last)] += thread.outcome
    return [
        {
            "policy": arm[0],
            "policy_hash": arm[1],
            "simulated": arm[2],
            **{name: total[name] for name in _COUNTS},
            "mean_outcome": outcomes[arm] / total["outcomes"] if total["outcomes"] else None,
            "shadows": {name: dict(counts) for name, counts in shadows[arm].items()},
        }
        for arm, total in sorted(totals.items(), key=lambda item: -item[1]["steps"])
    ]


def _arm(row: StepRow | BoundaryFacts) -> Arm:
    return row.policy, row.policy_hash, row.simulated
