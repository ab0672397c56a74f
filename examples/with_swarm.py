"""Compact every agent of a swarm (pip install langgraph-swarm). The agents' models are rule-driven stand-ins."""

from depot import SYSTEM, Depot
from langchain.agents import create_agent
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.checkpoint.memory import InMemorySaver
from langgraph_swarm import create_handoff_tool, create_swarm
from stand_in import StandIn, call

from pairctx.middleware import Compactor, Extract
from pairctx.triggers import TokenBudget


class Receptionist(StandIn):
    def _generate(self, messages, stop=None, run_manager=None, **kwargs):
        return ChatResult(generations=[ChatGeneration(message=call("transfer_to_shipping"))])


depot = Depot("CUS-1042")
reception = create_agent(Receptionist(), [create_handoff_tool(agent_name="shipping")], name="reception")
shipping = create_agent(StandIn(), depot.tools(), system_prompt=SYSTEM, name="shipping")
swarm = create_swarm([reception, shipping], default_active_agent="reception").compile(checkpointer=InMemorySaver())

app = Compactor(Extract(), trigger=TokenBudget(700)).wrap(swarm)

config = {"configurable": {"thread_id": "1"}}
for namespace, event in app.stream({"messages": [("user", depot.task)]}, config, stream_mode="custom", subgraphs=True):
    if event["event"] == "pairctx.compaction.end":
        agent = namespace[0].partition(":")[0]
        print(f"Compacted the view of {agent}: {event['tokens_before']} -> {event['tokens_after']} tokens")
print(f"Shipped {len(depot.shipped)} of {len(depot.orders)} orders.")
