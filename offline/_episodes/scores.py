"""How policies do on a suite's tasks, and whether a difference is more than noise."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from math import comb
from statistics import fmean, stdev

from pydantic import BaseModel

from pairctx.middleware import Policy

from .._errors import Stopped
from .runs import Run

Interval = tuple[float, float]


class Difference(BaseModel):
    """This policy's figure minus the first's, over the same tasks."""

    mean: float
    interval: Interval
    p: float
    """Of the exact two-sided sign test, on the tasks that differ."""

    @property
    def is_noise(self) -> bool:
        return self.p >= 0.05 or self.interval[0] <= 0 <= self.interval[1]


class Score(BaseModel):
    name: str
    policy_hash: str
    tasks: int
    runs: int
    accuracy: float
    """The share of runs that passed, which takes a reward of 1."""
    accuracy_sd: float
    """Between repeats of the whole set of tasks."""
    accuracy_interval: Interval
    pass_hat: list[float]
    """Pass^1 to Pass^runs."""
    pass_hat_interval: Interval
    pass_at: list[float]
    reward: float
    steps: float
    boundaries: float
    fallbacks: float
    """Boundaries a run at which `Extract()` stood in for the policy's compressor."""
    peak_input: float
    total_tokens: float
    against_first: dict[str, Difference] = {}


class Comparison(BaseModel):
    format: int = 1
    suite: str
    policies: list[Score]
    series: list[str]
    """For each of `policies`, the one that was given, before any sweep of its budget."""
    idle_passes: list[str]
    """The tasks on which doing nothing passes."""
    findings: list[str]
    tokens: int


def pass_hat(passed: Sequence[bool], k: int) -> float:
    """The chance that k of these runs all pass."""
    return comb(sum(passed), k) / comb(len(passed), k)


def pass_at(passed: Sequence[bool], k: int) -> float:
    """The chance that at least one of k of these runs passes."""
    return 1 - pass_hat([not run for run in passed], k)


def interval(values: Sequence[float], seed: int = 0) -> Interval:
    """The 95% percentile bootstrap of the mean, over tasks."""
    import numpy as np

    means = np.random.default_rng(seed).choice(values, (10_000, len(values))).mean(axis=1)
    low, high = np.percentile(means, [2.5, 97.5])
    return float(low), float(high)


def sign_test(differences: Sequence[float]) -> float:
    wins, losses = sum(d > 1e-9 for d in differences), sum(d < -1e-9 for d in differences)
    tail = sum(comb(wins + losses, n) for n in range(min(wins, losses) + 1))
    return min(1.0, 2 * tail / (1 << (wins + losses)))


def score(policies: Sequence[Policy], results: Sequence[Sequence[Run]], runs: int) -> list[Score]:
    """Only tasks for which every policy has all of its runs count, so an outage favours none."""
    grouped: list[dict[str, list[Run]]] = [defaultdict(list) for _ in policies]
    for by_task, result in zip(grouped, results, strict=True):
        for run in result:
            by_task[run.task].append(run)
    tasks = [task for task in list(grouped[0]) if all(len(by_task[task]) == runs for by_task in grouped)]
    if not tasks:
        raise Stopped("outages left no task with all of its runs; run again to resume")
    tables = [[by_task[task] for task in tasks] for by_task in grouped]
    return [
        _score(policy, table, tables[0] if at else None)
        for at, (policy, table) in enumerate(zip(policies, tables, strict=True))
    ]


def _score(policy: Policy, table: list[list[Run]], first: list[list[Run]] | None) -> Score:
    runs, passed = len(table[0]), [[run.passed for run in task] for task in table]
    measures: dict[str, Callable[[list[Run]], float]] = {
        "accuracy": lambda task: fmean(run.passed for run in task),
        "pass_hat": lambda task: float(all(run.passed for run in task)),
        "steps": lambda task: fmean(run.steps for run in task),
    }
    against = {}
    for name, measure in measures.items() if first else ():
        gaps = [measure(ours) - measure(theirs) for ours, theirs in zip(table, first or [], strict=True)]
        against[name] = Difference(mean=fmean(gaps), interval=interval(gaps), p=sign_test(gaps))

    def mean(field: str) -> float:
        return fmean(getattr(run, field) for task in table for run in task)

    return Score(
        name=policy.name,
        policy_hash=policy.hash,
        tasks=len(table),
        runs=runs,
        accuracy=mean("passed"),
        accuracy_sd=stdev(map(fmean, zip(*passed, strict=True))) if runs > 1 else 0,
        accuracy_interval=interval(list(map(measures["accuracy"], table))),
        pass_hat=[fmean(pass_hat(task, k) for task in passed) for k in range(1, runs + 1)],
        pass_hat_interval=interval(list(map(measures["pass_hat"], table))),
        pass_at=[fmean(pass_at(task, k) for task in passed) for k in range(1, runs + 1)],
        reward=mean("reward"),
        steps=mean("steps"),
        boundaries=mean("boundaries"),
        fallbacks=mean("fallbacks"),
        peak_input=mean("peak_input"),
        total_tokens=mean("tokens"),
        against_first=against,
    )
