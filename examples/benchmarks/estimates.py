"""What a dry run estimates on the depot, against what the same command then spends."""

import shutil
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1]))
from depot_suite import DepotSuite

from pairctx.middleware import Compactor, Extract, Policy
from pairctx.offline import (
    BoundaryLog,
    Limits,
    adapt,
    compare,
    estimate_adaptation,
    replay,
)
from pairctx.offline._api import estimate_comparison, estimate_replay
from pairctx.triggers import Never, TokenBudget

POLICY = Policy(TokenBudget(700), Extract())
LIMITS = Limits(concurrency=1)


def show(name, estimate, spent):
    print(f"{name}: estimated {estimate.total:,}, spent {spent:,}, a ratio of {estimate.total / spent:.2f}", flush=True)
    if least := estimate.without_harm:
        print(f"  without harm: estimated {least.total:,}, a ratio of {least.total / spent:.2f}")


def replayed(production, name, schedule, **replayer):
    spent = [0]
    with BoundaryLog(shutil.copy(production, production.with_name(f"{name} {schedule}.db"))) as log:
        estimate = estimate_replay(log, schedule=schedule, **replayer)
        replay(log, schedule=schedule, limits=LIMITS, progress=lambda *step: spent.append(step[-1]), **replayer)
    show(f"replay, {name}, {schedule}", estimate, max(spent))


def adapted(out, name, **source):
    estimate = estimate_adaptation(POLICY, **source)
    result = adapt(POLICY, out / name, limits=LIMITS, **source)
    show(f"adapt, {name}", estimate, sum(result.tokens.values()))
    print(f"  {estimate.tokens}\n  {result.tokens}\n  {result.verdict}")


suite = DepotSuite()
with tempfile.TemporaryDirectory() as scratch:
    production = Path(scratch) / "production.db"
    with BoundaryLog(production) as log:
        for task in suite.tasks("train"):
            episode = suite.episode(task)
            app = episode.graph(Compactor(policy=POLICY, recorder=log))
            app.invoke(episode.input, {"configurable": {"thread_id": task}})

    for schedule in "halving", "lean":
        replayed(production, "live", schedule, suite=suite)
        replayed(production, "tape", schedule, agent_model=suite.model)
    policies = [replace(POLICY, trigger=Never()), POLICY]
    show(
        "compare", estimate_comparison(suite, policies, runs=1), compare(suite, policies, runs=1, limits=LIMITS).tokens
    )
    adapted(Path(scratch), "tape", log=production, agent_model=suite.model)
    adapted(Path(scratch), "suite", suite=suite)
    adapted(Path(scratch), "log and suite", suite=suite, log=production)
