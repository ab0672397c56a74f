"""Run several policies on a suite's test tasks."""

import json
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from pairctx.middleware import Policy
from pairctx.triggers import RiskTrigger, TokenBudget, Trigger
from pairctx.triggers._rules import Combination
from pairctx.triggers._signals import require_count

from .._episodes import Comparison, Score, Suite, identity, idle_passes, name_of_suite, run_episodes, score, tasks_of
from .._errors import SuiteError
from .._files import write_private
from .._jobs import Lab, Limits, Progress, open_run
from .._report import report


def compare(
    suite: Suite,
    policies: Sequence[Policy | str | PathLike[str]],
    *,
    model: Any = None,
    runs: int = 3,
    budgets: Sequence[int] = (),
    out: str | PathLike[str] | None = None,
    limits: Limits | None = None,
    progress: Progress | None = None,
) -> Comparison:
    """Each policy against the first. With `out`, the run can be resumed, and leaves a report there."""
    require_count("runs", runs)
    if not policies:
        raise ValueError("give at least one policy")
    if not (tasks := tasks_of(suite, "test")):
        raise SuiteError("the suite has no 'test' tasks")
    given = [policy if isinstance(policy, Policy) else Policy.load(policy, model) for policy in policies]
    names = [policy.name for policy in given]
    given = [replace(p, name=f"{p.name} ({n})") if names.count(p.name) > 1 else p for n, p in enumerate(given, 1)]
    budgets = list(dict.fromkeys(budgets))
    swept = [(policy.name, variant) for policy in given for variant in _sweep(policy, budgets)]
    entrants = [variant for _, variant in swept]
    settings = {"suite": name_of_suite(suite), "tasks": tasks, "policies": list(map(identity, entrants)), "runs": runs}
    with nullcontext(out) if out else TemporaryDirectory() as folder, open_run(Path(folder), settings) as log:
        lab = Lab(log, limits or Limits(), progress, Path(folder) / "spent")
        scores = score(entrants, run_episodes(lab, "compare", suite, entrants, tasks, runs), runs)
        idle = idle_passes(lab, suite, tasks)
    comparison = Comparison(
        suite=name_of_suite(suite),
        policies=scores,
        series=[name for name, _ in swept],
        idle_passes=idle,
        findings=_findings(scores, len(tasks), idle),
        tokens=lab.spend.spent,
    )
    if out:
        write_private(Path(out) / "comparison.json", json.dumps(comparison.model_dump(), indent=2))
        report(out, Path(out) / "report.html")
    return comparison


def _sweep(policy: Policy, budgets: Sequence[int]) -> list[Policy]:
    """A policy with no budget, such as no compaction, runs once."""
    if all(_with_budget(policy.trigger, budget) is policy.trigger for budget in budgets):
        return [policy]
    return [replace(policy, trigger=_with_budget(policy.trigger, n), name=f"{policy.name} at {n}") for n in budgets]


def _with_budget(trigger: Trigger, budget: int) -> Trigger:
    if isinstance(trigger, TokenBudget):
        return replace(trigger, tokens=budget, fraction=None)
    if isinstance(trigger, RiskTrigger):
        return replace(trigger, tokens=budget, ceiling=max(budget + 1, trigger.ceiling * budget // trigger.tokens))
    if isinstance(trigger, Combination):
        parts = [_with_budget(part, budget) for part in trigger.of]
        if any(new is not old for new, old in zip(parts, trigger.of, strict=True)):
            return type(trigger)(*parts)
    return trigger


def _findings(scores: list[Score], tasks: int, idle: list[str]) -> list[str]:
    first, findings = scores[0], []
    for other in scores[1:]:
        gap = other.against_first["pass_hat"]
        judged = (
            "is within noise of"
            if gap.is_noise
            else "is more reliable than"
            if gap.mean > 0
            else "is less reliable than"
        )
        figures = f"Pass^{first.runs} {other.pass_hat[-1]:.2f} against {first.pass_hat[-1]:.2f}"
        findings.append(f"{other.name} {judged} {first.name} ({figures}).")
    findings += [
        f"{s.name} fell back to Extract() at {s.fallbacks / s.boundaries:.0%} of its boundaries."
        for s in scores
        if s.fallbacks
    ]
    if first.tasks < tasks:
        findings.append(f"Outages left out {tasks - first.tasks} of the {tasks} tasks, for every policy.")
    if idle:
        findings.append(
            f"Doing nothing passes {len(idle)} of the {tasks} tasks, which flatters every policy: {', '.join(idle)}."
        )
    return findings or [f"{first.name} has an accuracy of {first.accuracy:.2f}."]
