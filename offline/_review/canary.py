"""Say whether a canary is better than its control, worse, or undecided."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Literal

from .._log import MAIN_OUTCOME, Arm, BoundaryLog, Selection, Trial
from .intervals import LEAST_THREADS, Difference, Part, difference_of
from .stints import Pair, Stint, choose_pair, comparable, stints_in

Verdict = Literal["better", "worse", "undecided"]
Reading = Callable[[Stint], Part]

ALPHA = 0.05
"""The most often that two arms which are alike may ever be called better or worse."""


@dataclass(frozen=True)
class Measure:
    name: str
    decides: bool
    """Outcomes and failed calls decide the verdict. The others are for you to weigh."""
    control: float
    canary: float
    threads: tuple[int, int]
    """How many of the control's and of the canary's have this measure."""
    interval: tuple[float, float] | None
    """It bounds the canary's figure less the control's. It is None while the threads are too few, or all alike."""
    verdict: Verdict
    more_threads: int | None


@dataclass(frozen=True)
class CanaryVerdict:
    control: Arm
    canary: Arm
    verdict: Verdict
    more_threads: int | None
    """About how many more, of both arms together, it would take to decide if the differences stay as they are."""
    since: datetime | None
    until: datetime | None
    threads: tuple[int, int]
    mixed: int
    """Threads that also saw the other arm, a pause, or any other policy."""
    outside: int
    """Threads that ran, wholly or in part, while only one of the arms did, or across a change of the share."""
    estimated_calls: int
    """Calls whose cost is from our own count of their tokens."""
    measures: list[Measure]

    def __str__(self) -> str:
        names = f"{self.canary.name} against {self.control.name}"
        if self.verdict != "undecided":
            reasons = [measure.name for measure in self.measures if measure.decides and measure.verdict == self.verdict]
            return f"{names}: {self.verdict}, by {' and '.join(reasons)}."
        if not all(self.threads):
            return f"{names}: undecided. Each needs threads that saw it alone, from a time when both ran."
        if not any(measure.name.startswith("outcome") for measure in self.measures):
            return f"{names}: undecided. Record outcomes for the threads of both."
        if self.more_threads is not None:
            return f"{names}: undecided. If the difference stays, about {self.more_threads:,} more threads would tell."
        if min(self.threads) < LEAST_THREADS:
            return f"{names}: undecided. Each needs at least {LEAST_THREADS} threads."
        return f"{names}: undecided. The difference so far is too small for more threads to tell."


def judge_canary(
    log: BoundaryLog, selection: Selection | None = None, *, canary: str | None = None, control: str | None = None
) -> CanaryVerdict | None:
    """Compare two policies, each given by its name or hash. By default they are the latest canary and its control.

    Returns None if the log has fewer than two. The selection's times say when a thread must have begun.
    """
    selection = selection or Selection()
    if selection.policy is not None:
        raise ValueError("a comparison needs both policies: name them as canary and control")
    stints: list[Stint] = []
    for thread in log._threads(selection):
        stints += stints_in(thread)
    pair = choose_pair(stints, selection, canary=canary, control=control)
    if pair is None:
        return None

    chosen = comparable(stints, pair, selection)
    measures = _measures(chosen.stints, pair)
    canaries = len([stint for stint in chosen.stints if stint.arm == pair.canary])
    verdict = _overall(measures)
    needed = [measure.more_threads for measure in measures if measure.decides and measure.more_threads]
    return CanaryVerdict(
        control=pair.control,
        canary=pair.canary,
        verdict=verdict,
        more_threads=min(needed, default=None) if verdict == "undecided" else None,
        since=min((stint.start for stint in chosen.stints), default=None),
        until=max((stint.end for stint in chosen.stints), default=None),
        threads=(len(chosen.stints) - canaries, canaries),
        mixed=chosen.mixed,
        outside=chosen.outside,
        estimated_calls=sum(stint.cost.estimated_calls for stint in chosen.stints),
        measures=measures,
    )


def _measures(stints: list[Stint], pair: Pair) -> list[Measure]:
    outcomes = {}
    for name in sorted({name for stint in stints for name in stint.outcomes}):
        label = "outcome" if name == MAIN_OUTCOME else f"outcome {name}"
        outcomes[label] = partial(_outcome, name)
    deciding: dict[str, Reading] = {**outcomes, "failed calls": lambda stint: Part(stint.failed, stint.watched)}
    readings = deciding | _other_readings(stints)
    alpha = ALPHA / len(deciding)  # any one of them can give the verdict, so they share the risk

    measures = []
    for name, reading in readings.items():
        difference = _difference(stints, pair, reading)
        if difference is None:
            continue
        interval = difference.interval(alpha)
        verdict = _verdict(interval, more_is_better=name in outcomes)
        more = _in_all(difference, alpha, len(stints)) if verdict == "undecided" else None
        rates = (difference.control, difference.canary)
        measures.append(Measure(name, name in deciding, *rates, difference.threads, interval, verdict, more))
    return measures


def _other_readings(stints: list[Stint]) -> dict[str, Reading]:
    readings: dict[str, Reading] = {}
    if all(stint.cost.dollars is not None for stint in stints):
        readings["cost a thread, in dollars"] = lambda stint: Part(stint.cost.dollars or 0)
    else:
        readings["cost a thread, in input tokens"] = lambda stint: Part(stint.cost.tokens)
    readings["tokens a view"] = lambda stint: Part(stint.tokens, stint.calls)
    readings["calls a thread"] = lambda stint: Part(stint.calls)
    readings["seconds of waiting a thread"] = lambda stint: Part(stint.wait)
    return readings


def _outcome(name: str, stint: Stint) -> Part:
    return Part(stint.outcomes[name]) if name in stint.outcomes else Part(0, out_of=0)


def _difference(stints: list[Stint], pair: Pair, reading: Reading) -> Difference | None:
    strata: dict[Trial | None, tuple[list[Part], list[Part]]] = defaultdict(lambda: ([], []))
    for stint in stints:
        part = reading(stint)
        control, canary = strata[stint.trial]
        if not part.out_of:
            continue
        if stint.arm == pair.canary:
            canary.append(part)
        else:
            control.append(part)
    return difference_of(list(strata.values()))


def _in_all(difference: Difference, alpha: float, threads: int) -> int | None:
    """Only some threads may get an outcome. The figure is rough, so it keeps two digits."""
    more = difference.more_threads(alpha)
    if more is None:
        return None
    return int(float(f"{more * threads / sum(difference.threads):.2g}"))


def _verdict(interval: tuple[float, float] | None, *, more_is_better: bool) -> Verdict:
    if interval is None or interval[0] <= 0 <= interval[1]:
        return "undecided"
    is_more = interval[0] > 0
    return "better" if is_more == more_is_better else "worse"


def _overall(measures: list[Measure]) -> Verdict:
    verdicts = {measure.verdict for measure in measures if measure.decides}
    if "worse" in verdicts:
        return "worse"
    return "better" if "better" in verdicts else "undecided"
