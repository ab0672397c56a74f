"""Compact an agent made by create_react_agent. The agent's model is a rule-driven stand-in."""

from depot import SYSTEM, Depot
from langgraph.prebuilt import create_react_agent
from stand_in import StandIn

from pairctx.middleware import Compactor, Extract
from pairctx.triggers import TokenBudget

depot = Depot("CUS-1042")
compactor = Compactor(Extract(), trigger=TokenBudget(700))

app = create_react_agent(StandIn(), depot.tools(), prompt=SYSTEM, pre_model_hook=compactor.pre_model_hook())

result = app.invoke({"messages": [("user", depot.task)]}, {"recursion_limit": 100})
print(
    f"Shipped {len(depot.shipped)} of {len(depot.orders)} orders; the state holds {len(result['messages'])} messages."
)
