"""Say, before anything is spent, why a run could not prove a gain."""

from collections.abc import Sequence

from .._episodes import FEWEST_TASKS, Suite, held_out_tasks, tasks_of
from .._replay import Case

_CANNOT_PROVE = f"It takes at least {FEWEST_TASKS} to prove a gain, so any winner of this run will be unproven."


def suite_warnings(suite: Suite) -> list[str]:
    warnings = []
    held_out = len(held_out_tasks(suite))
    shared = len(tasks_of(suite, "test")) - held_out
    if shared:
        warnings.append(f"Test tasks that are training tasks too, and so are left out of the test: {shared}.")
    if held_out < FEWEST_TASKS:
        warnings.append(f"The suite has {counted(held_out, 'held-out task')}. {_CANNOT_PROVE}")
    return warnings


def tape_warnings(learning: Sequence[Case], held_out: Sequence[Case]) -> list[str]:
    tasks = len({case.boundary.thread for case in held_out})
    if not learning or tasks >= FEWEST_TASKS:
        return []
    advice = (
        f"Give it boundaries from {2 * FEWEST_TASKS} tasks at the very least. "
        "Tasks that share a thread count as one, and so do copies of one conversation."
    )
    return [f"The log is enough for only {counted(tasks, 'held-out task')}. {_CANNOT_PROVE} {advice}"]


def fallback_warnings(cases: Sequence[Case]) -> list[str]:
    failed = [case for case in cases if case.boundary.fallback]
    if 2 * len(failed) <= len(cases):
        return []
    return [
        f"The summariser failed at {len(failed):,} of {len(cases):,} boundaries, so replaying them says little about "
        "its summaries. `pairctx log list` gives the causes."
    ]


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"
