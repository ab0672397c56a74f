"""pairctx adapt"""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from .._adapt import Adaptation, Estimate
from .._api import adapt, estimate_adaptation
from .._episodes import load_suite
from .._jobs import Limits
from . import options
from .terminal import print_json, print_scores, print_table, progress_bar, say


@options.plain_errors()
def command(
    policy: Annotated[Path, typer.Option(help="The policy whose prompt is the start.")],
    out: Annotated[Path, typer.Option(help="The folder for the results. Running again resumes.")],
    suite: options.SuiteSpec = None,
    log: Annotated[str | None, typer.Option(help="Take the boundaries from this log, in place of collecting.")] = None,
    model: Annotated[str | None, typer.Option(help="provider:model that summarises and optimises.")] = None,
    agent_model: options.AgentModel = None,
    optimiser: Annotated[str | None, typer.Option(help="Another provider:model to optimise with, or 'rules'.")] = None,
    method: Annotated[str, typer.Option(help="pair, or a baseline: acon-ut or acon-utco.")] = "pair",
    lock: Annotated[
        bool, typer.Option("--lock", help="Keep ACON to the prompt's structure, as PAIR always is.")
    ] = False,
    runs: options.Runs = options.DEFAULT_RUNS,
    error_pattern: options.ErrorPattern = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Estimate the cost, and call no model.")] = False,
    max_tokens: options.MaxTokens = None,
    concurrency: options.Concurrency = options.DEFAULT_CONCURRENCY,
    timeout: options.Timeout = options.DEFAULT_TIMEOUT,
    scheduler: options.Scheduler = None,
    seed: options.Seed = 0,
    as_json: options.AsJson = False,
) -> None:
    """Find the boundaries that did harm, and rewrite the compression prompt (PAIR)."""
    result = None
    with progress_bar() as progress:
        loaded = load_suite(suite, agent_model) if suite else None
        estimate = estimate_adaptation(policy, suite=loaded, log=log, model=model, optimiser=optimiser, runs=runs)
        if not dry_run:
            say(f"This may take about {estimate.total:,} tokens.", stderr=True)
            result = adapt(
                policy,
                out,
                suite=loaded,
                log=log,
                model=model,
                agent_model=None if suite else agent_model,
                optimiser=optimiser,
                method=method.lower(),
                lock=lock,
                runs=runs,
                seed=seed,
                limits=Limits(max_tokens=max_tokens, concurrency=concurrency, timeout=timeout, scheduler=scheduler),
                is_error=options.error_rule(error_pattern),
                progress=progress,
            )
    if result is None:
        _print_estimate(estimate, as_json=as_json)
    else:
        _print_adaptation(result, out, as_json=as_json)


def _print_estimate(estimate: Estimate, *, as_json: bool) -> None:
    if as_json:
        print_json({**asdict(estimate), "total": estimate.total})
        return
    print_table(["Phase", "Tokens"], [*estimate.tokens.items(), ("in all", estimate.total)])
    say(f"\nA rough estimate. It assumes {estimate.continuations:,} continuations, {estimate.assumptions}.")


def _print_adaptation(result: Adaptation, out: Path, *, as_json: bool) -> None:
    if as_json:
        print_json(result.model_dump())
        return
    say(f"{result.verdict}\n")
    for rule in result.rules:
        say(f"+ {rule.text}")
    if result.evaluation:
        say()
        print_scores(result.evaluation)
    say(f"\nSpent {sum(result.tokens.values()):,} tokens. The report and the policy are in {out}.")
