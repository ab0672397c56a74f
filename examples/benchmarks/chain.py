"""A chain beside its summariser alone, on recorded runs. usage: chain.py BUDGET CONVERSATIONS.jsonl"""

import html
import sys

import tiktoken
from scripted import Scripted

from pairctx.middleware import Chain, Compactor, MaskResults, Summarize
from pairctx.offline import read_conversations, simulate
from pairctx.triggers import TokenBudget

COLUMNS = ["Boundaries", "Summary calls", "Sent to the summariser", "Sent to the agent", "Folded", "Of those, shown"]


def folded_messages(conversation, boundaries):
    """The conversation's own replies and results that a boundary dropped, as they were before any masking."""
    if not boundaries:
        return []
    last = boundaries[-1]
    calls_in_view = {message.tool_call_id for message in last.after if message.type == "tool"}
    replies = [at for at, message in enumerate(conversation.messages) if message.type == "ai"]
    folded = []
    for message in conversation.messages[: replies[last.step]]:
        if message.type == "tool" and message.tool_call_id not in calls_in_view:
            folded.append(message)
        if message.type == "ai" and message not in last.after:
            folded.append(message)
    return folded


def measure(make_compressor, conversations, budget):
    figures = dict.fromkeys(COLUMNS, 0)
    for conversation in conversations:
        model = Scripted()
        compactor = Compactor(make_compressor(model), trigger=TokenBudget(budget), on_error="raise")
        result = simulate([conversation], compactor)
        shown = html.unescape("\n".join(request[0].text for request in model.requests))
        folded = folded_messages(conversation, result.boundaries)
        figures["Boundaries"] += len(result.boundaries)
        figures["Summary calls"] += len(model.requests)
        figures["Sent to the summariser"] += sum(tokens(request[0].text) for request in model.requests)
        figures["Sent to the agent"] += result.total_tokens
        figures["Folded"] += len(folded)
        figures["Of those, shown"] += len([message for message in folded if html.unescape(message.text) in shown])
    return figures


def tokens(text):
    return len(tiktoken.get_encoding("o200k_base").encode_ordinary(text))


if __name__ == "__main__":
    budget = int(sys.argv[1])
    conversations = read_conversations(sys.argv[2])
    print("| | " + " | ".join(COLUMNS) + " |")
    for name, make in {"Summarize": Summarize, "Chain": lambda model: Chain(MaskResults(), model)}.items():
        figures = measure(make, conversations, budget)
        print(f"| `{name}` | " + " | ".join(f"{figure:,}" for figure in figures.values()) + " |")
