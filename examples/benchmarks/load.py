"""200 conversations at once on one event loop, with a recorder. One in twenty gets a 1 MB result of awkward text.

Each wave starts its conversations over five seconds. The scripted models take about five seconds to answer: with faster
ones, LangGraph alone fills the loop. The waves without pairctx come first, so that its caches do not slow them too.
"""

import asyncio
import gc
import random
import tempfile
import time
from pathlib import Path

from awkward import TEXTS
from langchain.agents import create_agent
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool
from langgraph.config import get_config
from scripted import NO_DETAIL, TEXT, Scripted

from pairctx.middleware import Compactor
from pairctx.middleware._messages import wait_for_vocabulary
from pairctx.offline import BoundaryLog
from pairctx.triggers import TokenBudget

CONVERSATIONS = 200
PLAIN_WAVES = 3
WAVES = 12
STEPS = 8
SECONDS = 5
TICK = 0.002
AWKWARD = [make(1_000_000) for make in TEXTS.values()]


class Summariser(Scripted):
    async def _agenerate(self, messages, stop=None, run_manager=None, **kwargs):
        await asyncio.sleep(self.seconds * random.uniform(0.5, 1.5))
        return ChatResult(generations=[ChatGeneration(message=self.answer(messages))])

    def answer(self, messages):
        return AIMessage(NO_DETAIL)


class Reader(Summariser):
    def answer(self, messages):
        step = get_config()["metadata"]["langgraph_step"] // 2
        call = {"name": "read", "args": {"page": step}, "id": f"call{step}"}
        return AIMessage("", tool_calls=[call]) if step < STEPS else AIMessage("Done.")


@tool
async def read(page: int) -> str:
    """Read a page."""
    number = get_config()["configurable"]["thread_id"]
    if page == 2 and number % 20 == 0:
        return f"{number} {AWKWARD[number // 20 % len(AWKWARD)]}"
    return f"REF-{number}-{page} {TEXT * 8}"


async def converse(app, number, delay=0):
    await asyncio.sleep(delay)
    config = {"configurable": {"thread_id": number}}
    events = app.astream({"messages": [f"Read the pages of file {number}."]}, config, stream_mode="custom")
    return len([event async for event in events if event["event"] == "pairctx.compaction.end"])


class Collections:
    """Counts the starts and ends of full collections of garbage, during which no thread runs."""

    def __init__(self):
        self.count = 0

    def __call__(self, phase, info):
        if info["generation"] == 2:
            self.count += 1


async def wave(app, number, collections):
    """Return how many boundaries were made, and print the loop's longest stalls."""
    threads = range(number * CONVERSATIONS, (number + 1) * CONVERSATIONS)
    talks = asyncio.gather(*(converse(app, thread, delay=random.uniform(0, SECONDS)) for thread in threads))
    longest = longest_other = 0
    while not talks.done():
        started = time.perf_counter()
        collected = collections.count
        await asyncio.sleep(TICK)
        stall = time.perf_counter() - started - TICK
        longest = max(longest, stall)
        if collections.count == collected:
            longest_other = max(longest_other, stall)
    print(f"  longest stall {longest * 1e3:.0f} ms; with no full collection in it, {longest_other * 1e3:.0f} ms")
    return sum(talks.result())


def agent(log=None):
    middleware = []
    if log:
        compactor = Compactor(Summariser(seconds=SECONDS), trigger=TokenBudget(2_000), recorder=log, on_error="raise")
        middleware.append(compactor.middleware())
    return create_agent(Reader(seconds=SECONDS), [read], middleware=middleware)


def megabytes():
    gc.collect()
    return int(Path("/proc/self/statm").read_text().split()[1]) * 4_096 // 2**20


def main(log):
    assert wait_for_vocabulary(), "tiktoken's vocabulary is needed"
    plain = agent()
    compacted = agent(log)
    asyncio.run(converse(compacted, 1_000_001))
    log.forget(1_000_001)
    gc.freeze()  # as a server does after loading, or each collection walks all that was imported
    collections = Collections()
    gc.callbacks.append(collections)

    for number in range(PLAIN_WAVES):
        print("Without pairctx:")
        asyncio.run(wave(plain, number, collections))
    made = 0
    for number in range(WAVES):
        print(f"Wave {number + 1}:")
        made += asyncio.run(wave(compacted, number, collections))
        log.flush(600)
        print(f"  {megabytes()} MB")
    logged = sum(1 for _ in log.boundaries())
    print(f"{logged:,} of {made:,} boundaries are in the log, and {log.dropped} steps were dropped.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, BoundaryLog(f"{folder}/log.db") as log:
        main(log)
