"""How well continuations overlap, with a scripted model that takes 200 ms and a concurrency of 32."""

import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from langchain.agents import create_agent
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from scripted import TEXT, Scripted, call, lookup

from pairctx.middleware import Compactor, Extract
from pairctx.offline import BoundaryLog, Limits, replay

SECONDS, CONCURRENCY, TASKS, PAIRS = 0.2, 32, 64, 3


class Reader(Scripted):
    """Reads pages 1 to 5, and stops."""

    def _generate(self, messages, **kwargs):
        result = super()._generate(messages)
        page = max(c["args"]["page"] for message in messages for c in getattr(message, "tool_calls", []))
        result.generations[0].message = call(page + 1) if page < 5 else AIMessage("Done.")
        return result


class Reading:
    """A suite, and each of its episodes."""

    tools = (lookup,)

    def __init__(self, model):
        self.model = model
        self.input = {"messages": [HumanMessage("Go."), call(0), ToolMessage(TEXT, tool_call_id="call0")]}

    def tasks(self, split):
        return list(map(str, range(TASKS)))

    def episode(self, task):
        return Reading(self.model)

    def graph(self, compactor):
        return create_agent(self.model, self.tools, middleware=[compactor.middleware()])

    def reward(self, state):
        return 1


@contextmanager
def timed(name):
    model, started, processor = Reader(seconds=SECONDS), time.perf_counter(), time.process_time()
    yield model
    calls, seconds, busy = len(model.requests), time.perf_counter() - started, time.process_time() - processor
    share = calls * SECONDS / CONCURRENCY / seconds
    print(f"{name}: {calls:,} calls at {share:.0%} of the ideal speed-up, with {busy / seconds:.0%} of a core busy")


for mode in ("tape", "live"):
    with tempfile.TemporaryDirectory() as folder, BoundaryLog(f"{folder}/log.db") as log:
        compactor, suite = Compactor(Extract(), trigger=lambda s: s.steps == 2, recorder=log), Reading(Reader())
        for task in suite.tasks("train"):
            episode = suite.episode(task)
            episode.graph(compactor).invoke(episode.input, {"configurable": {"thread_id": task, "pairctx_task": task}})
        log.flush()
        with timed(mode) as model:
            agent = {"agent_model": model} if mode == "tape" else {"suite": Reading(model)}
            replay(log, **agent, pairs=PAIRS, limits=Limits(concurrency=CONCURRENCY))

with timed("LangChain alone, building and running as many graphs") as model, ThreadPoolExecutor(CONCURRENCY) as pool:
    history = [*suite.input["messages"], call(1), ToolMessage(TEXT, tool_call_id="call1")]
    list(pool.map(lambda _: create_agent(model, [lookup]).invoke({"messages": history}), range(2 * PAIRS * TASKS)))
