"""pairctx simulate"""

from collections.abc import Iterable
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import typer

from pairctx.middleware import Compactor, Extract
from pairctx.middleware._messages import as_data
from pairctx.triggers import TokenBudget

from .._api import Simulation, simulate
from .._importers import Conversation, read_conversations
from .._log import BoundaryLog
from .options import AsJson, Model, plain_errors
from .terminal import print_json, print_table, print_view, say


@plain_errors()
def command(
    file: Annotated[Path | None, typer.Argument(help="Conversations, as JSON or JSON Lines.")] = None,
    budget: Annotated[int | None, typer.Option(help="Tokens in the view, without system messages.")] = None,
    policy: Annotated[Path | None, typer.Option(help="A policy file, in place of --budget and --prompt.")] = None,
    model: Model = None,
    prompt: Annotated[Path | None, typer.Option(help="A compression prompt file.")] = None,
    log: Annotated[str | None, typer.Option(help="Record the boundaries here. With no FILE, run its threads.")] = None,
    timeout: Annotated[float, typer.Option(help="Seconds that one compaction may take.")] = 60,
    show: Annotated[int | None, typer.Option(min=1, help="Show the views before and after this boundary.")] = None,
    as_json: AsJson = False,
) -> None:
    """Run compaction over recorded conversations, with no agent model. With no --model it uses Extract()."""
    if (budget is None) == (policy is None):
        raise ValueError("give either --budget or --policy")
    if not file and not log:
        raise ValueError("give a FILE of conversations, or a --log that holds some")

    trigger = None if budget is None else TokenBudget(budget)
    conversations: Iterable[Conversation] = read_conversations(file) if file else []
    log_or_nothing = BoundaryLog(log, create=bool(file)) if log else nullcontext()
    with log_or_nothing as recorder:
        compactor = Compactor(
            model or Extract(), trigger=trigger, policy=policy, prompt=prompt, timeout=timeout, recorder=recorder
        )
        if recorder and file:
            recorder.import_from(conversations)
        elif recorder:
            conversations = recorder.conversations()
        result = simulate(conversations, compactor)

    shown = None
    if show and show <= len(result.boundaries):
        shown = result.boundaries[show - 1]

    if as_json:
        figures = {"budget": budget, **result.figures()}
        if shown:
            figures["before"] = as_data(shown.before)
            figures["after"] = as_data(shown.after)
        print_json(figures)
    else:
        _print_simulation(result)
        if shown:
            say(f"\nBoundary {show}: conversation {shown.conversation}, after {shown.step} steps", style="bold")
            print_view(f"Before: {shown.tokens_before:,} tokens", shown.before)
            print_view(f"After: {shown.tokens_after:,} tokens", shown.after)

    if show and not shown:
        raise ValueError(f"there is no boundary {show}: this run made {len(result.boundaries)}")


def _print_simulation(result: Simulation) -> None:
    say(f"Conversations: {result.conversations:,}. Requests: {result.requests:,}.\n")
    rows = [
        ("Boundaries", len(result.boundaries), 0),
        ("Peak tokens", result.peak_tokens, result.peak_tokens_uncompacted),
        ("Total tokens", result.total_tokens, result.total_tokens_uncompacted),
        ("Requests over budget", result.over_budget, result.over_budget_uncompacted),
        ("Needed ids in view", result.needed_ids_in_view, result.needed_ids),
        ("Needed details in view", result.needed_details_in_view, result.needed_details),
        ("Quoted lines in view", result.quoted_lines_in_view, result.quoted_lines),
        ("Cost in input tokens", round(result.cost), round(result.cost_uncompacted)),
    ]
    if result.compressor_calls:
        rows += [
            ("Compressor calls", result.compressor_calls, 0),
            ("Compressor tokens", result.compressor_tokens, 0),
            ("Fallbacks to Extract()", result.figures()["fallbacks"], 0),
        ]
    print_table(["", "Compacted", "No compaction"], rows)
    _print_shares(result)


def _print_shares(result: Simulation) -> None:
    if result.relative_cost is not None:
        say(f"\nCost with prompt caching: {result.relative_cost:.2f} times that of no compaction.")
    recalls = {
        "Needed-id": result.needed_id_recall,
        "Needed-detail": result.needed_detail_recall,
        "Quoted-line": result.quoted_line_recall,
    }
    for name, recall in recalls.items():
        if recall is not None:
            say(f"{name} recall: {recall:.1%}.")
    if result.needed_ids or result.needed_details or result.quoted_lines:
        say("A value in view is necessary for success, and is not success.")
