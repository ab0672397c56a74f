"""pairctx log"""

from collections.abc import Iterable
from datetime import UTC, datetime
from enum import StrEnum
from itertools import islice
from pathlib import Path
from typing import Annotated, Any

import typer
from langchain_core.messages import SystemMessage

from pairctx.middleware._data import as_data

from .._importers import is_database
from .._log import BoundaryLog, Placeholders, Selection
from .options import AsJson, Log, moment, plain_errors
from .terminal import print_json, print_json_array, print_table, print_view, say

app = typer.Typer(no_args_is_help=True, help="The boundary log.")

_DEFAULT = "pairctx.db"
_MOST_ROWS = 200
Threads = Annotated[list[str] | None, typer.Option("--thread", help="Only this thread. May be repeated.")]
PolicyName = Annotated[str | None, typer.Option(help="Only the policy with this name or hash.")]
Since = Annotated[str | None, typer.Option(help="From this UTC date or time, or this long ago (7d, 12h).")]
Until = Annotated[str | None, typer.Option(help="Before this UTC date or time, or this long ago.")]


class By(StrEnum):
    boundary = "boundary"
    policy = "policy"
    decision = "decision"


@app.command("list")
@plain_errors()
def list_(
    log: Log = _DEFAULT,
    by: Annotated[By, typer.Option(case_sensitive=False, help="What a row stands for.")] = By.boundary,
    threads: Threads = None,
    policy: PolicyName = None,
    since: Since = None,
    until: Until = None,
    as_json: AsJson = False,
) -> None:
    """List boundaries, compare policies, or list deferred and shadow decisions."""
    selection = selection_of(threads, policy, since, until)
    with BoundaryLog(log, create=False) as opened:
        rows: Iterable[dict[str, Any]]
        if by is By.policy:
            rows = opened.by_policy(selection)
        elif by is By.decision:
            rows = opened.decisions(selection)
        else:
            rows = (boundary.facts() for boundary in opened.boundaries(selection))
        printer = {By.boundary: _print_boundaries, By.policy: _print_arms, By.decision: _print_decisions}[by]
        (print_json_array if as_json else printer)(rows)


@app.command()
@plain_errors()
def show(
    id: Annotated[str, typer.Argument(help="A boundary's id, or its beginning.")],
    log: Log = _DEFAULT,
    as_json: AsJson = False,
) -> None:
    """Show one boundary: its facts, the views before and after it, and what followed."""
    with BoundaryLog(log, create=False) as opened:
        boundary = opened.boundary(id)
    if as_json:
        print_json(as_data({name: value for name, value in boundary if name != "snapshot"}) | boundary.facts())
        return
    for key, value in (boundary.facts() | {"state": boundary.state}).items():
        if key != "summary":
            say(f"{key}: {value}")
    system = list(map(SystemMessage, boundary.system))
    print_view(f"Before: {boundary.tokens_before:,} tokens", [*system, *boundary.pre])
    print_view(f"After: {boundary.tokens_after:,} tokens", boundary.post)
    print_view("What followed", boundary.afterwards)


@app.command()
@plain_errors()
def export(
    out: Annotated[Path, typer.Option(help="The JSON Lines file to write.")],
    log: Log = _DEFAULT,
    threads: Threads = None,
    policy: PolicyName = None,
    since: Since = None,
    until: Until = None,
    as_json: AsJson = False,
) -> None:
    """Write the log, or part of it, to a file that `import` restores."""
    with BoundaryLog(log, create=False) as opened:
        _report("Exported", opened.export(out, selection_of(threads, policy, since, until)), as_json)


@app.command("import")
@plain_errors()
def import_(
    file: Annotated[str, typer.Argument(help="An export, conversations, or a checkpointer's file or URL.")],
    log: Log = _DEFAULT,
    messages_key: Annotated[str, typer.Option(help="Where a checkpointer's state holds the messages.")] = "messages",
    redact: Annotated[list[str] | None, typer.Option(help="Replace what this regex matches. May be repeated.")] = None,
    redact_key: Annotated[str, typer.Option(help="A secret for the placeholders.", envvar="PAIRCTX_REDACT_KEY")] = "",
    as_json: AsJson = False,
) -> None:
    """Add an export, recorded conversations, or the threads of a LangGraph checkpointer."""
    is_database(file)  # fails on a missing file, before a log is made for it
    with BoundaryLog(log, redact=Placeholders(*redact, key=redact_key) if redact else None) as opened:
        _report("Added", opened.import_from(file, messages_key), as_json)


