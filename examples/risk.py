"""A risk trigger from end to end on the depot: record, replay, train, deploy, compare.

The agent's model is a rule-driven stand-in, so the figures say nothing about real agents.
usage: risk.py [FOLDER [TRAINING TASKS]]
"""

import sys
import tempfile
from pathlib import Path

from depot_suite import DepotSuite

from pairctx.middleware import Compactor
from pairctx.offline import BoundaryLog, Limits, compare, replay, train_trigger

folder = Path(sys.argv[1] if sys.argv[1:] else tempfile.mkdtemp())
folder.mkdir(exist_ok=True)
(folder / "budget.toml").write_text('[trigger]\nkind = "budget"\ntokens = 700\n')
(folder / "ceiling.toml").write_text('[trigger]\nkind = "budget"\ntokens = 1400\n')
(folder / "risk.toml").write_text('[trigger]\nkind = "risk"\ntokens = 700\nceiling = 1400\nmodel = "risk.json"\n')
size = int(sys.argv[2]) if sys.argv[2:] else 30
suite = DepotSuite(train=size, test=size * 2 // 3)
limits = Limits(concurrency=1)


def serve(policy, tasks):
    compactor = Compactor(policy=folder / policy, recorder=log)
    for task in tasks:
        episode = suite.episode(task)
        episode.graph(compactor).invoke(episode.input, {"configurable": {"thread_id": task}})


with BoundaryLog(folder / "pairctx.db") as log:
    serve("budget.toml", suite.tasks("train"))
    replay(log, suite=suite, pairs=1, limits=limits)  # the stand-in is deterministic, so one pair says it all
    found = train_trigger(log, folder / "risk.json", label="hazard", retain=0.5)
    print(
        f"{found.harmful} of {found.boundaries} boundaries were harmful. AUROC {found.figures['auroc']}.",
        f"{found.verdict}\n",
        sep="\n",
    )

    serve("risk.toml", suite.tasks("test"))
    deferred = [step["tokens"] for step in log.decisions()]
    print(f"Deployed, it deferred at {len(deferred)} steps. The largest view was {max(deferred, default=0)} tokens.\n")

policies = [folder / f"{name}.toml" for name in ("budget", "risk", "ceiling")]
for score in compare(suite, policies, runs=1, limits=limits).policies:
    print(f"{score.name:8} accuracy {score.accuracy:.2f}, {score.total_tokens:,.0f} tokens a run")
