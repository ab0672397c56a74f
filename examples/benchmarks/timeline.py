"""Check the log's views against what a model was sent, time their recording, and time a timeline in two sizes of log.

usage: timeline.py views BUDGET FILE [POSTGRESQL_URL]
       timeline.py cost BUDGET FILE
       timeline.py size [POSTGRESQL_URL_FOR_SMALL POSTGRESQL_URL_FOR_LARGE]
"""

import random
import statistics
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import sqlalchemy as sa
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from scripted import TEXT, Scripted

from pairctx.middleware import Compactor
from pairctx.offline import BoundaryLog, read_conversations
from pairctx.triggers import TokenBudget

BOUNDARIES_A_THREAD = 10


def service(log, budget, agent):
    graph = StateGraph(MessagesState).add_node("agent", agent).add_edge(START, "agent")
    compactor = Compactor(Scripted(), trigger=TokenBudget(budget), recorder=log, on_error="raise")
    return compactor.wrap(graph.compile(checkpointer=InMemorySaver()))


def fields_of(messages):
    return [message.model_dump(exclude={"id"}) for message in messages]


def play(recorder, conversation, budget):
    """Return the views that the agent was sent."""
    sent = []
    replies = iter([message for message in conversation.messages if message.type == "ai"])

    def agent(state):
        sent.append(list(state["messages"]))
        return {"messages": [next(replies)]}

    app = service(recorder, budget, agent)
    waiting = []
    for message in conversation.messages:
        if message.type != "ai":
            waiting.append(message)
            continue
        app.invoke({"messages": waiting}, {"configurable": {"thread_id": conversation.id}}, durability="exit")
        waiting = []
    return sent


def check_views(log, conversation, budget):
    """Return how many steps and boundaries the conversation has, and how many of its views differ."""
    sent = play(log, conversation, budget)
    calls = log.timeline(conversation.id).calls
    wrong = [call for call, view in zip(calls, sent, strict=True) if fields_of(call.view) != fields_of(view)]
    return len(calls), len([call for call in calls if call.boundary]), len(wrong)


def views(folder, budget, file, url=None):
    with BoundaryLog(url or folder / "log.db") as log:
        counts = [check_views(log, conversation, int(budget)) for conversation in read_conversations(file)]
    steps, boundaries, wrong = map(sum, zip(*counts, strict=True))
    print(f"{file}: {steps:,} steps, {boundaries:,} boundaries, {wrong} views that differ")


class Stopwatch:
    """Records each step in two logs, one of them without its views, and times both on the agent's own thread."""

    def __init__(self, whole, without_views):
        self.logs = {"with views": whole, "without": without_views}
        self.seconds = {name: [] for name in self.logs}

    def record(self, step):
        steps = {"with views": step, "without": replace(step, calls=[])}
        for name in random.sample(list(self.logs), 2):  # the second finds the processor's cache warm
            started = time.thread_time()
            self.logs[name].record(steps[name])
            self.seconds[name].append(time.thread_time() - started)


def cost(folder, budget, file):
    with BoundaryLog(folder / "whole.db") as whole, BoundaryLog(folder / "bare.db") as without_views:
        stopwatch = Stopwatch(whole, without_views)
        for conversation in read_conversations(file):
            play(stopwatch, conversation, int(budget))
    for name, seconds in stopwatch.seconds.items():
        mean = statistics.fmean(seconds) * 1_000
        slow = statistics.quantiles(seconds, n=100)[-1] * 1_000
        print(f"{name}: {len(seconds):,} steps, a mean of {mean:.2f} ms, 99 in 100 within {slow:.2f} ms")


def filled(location, boundaries):
    """Record one thread, and copy its rows under other names."""
    log = BoundaryLog(location)
    app = service(log, 500, lambda state: {"messages": [AIMessage("Noted.")]})
    for turn in range(BOUNDARIES_A_THREAD):
        call = {"name": "look", "args": {}, "id": str(turn)}
        look = [AIMessage("", tool_calls=[call]), ToolMessage(TEXT * 12, tool_call_id=call["id"])]
        chat = [HumanMessage(f"Part {turn}."), *look, AIMessage("Found it."), HumanMessage("Go on.")]
        app.invoke({"messages": chat}, {"configurable": {"thread_id": "first"}})
    assert len(list(log.boundaries())) == BOUNDARIES_A_THREAD
    copy = sa.text("""
        WITH RECURSIVE names(name) AS (SELECT 1 UNION ALL SELECT name + 1 FROM names WHERE name < :last)
        INSERT INTO pairctx_rows SELECT CAST(name AS TEXT), kind, id, time, fields
        FROM names CROSS JOIN pairctx_rows""")
    with log._store.transaction(writes=True) as connection:
        connection.execute(copy, {"last": boundaries // BOUNDARIES_A_THREAD - 1})
    return log


def size(folder, *urls):
    locations = urls or [folder / "small.db", folder / "large.db"]
    logs = {count: filled(location, count) for count, location in zip((1_000, 100_000), locations, strict=True)}
    seconds = {count: [] for count in logs}
    for name in range(1, 100):
        for count, log in logs.items():
            started = time.perf_counter()
            log.timeline(name * count // 1_000)
            seconds[count].append(time.perf_counter() - started)
    for count, times in seconds.items():
        print(f"{count:,} boundaries: a median of {statistics.median(times) * 1_000:.1f} ms")


with tempfile.TemporaryDirectory() as scratch:
    {"views": views, "cost": cost, "size": size}[sys.argv[1]](Path(scratch), *sys.argv[2:])
