"""Compare the policies that a log has seen."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

from ._rows import StepRow
from ._thread import Selection, Thread

_COUNTS = (
    *("threads", "steps", "tokens", "boundaries", "deferred", "fallbacks", "compressor_tokens"),
    *("calls_after", "errors_after", "repeats_after", "outcomes"),
)


def compare_arms(threads: Iterable[Thread], selection: Selection) -> list[dict[str, Any]]:
    """A thread's outcome counts for the policy of its latest step, so that it counts once."""
    totals: dict[tuple[str, bool], Counter[str]] = defaultdict(Counter)
    shadows: dict[tuple[str, bool], dict[str, Counter[str]]] = defaultdict(lambda: defaultdict(Counter))
    outcomes: dict[tuple[str, bool], float] = defaultdict(float)
    names: dict[tuple[str, bool], set[str]] = defaultdict(set)
    for thread in threads:
        steps = thread.of(StepRow, selection)
        for step in steps:
            arm = step.policy_hash, step.simulated
            names[arm].add(step.policy)
            totals[arm].update(steps=1, tokens=step.tokens, deferred=int(step.deferred))
            for name, verdict in step.shadows.items():
                differs = verdict.compact != step.decision.compact
                shadows[arm][name].update(steps=1, yes=int(verdict.compact), differs=int(differs))
        for boundary in thread.boundaries(selection):
            spent = boundary.usage["input_tokens"] + boundary.usage["output_tokens"]
            totals[boundary.policy_hash, boundary.simulated].update(
                boundary.aftermath, boundaries=1, fallbacks=int(boundary.fallback is not None), compressor_tokens=spent
            )
        for arm in {(step.policy_hash, step.simulated) for step in steps}:
            totals[arm]["threads"] += 1
        # A simulation has no bearing on how the thread ended.
        for last in [step for step in thread.of(StepRow) if not step.simulated][-1:]:
            if thread.outcome is not None and selection.takes(last):
                totals[last.policy_hash, False]["outcomes"] += 1
                outcomes[last.policy_hash, False] += thread.outcome
    return [
        {
            "policy": ", ".join(sorted(names[arm])),
            "policy_hash": arm[0],
            "simulated": arm[1],
            **{name: total[name] for name in _COUNTS},
            "mean_outcome": outcomes[arm] / total["outcomes"] if total["outcomes"] else None,
            "shadows": {name: dict(counts) for name, counts in shadows[arm].items()},
        }
        for arm, total in sorted(totals.items(), key=lambda item: -item[1]["steps"])
    ]
