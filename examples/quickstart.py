"""The whole loop on the depot agent: wrap, record, replay, adapt, and swap the result in."""

import argparse
import tempfile
from pathlib import Path

from depot import Depot, build_graph
from depot_suite import DepotSuite
from langchain.chat_models import init_chat_model

from pairctx.middleware import Compactor, Extract
from pairctx.offline import BoundaryLog, Limits, adapt
from pairctx.triggers import TokenBudget

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--model", help="provider:model, to act, summarise and optimise; it spends up to 3 million tokens")
parser.add_argument("--out", type=Path, help="a new folder for the log and the results")
options = parser.parse_args()
folder, model = (
    options.out or Path(tempfile.mkdtemp(prefix="pairctx-")),
    options.model and init_chat_model(options.model),
)
suite = DepotSuite(model)
print(f"The agent is {options.model or 'a rule-driven stand-in, not a language model'}.")


def serve(customers, label):
    done = 0
    for customer in customers:
        depot = Depot(customer)
        app = compactor.wrap(build_graph(suite.model, depot.tools()).compile())
        config = {"configurable": {"thread_id": f"{customer} {label}", "pairctx_task": customer}}
        app.invoke({"messages": [("user", depot.task)]}, config)
        done += depot.is_done
    print(f"   {done} of {len(customers)} customers got their orders the way they wanted.")


with BoundaryLog(folder / "production.db") as log:
    compactor = Compactor(model or Extract(), trigger=TokenBudget(700), recorder=log)

    print("\n1. Serve customers with a wrapped agent, and record each compaction.")
    serve(suite.tasks("train"), "before")
    log.flush()

    print("\n2. Replay those boundaries with and without their summaries, and adapt the prompt.")
    limits = Limits(max_tokens=3_000_000) if model else Limits(concurrency=1)
    result = adapt(
        compactor.policy, folder / "adapted", suite=suite, log=folder / "production.db", model=model, limits=limits
    )
    print(f"   {result.verdict}", *(f"   + {rule.text}" for rule in result.rules), sep="\n")

    print("\n3. Swap the result into the running compactor, and serve the same customers again.")
    compactor.swap(folder / "adapted" / "policy.toml")
    serve(suite.tasks("train"), "after")

print(f"\nThe report: {folder / 'adapted' / 'report.html'}")
