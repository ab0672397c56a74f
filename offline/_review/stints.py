"""Choose the two arms to compare, and the threads in which they can be compared."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from .._log import Arm, BoundaryRow, CallRow, Selection, Thread, Trial
from .costs import Cost, cost_of


class Pair(NamedTuple):
    control: Arm
    canary: Arm


@dataclass(frozen=True, kw_only=True)
class Stint:
    """What one thread did under one policy."""

    thread: str
    arm: Arm
    arms: frozenset[Arm]
    """Every policy that the thread saw."""
    start: datetime
    end: datetime
    trials: list[Trial | None]
    """The canary that was running at each call, without repeats. The first release did not record it."""
    calls: int
    watched: int
    failed: int
    tokens: int
    wait: float
    cost: Cost
    outcomes: dict[str, float]

    @property
    def share(self) -> float | None:
        """The canary's share when the thread began."""
        return self.trials[0].share if self.trials and self.trials[0] else None


class Comparable(NamedTuple):
    stints: list[Stint]
    saw_both: int
    outside: int


def stints_in(thread: Thread) -> Iterator[Stint]:
    for arm in thread.arms:
        calls = [call for call in thread.calls if (call.policy, call.policy_hash) == arm]
        if not calls:
            continue
        recorded = [call for call in calls if isinstance(call, CallRow)]
        boundaries = [row for row in thread.of(BoundaryRow) if (row.policy, row.policy_hash) == arm]
        boundaries = [row for row in boundaries if not row.simulated]
        yield Stint(
            thread=thread.name,
            arm=arm,
            arms=frozenset(thread.arms),
            start=calls[0].time,
            end=calls[-1].time,
            trials=list(dict.fromkeys(call.trial for call in recorded)),
            calls=len(calls),
            watched=len([call for call in recorded if call.is_watched]),
            failed=len([call for call in recorded if call.error]),
            tokens=sum(call.tokens for call in calls),
            wait=sum(row.seconds for row in boundaries),
            cost=cost_of(calls, boundaries),
            outcomes=thread.outcomes,
        )


def choose_pair(stints: list[Stint], selection: Selection, *, canary: str | None, control: str | None) -> Pair | None:
    """Prefer the latest canary that was recorded as one. Else take the latest two policies, the older as control."""
    latest_first = sorted(stints, key=lambda stint: stint.end, reverse=True)
    for name in (canary, control):
        if name is not None and not any(name in stint.arm for stint in stints):
            raise ValueError(f"no thread ran under a policy with the name or hash {name!r}")
    latest_first = [stint for stint in latest_first if _began_in(stint, selection)]

    def fits(pair: Pair) -> bool:
        return pair.control != pair.canary and canary in (None, *pair.canary) and control in (None, *pair.control)

    for stint in latest_first:
        for pair in filter(None, map(_pair_of, reversed(stint.trials))):
            if fits(pair):
                return pair

    arms = list(dict.fromkeys(stint.arm for stint in latest_first))
    starts = {stint.arm: stint.start for stint in sorted(stints, key=lambda stint: stint.start, reverse=True)}
    for at, arm in enumerate(arms):
        for other in arms[:at]:
            older, newer = sorted([arm, other], key=starts.__getitem__)
            for pair in filter(fits, [Pair(older, newer), Pair(newer, older)]):
                return pair
    return None


def comparable(stints: list[Stint], pair: Pair, selection: Selection) -> Comparable:
    """Take the threads that saw one arm, and that ran wholly while both did.

    A rollback takes the canary's unfinished threads out of the comparison, so it must take the control's too.
    """
    of_pair = [stint for stint in stints if stint.arm in pair and _began_in(stint, selection)]
    saw_both = {stint.thread for stint in of_pair if stint.arms >= set(pair)}
    single = [stint for stint in of_pair if stint.thread not in saw_both]
    was_trial = any(_is_between(trial, pair) for stint in of_pair for trial in stint.trials)
    overlap = _overlap([stint for stint in stints if stint.arm in pair])

    chosen = []
    for stint in single:
        if was_trial and stint.trials:
            is_inside = all(_is_between(trial, pair) for trial in stint.trials)
        else:
            is_inside = overlap is not None and overlap[0] <= stint.start and stint.end <= overlap[1]
        if is_inside:
            chosen.append(stint)
    return Comparable(chosen, len(saw_both), len(single) - len(chosen))


def _overlap(stints: list[Stint]) -> tuple[datetime, datetime] | None:
    """Return the time from when both arms had begun until one was last used."""
    starts = []
    ends = []
    for arm in {stint.arm for stint in stints}:
        starts.append(min(stint.start for stint in stints if stint.arm == arm))
        ends.append(max(stint.end for stint in stints if stint.arm == arm))
    return (max(starts), min(ends)) if len(starts) > 1 else None


def _pair_of(trial: Trial | None) -> Pair | None:
    return Pair(trial.control, trial.canary) if trial else None


def _is_between(trial: Trial | None, pair: Pair) -> bool:
    return trial is not None and {trial.control, trial.canary} == set(pair)


def _began_in(stint: Stint, selection: Selection) -> bool:
    if selection.since and stint.start < selection.since.astimezone():
        return False
    return not selection.until or stint.start < selection.until.astimezone()
