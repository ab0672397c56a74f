"""How well continuations overlap, with a scripted model that takes 200 ms and a concurrency of 32."""

import tempfile
import time

from airline import Scripted
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage

from pairctx.middleware import Compactor, Extract
from pairctx.offline import BoundaryLog, Conversation, Limits, replay, simulate

SECONDS, CONCURRENCY = 0.2, 32
CALL = AIMessage("", tool_calls=[{"name": "look", "args": {}, "id": "call"}])


class Slow(Scripted):
    def bind_tools(self, tools):
        return self

    def _generate(self, *args, **kwargs):
        time.sleep(SECONDS)
        return super()._generate(*args, **kwargs)


chat = [
    HumanMessage("Go."),
    CALL,
    ToolMessage("A view. " * 99, tool_call_id="call"),
    HumanMessage("On."),
    AIMessage("ok"),
]
with BoundaryLog(f"{tempfile.mkdtemp()}/log.db") as log:
    conversations = [Conversation(str(n), chat, [{"name": "look"}]) for n in range(64)]
    simulate(conversations, Compactor(Extract(), trigger=lambda signals: True, recorder=log))
    model, started = Slow(reply=CALL), time.perf_counter()
    replay(log, agent_model=model, pairs=3, limits=Limits(concurrency=CONCURRENCY))
    ideal = len(model.requests) * SECONDS / CONCURRENCY
    print(f"{len(model.requests)} calls on tape: {ideal / (time.perf_counter() - started):.0%} of the ideal speed-up")
