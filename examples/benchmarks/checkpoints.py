"""Checkpoint bytes and step time over 1,000 steps, with the transcript kept and replaced. The model is scripted."""

import tempfile
import time
from pathlib import Path
from statistics import median

from langchain_core.messages import AIMessage
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from scripted import TEXT

from pairctx.middleware import Compactor, Extract
from pairctx.triggers import TokenBudget

STEPS = 1_000


def measure(transcript, path):
    times = []

    def agent(state):
        times.append(time.process_time())
        return {"messages": [AIMessage(TEXT), ("user", TEXT)]}

    builder = StateGraph(MessagesState).add_node(agent).add_edge(START, "agent")
    builder.add_conditional_edges("agent", lambda state: "agent" if len(times) < STEPS else "__end__")
    with SqliteSaver.from_conn_string(str(path)) as saver:
        app = Compactor(Extract(), trigger=TokenBudget(8_000), transcript=transcript).wrap(builder.compile(saver))
        app.invoke({"messages": [("user", "Go.")]}, {"configurable": {"thread_id": "t"}}, durability="sync")
    last = median(later - earlier for earlier, later in zip(times[-101:], times[-100:], strict=False))
    return f"{path.stat().st_size / 1e6:,.0f} MB of checkpoints, and {last * 1_000:.1f} ms a step at the end"


for transcript in ("keep", "replace"):
    with tempfile.TemporaryDirectory() as folder:
        print(f"{transcript:8}{measure(transcript, Path(folder) / 'checkpoints.db')}")
