"""Stand in for production traffic: serve new customers of the depot under a policy file, and record them in a log.

The agent's model is a rule-driven stand-in, and no model writes summaries, so this needs no key.
"""

import argparse

from depot import Depot, build_graph
from stand_in import StandIn

from pairctx.middleware import Compactor
from pairctx.offline import BoundaryLog

FIRST_CUSTOMER = 1000

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("policy", help="a policy file")
parser.add_argument("--customers", type=int, default=1, help="how many to serve")
parser.add_argument("--log", default="pairctx.db")
options = parser.parse_args()

with BoundaryLog(options.log) as log:
    compactor = Compactor(policy=options.policy, recorder=log)
    first = FIRST_CUSTOMER + len(list(log.conversations()))
    happy = 0
    for number in range(first, first + options.customers):
        depot = Depot(f"CUS-{number}")
        app = compactor.wrap(build_graph(StandIn(), depot.tools()).compile())
        app.invoke({"messages": [("user", depot.task)]}, {"configurable": {"thread_id": depot.customer_id}})
        log.record_outcome(depot.customer_id, depot.is_done)
        happy += depot.is_done

print(f"{happy} of {options.customers} customers got their orders the way they wanted.")
