"""pairctx replay"""

from typing import Annotated, Any

import typer

from .._episodes import load_suite
from .._jobs import Limits
from .._log import BoundaryLog
from .._replay import replay
from . import options
from .log import PolicyName, Since, Threads, Until, selection_of
from .terminal import print_json, print_table, progress_bar, say

_LABELS = {
    **{"hazard": "H", "burden": "B", "dE3": "dE", "dR3": "dR", "dU3": "dU"},
    **{"turned_to_user": "Turned to user", "cut_short_pre": "PRE cut short", "cut_short_post": "POST cut short"},
}


@options.plain_errors()
def command(
    log: options.Log = "pairctx.db",
    suite: options.SuiteSpec = None,
    agent_model: options.AgentModel = None,
    pairs: Annotated[
        int | None, typer.Option(help="Bring every boundary to this many pairs, in place of halving.")
    ] = None,
    threads: Threads = None,
    policy: PolicyName = None,
    since: Since = None,
    until: Until = None,
    error_pattern: options.ErrorPattern = None,
    max_tokens: options.MaxTokens = None,
    concurrency: options.Concurrency = 4,
    timeout: options.Timeout = 600,
    scheduler: options.Scheduler = None,
    seed: options.Seed = 0,
    as_json: options.AsJson = False,
) -> None:
    """Measure a log's boundaries: live with --suite, or on tape with --agent-model."""
    with BoundaryLog(log, create=False) as opened, progress_bar() as progress:
        figures = replay(
            opened,
            suite=load_suite(suite, agent_model) if suite else None,
            agent_model=None if suite else agent_model,
            pairs=pairs,
            selection=selection_of(threads, policy, since, until),
            is_error=options.error_rule(error_pattern),
            seed=seed,
            limits=Limits(max_tokens=max_tokens, concurrency=concurrency, timeout=timeout, scheduler=scheduler),
            progress=progress,
        ).figures()
    (print_json if as_json else _print)(figures)


def _print(figures: dict[str, Any]) -> None:
    say(f"{figures['mode'].title()} replay: {figures['scored']:,} scored, {figures['harmful']:,} harmful.")
    for reason, count in figures["not_replayable"].items():
        say(f"Not replayable: {count:,}, because {reason}.")
    if figures["incomplete_pairs"]:
        say(f"Pairs left out after an outage: {figures['incomplete_pairs']:,}. Run again to draw them.")
    if names := [name for name in _LABELS if name in figures["means"]]:
        rows = [
            [row["id"], row["thread"], *(row[name] for name in names)]
            for row in figures["boundaries"]
            if row["harmful"]
        ]
        say()
        print_table(
            ["Harmful", "Thread", *(_LABELS[name] for name in names)],
            [*rows, ["Mean of all", "", *map(figures["means"].get, names)]],
        )
        say("\ndE, dR and dU are over the first three actions.")
