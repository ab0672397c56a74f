"""Wrap the depot agent in one line, and watch it finish a task that outgrows its budget."""

import argparse

from depot import Depot, build_graph
from langchain.chat_models import init_chat_model
from stand_in import StandIn

from pairctx.middleware import Compactor, Extract
from pairctx.triggers import TokenBudget

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--model", help="provider:model, to act as the agent and to write the summaries")
parser.add_argument("--budget", type=int, default=700)
options = parser.parse_args()

model = init_chat_model(options.model) if options.model else StandIn()
print(f"The agent is {options.model or 'a rule-driven stand-in, not a language model'}.\n")

depot = Depot("CUS-1042")
app = build_graph(model, depot.tools()).compile()
app = Compactor(model if options.model else Extract(), trigger=TokenBudget(options.budget)).wrap(app)

for mode, chunk in app.stream({"messages": [("user", depot.task)]}, stream_mode=["custom", "values"]):
    if mode == "values":
        transcript = chunk["messages"]
    elif chunk["event"] == "pairctx.compaction.end":
        print(f"Compacted after {len(transcript)} messages: {chunk['tokens_before']} -> {chunk['tokens_after']} tokens")

lookups = sum(message.name == "open_account" for message in transcript)
print(f"\nShipped {len(depot.shipped)} of {len(depot.orders)} orders. Account look-ups: {lookups}.")
print(f"The transcript still holds all {len(transcript)} messages.")
