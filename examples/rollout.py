"""Change a running service's policy step by step: deploy, shadow, canary, promote, export.

The agent's model is a rule-driven stand-in. usage: rollout.py [FOLDER]
"""

import sys
import tempfile
import time
from itertools import count
from pathlib import Path

from depot import Depot, build_graph
from stand_in import StandIn

from pairctx.middleware import Compactor
from pairctx.offline import BoundaryLog, Selection, judge_canary

ROOMY = 'name = "roomy"\n[trigger]\nkind = "budget"\ntokens = 1000\n'
TIGHT = 'name = "tight"\n[trigger]\nkind = "budget"\ntokens = 600\n'

folder = Path(sys.argv[1] if sys.argv[1:] else tempfile.mkdtemp())
(folder / "tight").mkdir(parents=True, exist_ok=True)
(folder / "policy.toml").write_text(ROOMY)
(folder / "tight" / "policy.toml").write_text(TIGHT)
log = BoundaryLog(folder / "pairctx.db")
compactor = Compactor(policy=folder / "policy.toml", recorder=log)
customers = (f"CUS-{number}" for number in count(2000))


def serve():
    depot = Depot(next(customers))
    app = compactor.wrap(build_graph(StandIn(), depot.tools()).compile())
    app.invoke({"messages": [("user", depot.task)]}, {"configurable": {"thread_id": depot.customer_id}})
    log.record_outcome(depot.customer_id, depot.shipped.keys() == depot.orders.keys())
    return depot.customer_id


def stage(title, policy):
    (folder / "policy.toml").write_text(policy)
    time.sleep(1.1)  # the file is looked at once a second
    print(f"\n{title}")
    for arm in log.by_policy(Selection([serve() for _ in range(8)])):
        print(
            f"  {arm['policy']}: {arm['threads']} threads, {arm['boundaries']} boundaries, "
            f"{arm['tokens'] // arm['steps']} tokens a step, mean outcome {arm['mean_outcome']:.2f}"
        )
        for name, said in arm["shadows"].items():
            print(f"  shadow {name}: would have compacted at {said['yes']} of {said['steps']} steps")


stage("1. Deploy", ROOMY)
stage("2. Shadow a tighter budget", ROOMY + '[shadows.tight]\nkind = "budget"\ntokens = 600\n')
stage("3. Give it half of the threads", ROOMY + '[canary]\npolicy = "tight/policy.toml"\nshare = 0.5\n')
print(f"  {judge_canary(log)}")
stage("4. Promote it", TIGHT)
print(f"\n5. Export\n  {log.export(folder / 'export.jsonl')} in {folder / 'export.jsonl'}")
print(f"\nNow try: pairctx log list --by policy --log {folder / 'pairctx.db'}")
