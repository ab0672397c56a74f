"""Adaptation from end to end, into a folder that a second run resumes."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from pairctx.middleware import Compactor, Extract, Policy, Summarize
from pairctx.middleware._calls import is_error as default_rule
from pairctx.middleware._compressors import last_link, last_stage
from pairctx.middleware._messages import ErrorRule, as_model, name_of
from pairctx.triggers._log import log as emit
from pairctx.triggers._signals import require_count

from .._adapt import (
    LIVE_RACE,
    Adaptation,
    SuiteGround,
    TapeGround,
    acon,
    conclude,
    fingerprint,
    options_of,
    pair,
    prompt_in,
    rounds_for,
    suite_warnings,
    tape_warnings,
    verdict,
)
from .._episodes import Suite, tasks_of
from .._errors import SuiteError, require_offline_extra
from .._jobs import Lab, Limits, Progress, open_run, require_same_views, settings_in
from .._log import AnyRow, BoundaryLog, BoundaryRow, Selection, WorkRow
from .._replay import Live, agent_of, replayer_for, require_schedule
from .results import write_results

Location = str | PathLike[str]


def adapt(
    policy: Policy | Location,
    out: Location,
    *,
    suite: Suite | None = None,
    log: Location | None = None,
    model: Any = None,
    agent_model: Any = None,
    compactor: Compactor | None = None,
    tools: Sequence[Any] = (),
    optimiser: Any = None,
    method: str = "pair",
    lock: bool = False,
    schedule: str | None = None,
    accept: str = "proven",
    runs: int = 3,
    seed: int = 0,
    is_error: ErrorRule = default_rule,
    limits: Limits | None = None,
    progress: Progress | None = None,
) -> Adaptation:
    """Find the boundaries that did harm, and rewrite the compression prompt so that they would not (PAIR).

    Give a `suite`, a `log` with a `suite`, or a `log` with an `agent_model`. With a real model it can spend tens of
    millions of tokens, so call `estimate_adaptation` first.

    Args:
        policy: The policy whose prompt is the start, or the path of its file.
        out: The folder for `policy.toml`, `report.html` and the other results. Running again resumes.
        suite: Your tasks, on which boundaries are replayed live and prompts are tested.
        log: The path or URL of a log to take the boundaries from. Without one, they are collected by running the
            suite's training tasks.
        model: The chat model that writes the summaries for a policy file, or its name as "provider:model".
        agent_model: The agent's chat model or its name, for replay on tape where there is no suite.
        compactor: Your application's compactor. On tape, summaries are written again with its settings, such as
            `never_keep`.
        tools: Those of the agent's tools that only read, such as over a checkout. Tape runs them where the record has
            no answer.
        optimiser: The chat model that rewrites the prompt, or "rules" to do that with no model. By default it is
            `model`, or rules if there is none.
        method: Either "pair", or one of the baselines "acon-ut" and "acon-utco", which need a suite and a model.
        lock: Keeps a baseline to the prompt's structure, as PAIR always is.
        schedule: Either "lean", which samples boundaries and drops losing candidates early, or the paper's "halving".
            By default a new run is lean, and a resumed one keeps what it began with.
        accept: With "proven", the prompt changes only if held-out tasks show a gain. With "winner", the best candidate
            is accepted whatever they show, as in the paper.
        runs: How many times to run each test task.
        seed: Breaks ties, and picks what is held out.
        is_error: Is given a tool's message, and says whether the call failed. By default that is read from the call
            and its result: an error status, an exit code, a failed test, a refusal and the like.
        limits: How much the run may spend, and how much it does at once.
        progress: Is called with the phase, how many pieces are done, how many there are, and the tokens spent.
    """
    require_offline_extra("adapt")
    start = starting_policy(policy, model, suite, log)
    optimiser = _optimiser(optimiser, model)
    out = Path(out)
    require_count("runs", runs)
    _check_method(method, has_log=bool(log), has_optimiser=optimiser is not None)
    schedule = schedule or schedule_for(out)
    require_schedule(schedule)
    if accept not in ("proven", "winner"):
        raise ValueError(f"accept is 'proven' or 'winner', not {accept!r}")
    if compactor is not None and not isinstance(compactor, Compactor):
        raise ValueError(f"the compactor must be the application's Compactor, not a {type(compactor).__name__}")
    if compactor and suite:
        raise ValueError("a compactor is for tape: a suite's episodes give those settings as compactor_options")
    replayer = replayer_for(suite, agent_model, is_error, start.tool_kinds, tools)
    result = Adaptation(
        method=method,
        mode=replayer.mode,
        optimiser=_name(optimiser) or "rules",
        start=str(prompt_in(start)),
        prompt=str(prompt_in(start)),
        tool_kinds=dict(start.tool_kinds),
    )

    options = options_of(compactor) if compactor else {}
    settings = {
        "method": f"{method} locked" if lock and method != "pair" else method,
        "policy": start.hash,
        "model": _name(last_stage(start.compressor).model),
        "optimiser": result.optimiser,
        "agent": agent_of(replayer),
        "tasks": suite and {"train": tasks_of(suite, "train"), "test": tasks_of(suite, "test")},
        "runs": runs,
        "seed": seed,
        "schedule": schedule,
        "compactor": fingerprint(options) if options else None,
    }
    with _open(out, settings, log) as own:
        is_finished = (out / "adaptation.json").exists()
        if not is_finished:  # the lab would refuse too, but only after the candidates were paid for
            require_same_views(out)
        lab = Lab(own, limits or Limits(), progress, folder=out)
        ground: SuiteGround | TapeGround
        if isinstance(replayer, Live):
            rounds = rounds_for(schedule, LIVE_RACE)
            ground = SuiteGround(lab, replayer, from_log=bool(log), runs=runs, rounds=rounds)
            result.warnings = suite_warnings(replayer.suite)
        else:
            ground = TapeGround.of(lab, replayer, options, schedule, seed)
            result.warnings = tape_warnings(ground.learning, ground.held_out)
        for warning in result.warnings:
            emit(logging.WARNING, "pairctx.adapt.too_little_data", advice=warning)
        caveat = _other_policies(own, start) if log else ""
        if caveat:
            emit(logging.WARNING, "pairctx.adapt.other_policy", advice=caveat)

        if method != "pair" and isinstance(ground, SuiteGround):
            winner = acon(lab, ground, start, optimiser, result, lock=lock)
        else:
            winner = pair(lab, ground, start, optimiser, result, schedule=schedule, seed=seed)
        if result.winner:
            winner = replace(winner, name=f"{start.name}-{method}")
            conclude(ground, start, winner, result, needs_proof=accept == "proven")

    result.tokens = _tokens_by_phase(lab)
    result.verdict = f"{verdict(result)} {caveat}".strip()
    write_results(out, result, start, winner)
    return result


def schedule_for(out: Location) -> str:
    """Return the default schedule, which for a run that is under way is the one that it began with."""
    return str(settings_in(Path(out)).get("schedule", "lean"))


def _check_method(method: str, *, has_log: bool, has_optimiser: bool) -> None:
    if method not in ("pair", "acon-ut", "acon-utco"):
        raise ValueError(f"the method is 'pair', 'acon-ut' or 'acon-utco', not {method!r}")
    if method != "pair" and (has_log or not has_optimiser):
        raise ValueError(
            f"{method} compares whole runs and rewrites with a model: it needs a suite and a model, and no log"
        )


def starting_policy(policy: Policy | Location, model: Any, suite: Suite | None, log: Location | None) -> Policy:
    """Load the policy, and check that it can be adapted on what was given."""
    if suite is None and log is None:
        raise ValueError("give a suite to collect boundaries from, or a log that has some")
    if suite is not None and not tasks_of(suite, "train"):
        raise SuiteError("the suite has no 'train' tasks")
    start = policy if isinstance(policy, Policy) else Policy.load(policy, model)
    if not isinstance(last_link(start.compressor), Summarize | Extract):
        raise ValueError(
            f"{type(start.compressor).__name__} has no prompt to adapt: use the kind 'summary' or 'extract'"
        )
    start = replace(start, canary=None)
    with TemporaryDirectory() as scratch:
        start.save(Path(scratch) / "policy.toml")  # fail now, not once the tokens are spent
    return start


def _other_policies(log: BoundaryLog, start: Policy) -> str:
    """Return a warning if the log was not recorded under the starting policy, or else an empty string.

    The winner replaces the start, so a prompt or scope that production sets in code would be lost unnoticed.
    """
    hashes: set[str] = set()
    for thread in log._threads(Selection()):
        hashes.update(row.policy_hash for row in thread.of(BoundaryRow) if not row.simulated)
    if not hashes or start.hash in hashes:
        return ""
    return (
        f"The log was recorded under another policy ({', '.join(sorted(hashes))}) than the start ({start.hash}). "
        "To start from what your application runs, write it with compactor.policy.save()."
    )


def _optimiser(optimiser: Any, model: Any) -> Any:
    """Return the model that writes candidates, or None if code is to write them."""
    chosen = model if optimiser is None else optimiser
    if chosen is None or chosen == "rules":
        return None
    return as_model(chosen)


def _name(model: Any) -> str | None:
    if model is None:
        return None
    return name_of(model) or type(model).__name__


@contextmanager
def _open(out: Path, settings: dict[str, Any], log: Location | None) -> Iterator[BoundaryLog]:
    """Open the run's own log. A production log is copied into it once, since that grows and is never written to."""
    with (
        BoundaryLog(log, create=False) if log else nullcontext() as source,
        open_run(out, settings | {"log": source._store.name if source else None}) as own,
    ):
        if source and not own._store.threads():
            with own._store.transaction(writes=True) as connection:
                own._store.write(connection, _rows_to_copy(source))
        yield own


def _rows_to_copy(source: BoundaryLog) -> Iterator[AnyRow]:
    """Yield the rows of each thread that has a boundary. Its continuations come along, already paid for."""
    for thread in source._threads(Selection()):
        if not any(row.kind == "boundary" for row in thread.rows):
            continue
        for row in thread.rows:
            if isinstance(row, WorkRow):
                yield row.model_copy(update={"tokens": 0})
            else:
                yield row


def _tokens_by_phase(lab: Lab) -> dict[str, int]:
    totals = {phase: sum(cost.values()) for phase, cost in lab.cost.items()}
    return {phase: tokens for phase, tokens in totals.items() if tokens}
