"""All the time that an agent spends in compaction, with a scripted summariser that takes as long as three steps."""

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
    return sum(timed.times)


def chat(middleware):
    timed = Timed(middleware, lambda step: AIMessage(TEXT), STEP_SECONDS)
    agent = create_agent(Scripted(), middleware=[timed], checkpointer=InMemorySaver())
    for _ in range(STEPS):
        agent.invoke({"messages": [TEXT]}, {"configurable": {"thread_id": "t"}})
    return sum(timed.times)


def wait_in(run, background):
    summariser = Scripted(seconds=3 * STEP_SECONDS)
    seconds = run(Compactor(summariser, trigger=TokenBudget(BUDGET), background=background).middleware())
    return seconds, len(summariser.requests)


if __name__ == "__main__":
    for run in (tool_loop, chat):
        (blocking, calls), (background, drafts) = wait_in(run, False), wait_in(run, True)
        print(
            f"{run.__name__}: {blocking:.2f} s with {calls} summaries; "
            f"in the background {background:.2f} s with {drafts}, or {background / blocking:.1%}"
        )
