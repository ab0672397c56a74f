"""All the time that an agent spends in compaction, with a scripted summariser that takes as long as three steps."""

import gc

from langchain.agents import create_agent
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from runtime import Timed, calling
from scripted import TEXT, Scripted, lookup

from pairctx.middleware import Compactor
from pairctx.triggers import TokenBudget

STEPS, STEP_SECONDS, BUDGET = 150, 0.1, 2_000


def tool_loop(middleware):
    timed = Timed(middleware, calling(STEPS), STEP_SECONDS)
    create_agent(Scripted(), [lookup], middleware=[timed]).invoke({"messages": ["Go."]})
    return timed.times


def chat(middleware):
    timed = Timed(middleware, lambda step: AIMessage(TEXT), STEP_SECONDS)
    agent = create_agent(Scripted(), middleware=[timed], checkpointer=InMemorySaver())
    for _ in range(STEPS):
        agent.invoke({"messages": [TEXT]}, {"configurable": {"thread_id": "t"}})
    return timed.times


def wait_in(run, background):
    summariser = Scripted(seconds=3 * STEP_SECONDS)
    times = run(Compactor(summariser, trigger=TokenBudget(BUDGET), background=background).middleware())
    summaries = len(summariser.requests)
    print(f"{run.__name__}, {background=}: {sum(times):.2f} s, {summaries} summaries, longest wait {max(times):.3f} s")
    return sum(times)


if __name__ == "__main__":
    gc.disable()  # as timeit does: a full collection takes half as long as a summary, and falls on any step
    for run in (tool_loop, chat):
        print(f"  {wait_in(run, background=True) / wait_in(run, background=False):.1%} of the blocking mode's")
