"""The tables that `pairctx log list` prints."""

from collections.abc import Iterable
from itertools import islice
from typing import Any

from .terminal import print_table, say

_MOST_ROWS = 200
_TIME_TO_THE_SECOND = len("2024-04-09T12:00:00")

# Each of these maps a key of a row to its heading.
_BOUNDARY_COLUMNS = {
    "id": "Id",
    "time": "Time (UTC)",
    "thread": "Thread",
    "policy": "Policy",
    "reason": "Reason",
    "tokens_before": "Before",
    "tokens_after": "After",
    "fallback": "Fallback",
}
_DECISION_COLUMNS = {
    "time": "Time (UTC)",
    "thread": "Thread",
    "step": "Step",
    "tokens": "Tokens",
    "deferred": "Deferred",
    "score": "Score",
    "drivers": "Drivers",
    "shadows": "Shadows that said yes",
}
_ARM_FIGURES = {
    "policy_hash": "Hash",
    "threads": "Threads",
    "steps": "Steps",
    "tokens": "Tokens in views",
    "boundaries": "Boundaries",
    "deferred": "Deferred",
    "fallbacks": "Fallbacks",
    "compressor_tokens": "Compressor tokens",
    "calls_after": "Calls just after a boundary",
    "errors_after": "  of which errors",
    "repeats_after": "  of which repeats",
    "outcomes": "Outcomes",
    "mean_outcome": "Mean outcome",
}


def print_boundaries(rows: Iterable[dict[str, Any]]) -> None:
    _print_first_rows(_BOUNDARY_COLUMNS, rows)


def print_decisions(rows: Iterable[dict[str, Any]]) -> None:
    _print_first_rows(_DECISION_COLUMNS, map(_describe_decision, rows))


def print_arms(rows: Iterable[dict[str, Any]]) -> None:
    """Print a column for each policy, and below the table a line for each shadow."""
    arms = list(rows)
    headings = [_arm_heading(arm) for arm in arms]
    table = []
    for key, label in _ARM_FIGURES.items():
        values = [arm[key] for arm in arms]
        table.append([label, *values])
    print_table(["", *headings], table)

    for arm in arms:
        for name, counts in arm["shadows"].items():
            say(
                f"Shadow {name} said yes at {counts['yes']:,} of {counts['steps']:,} steps, "
                f"and differed from {arm['policy']} at {counts['differs']:,}."
            )


def _arm_heading(arm: dict[str, Any]) -> str:
    name: str = arm["policy"]
    return f"{name} (simulated)" if arm["simulated"] else name


def _describe_decision(step: dict[str, Any]) -> dict[str, Any]:
    decision = step["decision"]
    said_yes = [name for name, verdict in step["shadows"].items() if verdict["compact"]]
    return {
        "time": step["time"],
        "thread": step["thread"],
        "step": step["step"],
        "tokens": step["features"]["tokens"],  # what the triggers saw, before any compaction
        "deferred": decision["reason"] if step["deferred"] else None,
        "score": decision["score"],
        "drivers": ", ".join(decision["drivers"]),
        "shadows": ", ".join(said_yes),
    }


def _print_first_rows(columns: dict[str, str], rows: Iterable[dict[str, Any]]) -> None:
    remaining = iter(rows)
    table = []
    for row in islice(remaining, _MOST_ROWS):
        cells = row | {"time": row["time"][:_TIME_TO_THE_SECOND]}
        table.append([cells[key] for key in columns])
    if not table:
        say("Nothing in the log matches.")
        return

    print_table(list(columns.values()), table)
    if next(remaining, None):
        say(f"Only the first {_MOST_ROWS} are shown. Narrow the list, or use --json.")