@app.command()
@plain_errors()
def forget(
    names: Annotated[list[str] | None, typer.Argument(metavar="THREAD...")] = None,
    threads: Threads = None,
    log: Log = _DEFAULT,
    as_json: AsJson = False,
) -> None:
    """Erase threads."""
    if not (names := [*(names or []), *(threads or [])]):
        raise ValueError("name the threads to forget")
    with BoundaryLog(log, create=False) as opened:
        _report("Erased", {"threads": opened.forget(*names)}, as_json)


@app.command()
@plain_errors()
def prune(
    older_than: Annotated[str, typer.Option(help="An age (30d, 12h), or a UTC date.")],
    log: Log = _DEFAULT,
    as_json: AsJson = False,
) -> None:
    """Erase the threads in which nothing has been recorded for a time."""
    cutoff = moment(older_than)
    with BoundaryLog(log, create=False) as opened:
        _report("Erased", {"threads": opened.prune(datetime.now(UTC) - cutoff)}, as_json)


def selection_of(threads: list[str] | None, policy: str | None, since: str | None, until: str | None) -> Selection:
    return Selection(threads or (), policy, moment(since) if since else None, moment(until) if until else None)


def _report(verb: str, counts: dict[str, int], as_json: bool) -> None:
    if as_json:
        print_json(counts)
    else:
        say(f"{verb}. " + " ".join(f"{name.capitalize()}: {count:,}." for name, count in counts.items()))


def _print_rows(columns: dict[str, str], rows: Iterable[dict[str, Any]]) -> None:
    remaining = iter(rows)
    shown = [[row[key][:19] if key == "time" else row[key] for key in columns] for row in islice(remaining, _MOST_ROWS)]
    print_table(list(columns.values()), shown) if shown else say("Nothing in the log matches.")
    if next(remaining, None):
        say(f"Only the first {_MOST_ROWS} are shown. Narrow the list, or use --json.")


def _print_boundaries(rows: Iterable[dict[str, Any]]) -> None:
    columns = {"id": "Id", "time": "Time (UTC)", "thread": "Thread", "policy": "Policy", "reason": "Reason"}
    _print_rows(columns | {"tokens_before": "Before", "tokens_after": "After", "fallback": "Fallback"}, rows)


def _print_decisions(rows: Iterable[dict[str, Any]]) -> None:
    columns = {"time": "Time (UTC)", "thread": "Thread", "step": "Step", "tokens": "Tokens"}
    described = (
        row
        | {"held": row["decision"]["reason"] if row["deferred"] else None, "score": row["decision"]["score"]}
        | {"tokens": row["features"]["tokens"]}  # what the triggers saw, before any compaction
        | {"drivers": ", ".join(row["decision"]["drivers"])}
        | {"yes": ", ".join(name for name, verdict in row["shadows"].items() if verdict["compact"])}
        for row in rows
    )
    _print_rows(
        columns | {"held": "Deferred", "score": "Score", "drivers": "Drivers", "yes": "Shadows that said yes"},
        described,
    )


def _print_arms(rows: Iterable[dict[str, Any]]) -> None:
    arms = list(rows)
    labels = {
        **{"policy_hash": "Hash", "threads": "Threads", "steps": "Steps", "tokens": "Tokens in views"},
        **{"boundaries": "Boundaries", "deferred": "Deferred", "fallbacks": "Fallbacks"},
        **{"compressor_tokens": "Compressor tokens", "calls_after": "Calls just after a boundary"},
        **{"errors_after": "  of which errors", "repeats_after": "  of which repeats"},
        **{"outcomes": "Outcomes", "mean_outcome": "Mean outcome"},
    }
    headings = [arm["policy"] + " (simulated)" * arm["simulated"] for arm in arms]
    print_table(["", *headings], [[label, *(arm[key] for arm in arms)] for key, label in labels.items()])
    for arm in arms:
        for name, counts in arm["shadows"].items():
            say(
                f"Shadow {name} said yes at {counts['yes']:,} of {counts['steps']:,} steps, "
                f"and differed from {arm['policy']} at {counts['differs']:,}."
            )
