"""Adaptation from end to end, into a folder that a second run resumes."""

import json
import logging
from dataclasses import replace
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from pairctx.middleware import Extract, Policy, Summarize
from pairctx.middleware._actions import ErrorRule
from pairctx.middleware._actions import is_error as default_rule
from pairctx.middleware._frame import name_of
from pairctx.middleware._summarize import as_model
from pairctx.triggers._log import log as emit
from pairctx.triggers._signals import require_count

from .._adapt import Adaptation, Estimate, SuiteGround, TapeGround, acon, estimate, pair, prompt_in, verdict
from .._episodes import Suite, idle_passes, tasks_of
from .._errors import SuiteError
from .._files import write_private
from .._jobs import Lab, Limits, Progress, open_run
from .._log import BoundaryLog, BoundaryRow, Selection, Thread, WorkRow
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
    start, optimiser, out = _start(policy, model, suite, log), _optimiser(optimiser, model), Path(out)
    require_count("runs", runs)
    if method not in ("pair", "acon-ut", "acon-utco"):
        raise ValueError(f"the method is 'pair', 'acon-ut' or 'acon-utco', not {method!r}")
    if method != "pair" and (log or optimiser is None):
        raise ValueError(
            f"{method} compares whole runs and rewrites with a model: it needs a suite and a model, and no log"
        )
    replayer = replayer_for(suite, agent_model, is_error)
    result = Adaptation(
        method=method,
        mode=replayer.mode,
        optimiser=_name(optimiser) or "rules",
        start=str(prompt_in(start)),
        prompt=str(prompt_in(start)),
    )
    source = BoundaryLog(log, create=False) if log else None
    settings = {
        "method": method + " locked" * (lock and method != "pair"),
        "policy": start.hash,
        "model": _name(getattr(start.compressor, "model", None)),
        "optimiser": result.optimiser,
        "agent": agent_of(replayer),
        "tasks": suite and {split: tasks_of(suite, split) for split in ("train", "test")},
        "log": source and source._store.name,
        "runs": runs,
        "seed": seed,
    }
    with open_run(out, settings) as own:
        if source:
            _copy_once(source, own)
        if caveat := _other_policies(own, start) if source else "":
            emit(logging.WARNING, "pairctx.adapt.other_policy", advice=caveat)
        lab = Lab(own, limits or Limits(), progress, out / "spent")
        ground = (
            SuiteGround(lab, replayer, from_log=bool(log), runs=runs)
            if isinstance(replayer, Live)
            else TapeGround(lab, replayer, seed)
        )
        if method != "pair" and isinstance(ground, SuiteGround):
            winner = acon(lab, ground, start, optimiser, result, lock=lock)
        else:
            winner = pair(lab, ground, start, optimiser, seed, result)
        if result.changed:
            winner = replace(winner, name=f"{start.name}-{method}")
            result.evaluation = ground.evaluate([start, winner])
        if suite and result.evaluation:
            result.idle_passes = idle_passes(lab, suite, tasks_of(suite, "test"))
    result.tokens, result.verdict = (
        {phase: sum(cost.values()) for phase, cost in lab.cost.items() if any(cost.values())},
        f"{verdict(result)} {caveat}".strip(),
    )
    (out / "prompt.md").write_text(result.prompt, "utf-8")
    write_private(
        out / "evidence.json", json.dumps({"format": 1, **result.model_dump(include={"rules", "evidence"})}, indent=2)
    )
    write_private(out / "adaptation.json", json.dumps(result.model_dump(), indent=2))
    report(out, out / "report.html")
    winner.save(out / "policy.toml")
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
    start = _start(policy, model, suite, log)
    cases = list(cases_of(BoundaryLog(log, create=False).boundaries())) if log else None
    return estimate(start, suite, cases, has_optimiser=_optimiser(optimiser, model) is not None, runs=runs)


def _start(policy: Policy | Location, model: Any, suite: Suite | None, log: Location | None) -> Policy:
    if suite is None and log is None:
        raise ValueError("give a suite to collect boundaries from, or a log that has some")
    if suite is not None and not tasks_of(suite, "train"):
        raise SuiteError("the suite has no 'train' tasks")
    start = policy if isinstance(policy, Policy) else Policy.load(policy, model)
    if not isinstance(start.compressor, Summarize | Extract):
        raise ValueError(
            f"{type(start.compressor).__name__} has no prompt to adapt: use the kind 'summary' or 'extract'"
        )
    start = replace(start, canary=None)
    with TemporaryDirectory() as scratch:
        start.save(Path(scratch) / "policy.toml")  # fail now, not once the tokens are spent
    return start


def _other_policies(log: BoundaryLog, start: Policy) -> str:
    """The winner replaces the start, so a prompt or scope that production sets in code would be lost unnoticed."""
    rows = (row for thread in log._threads(Selection()) for row in thread.of(BoundaryRow))
    hashes = {row.policy_hash for row in rows if not row.simulated}
    if not hashes or start.hash in hashes:
        return ""
    return (
        f"The log was recorded under another policy ({', '.join(sorted(hashes))}) than the start ({start.hash}). "
        "To start from what your application runs, write it with compactor.policy.save()."
    )


def _optimiser(optimiser: Any, model: Any) -> Any:
    chosen = model if optimiser is None else optimiser
    return None if chosen is None or chosen == "rules" else as_model(chosen)


def _name(model: Any) -> str | None:
    return None if model is None else name_of(model) or type(model).__name__


def _copy_once(source: BoundaryLog, own: BoundaryLog) -> None:
    """A production log goes on growing, and is never written to. Its continuations come along, already paid for."""
    if own._store.threads():
        return

    def rows(thread: Thread) -> list[Any]:
        has_boundaries = any(row.kind == "boundary" for row in thread.rows)
        return [
            r.model_copy(update={"tokens": 0}) if isinstance(r, WorkRow) else r for r in thread.rows if has_boundaries
        ]

    with own._store.transaction(writes=True) as connection:
        own._store.write(connection, (row for thread in source._threads(Selection()) for row in rows(thread)))
    source.close()
