"""The `pairctx` command."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer
from langchain_core.messages import convert_to_openai_messages

from pairctx.middleware import Compactor, Extract
from pairctx.triggers import TokenBudget

from ._conversations import read_conversations
from ._simulate import Simulation, simulate
from ._terminal import print_json, print_table, print_view, say

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]


@app.callback()
def main() -> None:
    """Context compaction for LangGraph agents."""
    logging.basicConfig(level=logging.WARNING, format="%(message)s")


@contextmanager
def plain_errors() -> Iterator[None]:
    """Bad input ends in one line that names the cause, not in a traceback."""
    try:
        yield
    except (ValueError, OSError) as error:
        say(f"error: {error}", stderr=True)
        raise typer.Exit(1) from None


@app.command("simulate")
@plain_errors()
def simulate_command(
    file: Annotated[Path, typer.Argument(help="Conversations, as JSON or JSON Lines.")],
    budget: Annotated[int, typer.Option(help="Tokens in the view, without system messages.")],
    model: Annotated[str | None, typer.Option(help="provider:model to summarise with. Default: Extract().")] = None,
    prompt: Annotated[Path | None, typer.Option(help="A compression prompt file.")] = None,
    timeout: Annotated[float, typer.Option(help="Seconds that one compaction may take.")] = 60,
    show: Annotated[int | None, typer.Option(min=1, help="Show the views before and after this boundary.")] = None,
    as_json: AsJson = False,
) -> None:
    """Run compaction over recorded conversations, with no agent model."""
    compactor = Compactor(model or Extract(), trigger=TokenBudget(budget), prompt=prompt, timeout=timeout)
    result = simulate(read_conversations(file), compactor)
    shown = result.boundaries[show - 1] if show and show <= len(result.boundaries) else None
    if as_json:
        views = {name: convert_to_openai_messages(getattr(shown, name)) for name in ("before", "after") if shown}
        print_json({"budget": budget, **result.figures(), **views})
    else:
        _print_simulation(result, budget)
    if shown and not as_json:
        say(f"\nBoundary {show}: conversation {shown.conversation}, after {shown.step} steps", "bold")
        print_view(f"Before: {shown.tokens_before:,} tokens", shown.before)
        print_view(f"After: {shown.tokens_after:,} tokens", shown.after)
    if show and not shown:
        raise ValueError(f"there is no boundary {show}: this run made {len(result.boundaries)}")


def _print_simulation(result: Simulation, budget: int) -> None:
    say(f"{result.conversations:,} conversations, {result.requests:,} requests, a budget of {budget:,} tokens\n")
    rows = [
        ("Boundaries", len(result.boundaries), 0),
        ("Peak tokens", result.peak_tokens, result.peak_tokens_uncompacted),
        ("Total tokens", result.total_tokens, result.total_tokens_uncompacted),
        ("Requests over budget", result.over_budget, result.over_budget_uncompacted),
        ("Needed ids in view", result.needed_ids_in_view, result.needed_ids),
    ]
    if result.compressor_calls:
        rows += [
            ("Compressor calls", result.compressor_calls, 0),
            ("Compressor tokens", result.compressor_tokens, 0),
            ("Fallbacks to Extract()", result.figures()["fallbacks"], 0),
        ]
    print_table(["", "Compacted", "No compaction"], rows)
    if result.needed_id_recall is not None:
        say(f"\nNeeded-id recall: {result.needed_id_recall:.1%}.")
        say("An id in view is necessary for success, and is not success.")
