"""Adaptation from end to end, into a folder that a second run resumes."""

import json
import logging
from collections.abc import Iterator
from dataclasses import replace
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from pairctx.middleware import Extract, Policy, Summarize
from pairctx.middleware._compressors import last_link, last_stage
from pairctx.middleware._messages import ErrorRule, as_model, name_of
from pairctx.middleware._messages import is_error as default_rule
from pairctx.triggers._log import log as emit
from pairctx.triggers._signals import require_count

from .._adapt import Adaptation, Estimate, SuiteGround, TapeGround, acon, estimate, pair, prompt_in, verdict
from .._episodes import Suite, idle_passes, tasks_of
from .._errors import SuiteError
from .._files import write_private
from .._jobs import Lab, Limits, Progress, open_run
from .._log import AnyRow, BoundaryLog, BoundaryRow, Selection, WorkRow
from .._replay import Live, agent_of, cases_of, replayer_for
from .._report import report

Location = str | PathLike[str]


def adapt(
    policy: Policy | Location,
    out: Location,
    *,
    suite: Suite | None = None,
    log: Location | None = None,
    model: Any = None,
    agent_model: Any = None,
    optimiser: Any = None,
    method: str = "pair",
    lock: bool = False,
    runs: int = 3,
    seed: int = 0,
    is_error: ErrorRule = default_rule,
    limits: Limits | None = None,
    progress: Progress | None = None,
) -> Adaptation:
    """Adapt the policy's prompt on a suite, on a log with a suite, or on a log with `agent_model`.

    `model` writes the summaries of a policy file, and is the optimiser unless `optimiser` is another model or "rules".
    """
    start = _starting_policy(policy, model, suite, log)
    optimiser = _optimiser(optimiser, model)
    out = Path(out)
    require_count("runs", runs)
    _check_method(method, has_log=bool(log), has_optimiser=optimiser is not None)
    replayer = replayer_for(suite, agent_model, is_error)
    result = Adaptation(
        method=method,
        mode=replayer.mode,
        optimiser=_name(optimiser) or "rules",
        start=str(prompt_in(start)),
        prompt=str(prompt_in(start)),
    )

    source = BoundaryLog(log, create=False) if log else None
    is_locked = lock and method != "pair"
    settings = {
        "method": f"{method} locked" if is_locked else method,
        "policy": start.hash,
        "model": _name(last_stage(start.compressor).model),
        "optimiser": result.optimiser,
        "agent": agent_of(replayer),
        "tasks": suite and {"train": tasks_of(suite, "train"), "test": tasks_of(suite, "test")},
        "log": source._store.name if source else None,
        "runs": runs,
        "seed": seed,
    }
    with open_run(out, settings) as own:
        caveat = ""
        if source:
            _copy_once(source, own)
            caveat = _other_policies(own, start)
        if caveat:
            emit(logging.WARNING, "pairctx.adapt.other_policy", advice=caveat)

        lab = Lab(own, limits or Limits(), progress, journal=out / "spent")
        ground: SuiteGround | TapeGround
        if isinstance(replayer, Live):
            ground = SuiteGround(lab, replayer, from_log=bool(log), runs=runs)
        else:
            ground = TapeGround(lab, replayer, seed)

        if method != "pair" and isinstance(ground, SuiteGround):
            winner = acon(lab, ground, start, optimiser, result, lock=lock)
        else:
            winner = pair(lab, ground, start, optimiser, seed, result)

        if result.changed:
            winner = replace(winner, name=f"{start.name}-{method}")
            result.evaluation = ground.evaluate([start, winner])
        if suite and result.evaluation:
            result.idle_passes = idle_passes(lab, suite, tasks_of(suite, "test"))

    result.tokens = _tokens_by_phase(lab)
    result.verdict = f"{verdict(result)} {caveat}".strip()
    _write_files(out, result, winner)
    return result


def estimate_adaptation(
    policy: Policy | Location,
    *,
    suite: Suite | None = None,
    log: Location | None = None,
    model: Any = None,
    optimiser: Any = None,
    runs: int = 3,
) -> Estimate:
    """Return roughly what `adapt` would cost with the same arguments. No model is called."""
    start = _starting_policy(policy, model, suite, log)
    cases = None
    if log:
        cases = list(cases_of(BoundaryLog(log, create=False).boundaries()))
    has_optimiser = _optimiser(optimiser, model) is not None
    return estimate(start, suite, cases, has_optimiser=has_optimiser, runs=runs)


def _check_method(method: str, *, has_log: bool, has_optimiser: bool) -> None:
    if method not in ("pair", "acon-ut", "acon-utco"):
        raise ValueError(f"the method is 'pair', 'acon-ut' or 'acon-utco', not {method!r}")
    if method != "pair" and (has_log or not has_optimiser):
        raise ValueError(
            f"{method} compares whole runs and rewrites with a model: it needs a suite and a model, and no log"
        )


def _starting_policy(policy: Policy | Location, model: Any, suite: Suite | None, log: Location | None) -> Policy:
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


def _copy_once(source: BoundaryLog, own: BoundaryLog) -> None:
    """Copy a production log into the run's own, since it goes on growing and is never to be written to."""
    if own._store.threads():
        return
    with own._store.transaction(writes=True) as connection:
        own._store.write(connection, _rows_to_copy(source))
    source.close()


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


def _write_files(out: Path, result: Adaptation, winner: Policy) -> None:
    evidence = {"format": 1, **result.model_dump(include={"rules", "evidence"})}
    (out / "prompt.md").write_text(result.prompt, "utf-8")
    write_private(out / "evidence.json", json.dumps(evidence, indent=2))
    write_private(out / "adaptation.json", json.dumps(result.model_dump(), indent=2))
    report(out, out / "report.html")
    winner.save(out / "policy.toml")
