"""Adaptation from end to end, into a folder that a second run resumes."""

import json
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
from pairctx.triggers._signals import require_count

from .._errors import SuiteError
from .._files import write_private
from .._folder import open_run, spent_in
from .._log import BoundaryLog
from .._replay.cases import cases_of
from .._replay.lab import Lab, Limits, Progress
from .._replay.live import Live
from .._replay.suite import Suite, tasks_of
from .._replay.verify import agent_of, replayer_for
from .._report.page import report
from .._rows import WorkRow
from .._thread import Selection, Thread
from .estimate import Estimate, estimate
from .grounds import SuiteGround, TapeGround
from .pair import Adaptation, pair, prompt_in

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
    replayer = replayer_for(suite, agent_model, is_error)
    result = Adaptation(
        mode=replayer.mode,
        optimiser=_name(optimiser) or "rules",
        start=str(prompt_in(start)),
        prompt=str(prompt_in(start)),
    )
    source = BoundaryLog(log, create=False) if log else None
    settings = {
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
        lab = Lab(own, limits or Limits(), progress, spent_in(own))
        ground = (
            SuiteGround(lab, replayer, bool(log), runs)
            if isinstance(replayer, Live)
            else TapeGround(lab, replayer, seed)
        )
        winner = pair(lab, ground, start, optimiser, seed, result)
    result.tokens, result.verdict = {phase: sum(cost.values()) for phase, cost in lab.cost.items()}, _verdict(result)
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
    return estimate(start, suite, cases, _optimiser(optimiser, model) is not None, runs)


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


def _verdict(result: Adaptation) -> str:
    found, unchanged = result.verification, "so the prompt is unchanged."
    if not found["boundaries"]:
        return f"There was no boundary to learn from, {unchanged} Try a smaller budget."
    if not found["scored"]:
        reasons = "; ".join(list(found["not_replayable"])[:3])
        return f"No boundary could be replayed ({reasons}), {unchanged}"
    if not found["harmful"]:
        return f"No harmful boundary was found among {found['scored']}, {unchanged}"
    harm = f"{found['harmful']} of {found['scored']} boundaries were retained as harmful."
    if not result.changed:
        outcome = "No candidate beat the start" if result.selection else "No valid candidate was found"
        return f"{harm} {outcome}, {unchanged}"
    if result.mode == "tape":
        before, after = (result.selection[at].figures["dU3"] for at in (0, result.winner))
        return (
            f"{harm} On held-out threads the new prompt took dU from {before:.2f} to {after:.2f}. Tape has no reward, "
            "and those threads also chose the winner, so this is weaker evidence than a live run: try it as a canary."
        )
    if not result.evaluation:
        return f"{harm} A candidate won selection, but the suite has no test tasks to evaluate it on."
    start, winner = result.evaluation
    gap = winner.against_first["pass_hat"]
    judgement = "which is within noise" if gap.is_noise else "a gain" if gap.mean > 0 else "a loss: do not deploy it"
    return (
        f"{harm} On {winner.tasks} held-out tasks the new prompt took Pass^{winner.runs} from {start.pass_hat[-1]:.2f} "
        f"to {winner.pass_hat[-1]:.2f} (difference {gap.interval[0]:+.2f} to {gap.interval[1]:+.2f}, "
        f"p = {gap.p:.3f}), {judgement}."
    )
