"""Compact in a node of its own, which replaces the transcript. The agent's model is a rule-driven stand-in."""

from depot import SYSTEM, Depot
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from stand_in import StandIn

from pairctx.middleware import Compactor, Extract
from pairctx.triggers import TokenBudget

depot = Depot("CUS-1042")
compactor = Compactor(Extract(), trigger=TokenBudget(700))

builder = StateGraph(MessagesState)
builder.add_node("compact", compactor.node())
builder.add_node("agent", lambda state: {"messages": [StandIn().invoke([SYSTEM, *state["messages"]])]})
builder.add_node("tools", ToolNode(depot.tools()))
builder.add_edge(START, "compact")
builder.add_edge("compact", "agent")
builder.add_conditional_edges("agent", tools_condition)
builder.add_edge("tools", "compact")
app = builder.compile()

result = app.invoke({"messages": [("user", depot.task)]}, {"recursion_limit": 100})
print(
    f"Shipped {len(depot.shipped)} of {len(depot.orders)} orders; the state holds {len(result['messages'])} messages."
)
