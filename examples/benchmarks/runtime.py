"""What compaction costs a running agent, beside LangChain's summariser. All models are scripted."""

import statistics
import subprocess
import sys
import tempfile
import time

from airline import NO_DETAIL, Scripted
from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware, ModelResponse, SummarizationMiddleware
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.tools import tool

from pairctx.middleware import Compactor
from pairctx.offline import BoundaryLog
from pairctx.triggers import TokenBudget

RESULT = "The parcel was left with a neighbour on a wet day. " * 4


@tool
def lookup(page: int) -> str:
    """Read a page."""
    return RESULT


def call(n):
    return AIMessage("", tool_calls=[{"name": "lookup", "args": {"page": n}, "id": f"call{n}"}])


def summariser(seconds=0):
    class Slow(Scripted):
        def _generate(self, *args, **kwargs):
            time.sleep(seconds)
            return super()._generate(*args, **kwargs)

    return Slow(reply=AIMessage(NO_DETAIL))


class Timed(AgentMiddleware):
    """Stands in for the model, and times another middleware's own work at each step of a real run."""

    def __init__(self, inner, steps, model_seconds=0):
        self.inner, self.steps, self.model_seconds, self.times = inner, steps, model_seconds, []
        self.state_schema = inner.state_schema

    def wrap_model_call(self, request, handler):
        step = len(self.times)
        response = ModelResponse([call(100_000 + step) if step < self.steps else AIMessage("Done.")])
        started = time.perf_counter()
        if isinstance(self.inner, SummarizationMiddleware):
            self.inner.before_model(request.state, request.runtime)
        else:
            response = self.inner.wrap_model_call(request, lambda request: response)
        self.times.append(time.perf_counter() - started)
        time.sleep(self.model_seconds)
        return response


def run(timed, messages=0):
    history = [m for n in range(messages // 2) for m in (call(n), ToolMessage(RESULT, tool_call_id=f"call{n}"))]
    create_agent(summariser(), [lookup], middleware=[timed]).invoke({"messages": [HumanMessage("Go."), *history]})
    return timed.times


def ours(budget=10**9, model=None, **options):
    return Compactor(model or summariser(), trigger=TokenBudget(budget), **options).middleware()


def import_seconds():
    code = (
        "import time; a = time.process_time(); import langgraph.graph; b = time.process_time(); "
        "import pairctx.middleware; print((time.process_time() - b) / (b - a))"
    )
    return statistics.median(float(subprocess.check_output([sys.executable, "-c", code])) for _ in range(5))


with BoundaryLog(f"{tempfile.mkdtemp()}/log.db") as log:
    cases = {
        "LangChain's estimate": (SummarizationMiddleware(summariser(), trigger=("tokens", 10**9)), 1_000),
        "pairctx": (ours(), 1_000),
        "pairctx, after a boundary": (ours(20_000), 1_000),
        "pairctx, with a recorder": (ours(recorder=log), 1_000),
        "pairctx, ten times the messages": (ours(), 10_000),
    }
    for name, (middleware, messages) in cases.items():
        first, *later = run(Timed(middleware, 40), messages)
        print(f"{name:34} {statistics.median(later) * 1_000:6.2f} ms a step; the first took {first * 1_000:.0f} ms")

for background in (False, True):
    waited = sum(run(Timed(ours(2_000, summariser(0.3), background=background), 150, model_seconds=0.1)))
    print(f"background={background}: the agent waited {waited:.2f} s in 150 steps of 0.1 s, with summaries of 0.3 s")
print(f"importing pairctx.middleware adds {import_seconds():.0%} to importing LangGraph")
