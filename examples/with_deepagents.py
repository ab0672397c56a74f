"""Put pairctx in charge of a deep agent (pip install deepagents). The agent's model is a rule-driven stand-in."""

from deepagents import create_deep_agent
from depot import SYSTEM, Depot
from stand_in import StandIn

from pairctx.middleware import Compactor, Extract
from pairctx.triggers import TokenBudget

depot = Depot("CUS-1042")
compactor = Compactor(Extract(), trigger=TokenBudget(700))

app = create_deep_agent(StandIn(), depot.tools(), system_prompt=SYSTEM, middleware=[compactor.middleware()])

for event in app.stream({"messages": [("user", depot.task)]}, stream_mode="custom"):
    if event["event"] == "pairctx.compaction.end":
        print(f"Compacted: {event['tokens_before']} -> {event['tokens_after']} tokens")
print(f"Shipped {len(depot.shipped)} of {len(depot.orders)} orders.")
