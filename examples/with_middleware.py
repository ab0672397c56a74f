"""Compact an agent made by create_agent. The agent's model is a rule-driven stand-in."""

from depot import SYSTEM, Depot
from langchain.agents import create_agent
from stand_in import StandIn

from pairctx.middleware import Compactor, Extract
from pairctx.triggers import TokenBudget

depot = Depot("CUS-1042")
compactor = Compactor(Extract(), trigger=TokenBudget(700))

app = create_agent(StandIn(), depot.tools(), system_prompt=SYSTEM, middleware=[compactor.middleware()])

result = app.invoke({"messages": [("user", depot.task)]}, {"recursion_limit": 100})
print(
    f"Shipped {len(depot.shipped)} of {len(depot.orders)} orders; the state holds {len(result['messages'])} messages."
)
