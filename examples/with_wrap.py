"""Compact a graph that is already compiled. The agent's model is a rule-driven stand-in."""

from depot import Depot, build_graph
from stand_in import StandIn

from pairctx.middleware import Compactor, Extract
from pairctx.triggers import TokenBudget

depot = Depot("CUS-1042")
compactor = Compactor(Extract(), trigger=TokenBudget(700))

app = compactor.wrap(build_graph(StandIn(), depot.tools()).compile())

result = app.invoke({"messages": [("user", depot.task)]}, {"recursion_limit": 100})
print(
    f"Shipped {len(depot.shipped)} of {len(depot.orders)} orders; the state holds {len(result['messages'])} messages."
)
