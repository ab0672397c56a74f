"""Peak memory as one compactor serves 10,000 threads, each with a boundary."""

import resource

from langchain_core.messages import AIMessage
from langgraph.graph import START, MessagesState, StateGraph
from scripted import TEXT

from pairctx.middleware import Compactor, Extract
from pairctx.triggers import TokenBudget

builder = StateGraph(MessagesState).add_node("agent", lambda state: {"messages": [AIMessage("ok")]})
app = Compactor(Extract(), trigger=TokenBudget(300)).wrap(builder.add_edge(START, "agent").compile())
for thread in range(1, 10_001):
    chat = [(role, f"REF-{thread}-{n} {TEXT}") for n in range(4) for role in ("assistant", "user")]
    app.invoke({"messages": [("user", "Go."), *chat]}, {"configurable": {"thread_id": thread}})
    if thread % 2_500 == 0:
        print(f"{thread:,} threads: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1_024:.0f} MB")
