"""The tables that `pairctx log` prints."""

import json
from collections.abc import Iterable
from itertools import islice
from typing import Any, NamedTuple

from .._review import CanaryVerdict, Measure
from .._simulation import spent_in_words
from .terminal import print_table, say

_MOST_ROWS = 200
_LONGEST_REASON = 36
_WHOLE_FROM = 100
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


class _Period(NamedTuple):
    since: str
    until: str | None
    status: str
    names: list[str]


def version_shown(view_version: int | None) -> str:
    return "earlier" if view_version is None else str(view_version)


def print_boundaries(rows: Iterable[dict[str, Any]]) -> None:
    _print_first_rows(_BOUNDARY_COLUMNS, map(_with_short_reason, rows))


def _with_short_reason(row: dict[str, Any]) -> dict[str, Any]:
    """A reason may be a whole sentence, which `log show` prints."""
    reason = row["reason"]
    return row if len(reason) <= _LONGEST_REASON else row | {"reason": f"{reason[: _LONGEST_REASON - 1]}…"}


def print_decisions(rows: Iterable[dict[str, Any]]) -> None:
    _print_first_rows(_DECISION_COLUMNS, map(_describe_decision, rows))


def print_arms(rows: Iterable[dict[str, Any]]) -> None:
    """Print a column for each policy, and below the table its failures and its shadows."""
    arms = list(rows)
    if not arms:
        say("Nothing in the log matches.")
        return
    columns = [_figures_of(arm) for arm in arms]
    table = [[label, *(column[label] for column in columns)] for label in columns[0]]
    table += _outcome_rows("outcome", arms)
    for name in sorted({name for arm in arms for name in arm["named_outcomes"]}):
        table += _outcome_rows(f"outcome {name}", [arm["named_outcomes"].get(name, {}) for arm in arms])
    print_table(["", *map(_arm_heading, arms)], table)

    for arm in arms:
        if arm["failures"]:
            kinds = ", ".join(f"{kind} {count:,}" for kind, count in arm["failures"].items())
            say(f"Failed calls under {arm['policy']}: {kinds}.")
        for name, counts in arm["shadows"].items():
            threads = arm["shadow_threads"][name]
            say(
                f"Shadow {name} said yes at {counts['yes']:,} of {counts['steps']:,} steps, "
                f"and differed from {arm['policy']} at {counts['differs']:,}. "
                f"It would touch {threads['touched']:,} of {threads['threads']:,} threads."
            )


def print_verdict(found: CanaryVerdict) -> None:
    say(found, style="bold")
    if found.measures:
        headings = ["", found.control.name, found.canary.name, "Difference", "Threads", "The canary is"]
        print_table(headings, map(_measure_row, found.measures), left_columns=1)
    if found.measures and found.since and found.until:
        period = f"from {found.since:%Y-%m-%d %H:%M} to {found.until:%Y-%m-%d %H:%M} UTC"
        say(f"Compared {period}. View version: {version_shown(found.view_version)}.")
    say(
        f"Threads left out: {found.mixed:,} that also saw another policy or version of the view, "
        f"and {found.outside:,} that did not run wholly while both arms did, at one share and version."
    )
    if found.measures and found.estimated_calls:
        say(f"The provider's usage is not known for {found.estimated_calls:,} calls, so their cost is estimated.")


