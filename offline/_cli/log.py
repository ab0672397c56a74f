"""pairctx log"""

from collections.abc import Iterable
from datetime import UTC, datetime
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer
from langchain_core.messages import SystemMessage

from pairctx.middleware._messages import as_data

from .._importers import is_database, stream_conversations
from .._log import BoundaryLog, Placeholders
from .log_tables import print_arms, print_boundaries, print_decisions
from .options import DEFAULT_LOG, AsJson, Log, PolicyName, Since, Threads, Until, moment, plain_errors, selection_of
from .terminal import print_json, print_json_array, print_view, say

app = typer.Typer(no_args_is_help=True, help="The boundary log.")


class By(StrEnum):
    boundary = "boundary"
    policy = "policy"
    decision = "decision"


@app.command("list")
@plain_errors()
def list_(
    log: Log = DEFAULT_LOG,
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
            print_rows = print_arms
        elif by is By.decision:
            rows = opened.decisions(selection)
            print_rows = print_decisions
        else:
            rows = (boundary.facts() for boundary in opened.boundaries(selection))
            print_rows = print_boundaries

        if as_json:
            print_json_array(rows)
        else:
            print_rows(rows)


@app.command()
@plain_errors()
def show(
    id: Annotated[str, typer.Argument(help="A boundary's id, or its beginning.")],
    log: Log = DEFAULT_LOG,
    as_json: AsJson = False,
) -> None:
    """Show one boundary: its facts, the views before and after it, and what followed."""
    with BoundaryLog(log, create=False) as opened:
        boundary = opened.boundary(id)
    if as_json:
        fields = {name: value for name, value in boundary if name != "snapshot"}
        print_json(as_data(fields) | boundary.facts())
        return

    for key, value in boundary.facts().items():
        if key != "summary":  # the view after the boundary shows it
            say(f"{key}: {value}")
    say(f"state: {boundary.state}")
    system = [SystemMessage(text) for text in boundary.system]
    print_view(f"Before: {boundary.tokens_before:,} tokens", [*system, *boundary.pre])
    print_view(f"After: {boundary.tokens_after:,} tokens", boundary.post)
    print_view("What followed", boundary.afterwards)


@app.command()
@plain_errors()
def export(
    out: Annotated[Path, typer.Option(help="The JSON Lines file to write.")],
    log: Log = DEFAULT_LOG,
    threads: Threads = None,
    policy: PolicyName = None,
    since: Since = None,
    until: Until = None,
    as_json: AsJson = False,
) -> None:
    """Write the log, or part of it, to a file that `import` restores."""
    with BoundaryLog(log, create=False) as opened:
        counts = opened.export(out, selection_of(threads, policy, since, until))
        _print_counts("Exported", counts, as_json=as_json)


@app.command("import")
@plain_errors()
def import_(
    file: Annotated[
        list[str],
        typer.Argument(help="One export, one checkpointer's file or URL, or files and folders of recorded runs."),
    ],
    log: Log = DEFAULT_LOG,
    messages_key: Annotated[str, typer.Option(help="Where a checkpointer's state holds the messages.")] = "messages",
    redact: Annotated[list[str] | None, typer.Option(help="Replace what this regex matches. May be repeated.")] = None,
    redact_key: Annotated[str, typer.Option(help="A secret for the placeholders.", envvar="PAIRCTX_REDACT_KEY")] = "",
    as_json: AsJson = False,
) -> None:
    """Add an export, recorded conversations or traces, or the threads of a LangGraph checkpointer."""
    is_database(file[0])  # fails on a missing file, before a log is made for it
    source = file[0] if len(file) == 1 else stream_conversations(file)
    placeholders = Placeholders(*redact, key=redact_key) if redact else None
    with BoundaryLog(log, redact=placeholders) as opened:
        counts = opened.import_from(source, messages_key)
        _print_counts("Added", counts, as_json=as_json)


@app.command()
@plain_errors()
def forget(
    names: Annotated[list[str] | None, typer.Argument(metavar="THREAD...")] = None,
    threads: Threads = None,
    log: Log = DEFAULT_LOG,
    as_json: AsJson = False,
) -> None:
    """Erase threads."""
    names = (names or []) + (threads or [])
    if not names:
        raise ValueError("name the threads to forget")
    with BoundaryLog(log, create=False) as opened:
        erased = opened.forget(*names)
        _print_counts("Erased", {"threads": erased}, as_json=as_json)


@app.command()
@plain_errors()
def prune(
    older_than: Annotated[str, typer.Option(help="An age (30d, 12h), or a UTC date.")],
    log: Log = DEFAULT_LOG,
    as_json: AsJson = False,
) -> None:
    """Erase the threads in which nothing has been recorded for a time."""
    cutoff = moment(older_than)
    with BoundaryLog(log, create=False) as opened:
        erased = opened.prune(datetime.now(UTC) - cutoff)
        _print_counts("Erased", {"threads": erased}, as_json=as_json)


def _print_counts(verb: str, counts: dict[str, int], *, as_json: bool) -> None:
    if as_json:
        print_json(counts)
        return
    sentences = [f"{name.capitalize()}: {count:,}." for name, count in counts.items()]
    say(f"{verb}. " + " ".join(sentences))
