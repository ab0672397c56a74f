"""What a step costs at 1,000 messages, beside LangChain's summariser. All models are scripted."""

import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from itertools import count

import tiktoken
from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware, ModelResponse, SummarizationMiddleware
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, START, MessagesState, StateGraph
from scripted import TEXT, Scripted, call, lookup

from pairctx.middleware import Compactor
from pairctx.offline import BoundaryLog
from pairctx.triggers import TokenBudget

ROUNDS, STEPS, NEVER = 5, 20, 10**9
numbers = count()


def tool_turn():
    caller = call(next(numbers))
    return [caller, ToolMessage(TEXT, tool_call_id=caller.tool_calls[0]["id"])]


def history(messages):
    return {"messages": [HumanMessage("Go."), *(message for _ in range(messages // 2) for message in tool_turn())]}


class Timed(AgentMiddleware):
    """Stands in for the model, and times another middleware's own work at each step of a real run."""

    def __init__(self, inner, reply, model_seconds=0):
        self.inner, self.reply, self.model_seconds, self.times = inner, reply, model_seconds, []
        self.state_schema = inner.state_schema

    def wrap_model_call(self, request, handler):
        response = ModelResponse([self.reply(len(self.times))])
        started = time.perf_counter()
        if isinstance(self.inner, SummarizationMiddleware):
            self.inner.before_model(request.state, request.runtime)
        else:
            response = self.inner.wrap_model_call(request, lambda request: response)
        self.times.append(time.perf_counter() - started)
        time.sleep(self.model_seconds)
        return response


def calling(steps):
    return lambda step: call(next(numbers)) if step < steps else AIMessage("Done.")


def in_one_run(middleware, messages=1_000, log=None):
    def reply(step):
        if log and step == 1:
            log.flush()  # a thread that had grown step by step would have these messages in the log by now
        return calling(STEPS)(step)

    timed = Timed(middleware, reply)
    create_agent(Scripted(), [lookup], middleware=[timed]).invoke(history(messages))
    return timed.times[1:]


def from_a_checkpoint(middleware):
    """Each call loads the transcript again, as new objects."""
    timed, config = Timed(middleware, calling(0)), {"configurable": {"thread_id": next(numbers)}}
    agent = create_agent(Scripted(), middleware=[timed], checkpointer=InMemorySaver())
    for input in [history(1_000), *({"messages": [TEXT]} for _ in range(5))]:
        agent.invoke(input, config)
    return timed.times[1:]


def first_sight(middleware):
    timed = Timed(middleware, calling(0))
    create_agent(Scripted(), middleware=[timed]).invoke(history(1_000))
    return timed.times


class NodeTimes(BaseCallbackHandler):
    def __init__(self):
        self.started, self.times = {}, []

    def on_chain_start(self, serialized, inputs, *, run_id, name=None, **kwargs):
        if name == "agent":
            self.started[run_id] = time.perf_counter()

    def on_chain_end(self, outputs, *, run_id, **kwargs):
        if run_id in self.started:
            self.times.append(time.perf_counter() - self.started.pop(run_id))


def under_wrap(compactor):
    """The node's time, less its time unwrapped."""
    builder = StateGraph(MessagesState).add_node("agent", lambda state: {"messages": tool_turn()})
    builder.add_edge(START, "agent").add_node("wait", lambda state: None).add_edge("agent", "wait")
    builder.add_conditional_edges("wait", lambda state: "agent" if len(state["messages"]) < 1_000 + 2 * STEPS else END)
    plain, wrapped = NodeTimes(), NodeTimes()
    builder.compile().invoke(history(1_000), {"callbacks": [plain]})
    compactor.wrap(builder.compile()).invoke(history(1_000), {"callbacks": [wrapped]})
    return [seconds - statistics.median(plain.times) for seconds in wrapped.times[1:]]


def ours(budget=NEVER, **options):
    return Compactor(Scripted(), trigger=TokenBudget(budget), on_error="raise", **options)


def theirs(**options):
    return SummarizationMiddleware(Scripted(), trigger=("tokens", NEVER), **options)


def exact_count(messages):
    encode = tiktoken.get_encoding("o200k_base").encode_ordinary
    return sum(len(encode(f"{message.text}{getattr(message, 'tool_calls', '')}")) for message in messages)


def import_share():
    code = (
        "import time; a = time.process_time(); import langgraph.graph; b = time.process_time(); "
        "import pairctx.middleware; print((time.process_time() - b) / (b - a))"
    )
    return statistics.median(float(subprocess.check_output([sys.executable, "-c", code])) for _ in range(5))


def main(log):
    cases = {
        "LangChain, with its estimate": lambda: in_one_run(theirs()),
        "LangChain, with tiktoken": lambda: in_one_run(theirs(token_counter=exact_count)),
        "middleware": lambda: in_one_run(ours().middleware()),
        "  after a boundary": lambda: in_one_run(ours(20_000).middleware()),
        "  with a recorder": lambda: in_one_run(ours(recorder=log).middleware(), log=log),
        "  at 10,000 messages": lambda: in_one_run(ours().middleware(), 10_000),
        "wrap": lambda: under_wrap(ours()),
        "  after a boundary ": lambda: under_wrap(ours(20_000)),
        "a call's first step, from a checkpoint": lambda: from_a_checkpoint(ours().middleware()),
        "a transcript new to the process": lambda: first_sight(ours().middleware()),
    }
    times = defaultdict(list)
    for _ in range(ROUNDS):  # in turns, so that a busy moment falls on all of them
        for name, case in cases.items():
            times[name] += case()
            log.flush()
    peer = statistics.median(times["LangChain, with its estimate"])
    for name, seconds in times.items():
        median = statistics.median(seconds)
        print(f"{name:40} {median * 1_000:6.2f} ms, {median / peer:5.2f} of the first")
    print(f"importing pairctx.middleware adds {import_share():.0%} to importing LangGraph")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, BoundaryLog(f"{folder}/log.db") as log:
        main(log)