def print_policies(policies: list[dict[str, Any]], *, in_full: bool) -> None:
    if not policies:
        say("The log holds no policy yet.")
        return
    periods = []
    for policy in policies:
        names = [policy["name"], policy["hash"], version_shown(policy["view_version"]), ", ".join(policy["prompts"])]
        for period in policy["in_force"]:
            share = period["canary_share"]
            status = "in force" if share is None else f"canary, {share * 100:g}%"
            periods.append(_Period(period["since"], period["until"], status, names))
        for period in policy["withdrawn"]:
            periods.append(_Period(period["since"], period["until"], "withdrawn", names))
        if not policy["in_force"]:
            periods.append(_Period(policy["first_seen"], None, "first seen", names))
    rows = []
    for since, until, status, names in sorted(periods, key=lambda period: period.since):
        rows.append([*names, status, _to_the_second(since), _to_the_second(until or "")])
    print_table(["Policy", "Hash", "View", "Prompt", "Status", "Since (UTC)", "Until"], rows)
    if not in_full:
        return

    for policy in {policy["hash"]: policy for policy in policies}.values():
        say(f"\n=== Policy {policy['hash']} ===", style="bold")
        say(json.dumps(policy["settings"], indent=2, ensure_ascii=False))
        for hash, text in policy["prompts"].items():
            say(f"\n=== Prompt {hash} ===", style="bold")
            say(text)


def _figures_of(arm: dict[str, Any]) -> dict[str, Any]:
    """Arms differ in size, so all but the sizes and the money are rates."""
    return {
        "Hash": arm["policy_hash"],
        "View version": version_shown(arm["view_version"]),
        "Threads": arm["threads"],
        "  that also saw another policy or version": arm["mixed_threads"],
        "Steps": arm["steps"],
        "Boundaries": arm["boundaries"],
        "Failed calls": _percent(arm["failed_calls"], arm["watched_calls"]),
        "Spent": spent_in_words(arm["dollars"], arm["cost"]),
        "Saved, against no compaction": spent_in_words(arm["dollars_saved"], arm["saved"]),
        "Tokens a view": _each(arm["tokens"], arm["steps"]),
        "Steps with a boundary": _percent(arm["boundaries"], arm["steps"]),
        "Steps deferred": _percent(arm["deferred"], arm["steps"]),
        "Fallbacks": _percent(arm["fallbacks"], arm["boundaries"]),
        "Seconds of waiting a boundary": arm["mean_wait"],
        "Compressor tokens a boundary": _each(arm["compressor_tokens"], arm["boundaries"]),
        "Errors just after a boundary": _percent(arm["errors_after"], arm["calls_after"]),
        "Repeats just after a boundary": _percent(arm["repeats_after"], arm["calls_after"]),
        "Tokens read again after a boundary": _each(arm["reread_tokens"], arm["boundaries"]),
    }


def _outcome_rows(label: str, arms: list[dict[str, Any]]) -> list[list[Any]]:
    """Return the rows for one outcome, or none if no thread has it."""
    keys = {}
    is_mixed = any(arm.get("mixed_outcomes") for arm in arms)
    if is_mixed or any(arm.get("outcomes") for arm in arms):
        keys[f"Mean {label}"] = "mean_outcome"
        keys["  threads behind it"] = "outcomes"
    if is_mixed:
        keys["  mean of those that saw another policy or version"] = "mean_mixed_outcome"
    return [[heading, *(arm.get(key) for arm in arms)] for heading, key in keys.items()]


def _percent(count: int, total: int) -> str | None:
    return f"{count / total:.1%}" if total else None


def _each(amount: int, count: int) -> int | None:
    return round(amount / count) if count else None


def _measure_row(measure: Measure) -> list[str]:
    form = ",.0f" if max(abs(measure.control), abs(measure.canary)) >= _WHOLE_FROM else ".3g"
    difference = f"{measure.canary - measure.control:+{form}}"
    if measure.interval:
        low, high = measure.interval
        difference += f" [{low:+{form}}, {high:+{form}}]"
    threads = "{:,} and {:,}".format(*measure.threads)
    return [measure.name, f"{measure.control:{form}}", f"{measure.canary:{form}}", difference, threads, measure.verdict]


def _to_the_second(time: str) -> str:
    return time[:_TIME_TO_THE_SECOND]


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
        cells = row | {"time": _to_the_second(row["time"])}
        table.append([cells[key] for key in columns])
    if not table:
        say("Nothing in the log matches.")
        return

    print_table(list(columns.values()), table)
    if next(remaining, None):
        say(f"Only the first {_MOST_ROWS} are shown. Narrow the list, or use --json.")
