"""200 conversations at once on one event loop, with a recorder. One in twenty gets a 1 MB result of awkward text.

Each wave starts its conversations over five seconds. The models are scripted, and take about five seconds to answer.
With faster ones, LangGraph alone fills the loop, and the stalls measure its queue.
"""

import asyncio
import gc
import random
import tempfile
import time
from pathlib import Path

from counting import SIZE, TEXTS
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
WAVES = 4
STEPS = 8
SECONDS = 5
TICK = 0.002
AWKWARD = list(TEXTS.values())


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
    options = get_config()["configurable"]
    number = options["thread_id"]
    if page == 2 and number % 20 == 0:
        return f"{number} {AWKWARD[number // 20 % len(AWKWARD)][: options['size']]}"
    return f"REF-{number}-{page} {TEXT * 8}"


async def converse(app, number, size=SIZE, delay=0):
    await asyncio.sleep(delay)
    config = {"configurable": {"thread_id": number, "size": size}}
    events = app.astream({"messages": [f"Read the pages of file {number}."]}, config, stream_mode="custom")
    return len([event async for event in events if event["event"] == "pairctx.compaction.end"])


async def wave(app, first):
    """The boundaries that were made, and the loop's longest stall."""
    numbers = range(first, first + CONVERSATIONS)
    talks = asyncio.gather(*(converse(app, number, delay=random.uniform(0, SECONDS)) for number in numbers))
    longest = 0
    while not talks.done():
        started = time.perf_counter()
        await asyncio.sleep(TICK)
        longest = max(longest, time.perf_counter() - started - TICK)
    return sum(talks.result()), longest


def agent(log=None, seconds=SECONDS):
    middleware = []
    if log:
        compactor = Compactor(Summariser(seconds=seconds), trigger=TokenBudget(2_000), recorder=log, on_error="raise")
        middleware.append(compactor.middleware())
    return create_agent(Reader(seconds=seconds), [read], middleware=middleware)


def megabytes():
    gc.collect()
    return int(Path("/proc/self/statm").read_text().split()[1]) * 4_096 // 2**20


def processor_seconds(log, size, first):
    """Those of one conversation for each kind of text, the log's writing included."""
    started = time.process_time()
    for kind in range(len(AWKWARD)):
        asyncio.run(converse(agent(log, seconds=0), first + 20 * kind, size))
    log.flush(600)
    return time.process_time() - started


def main(log):
    assert wait_for_vocabulary(), "tiktoken's vocabulary is needed"
    plain = agent()
    compacted = agent(log)
    asyncio.run(converse(compacted, 1_000_001))
    log.forget(1_000_001)
    gc.freeze()  # as a server does after loading, or the stalls are those of collecting garbage
    made = 0
    for number in range(WAVES):
        _, without = asyncio.run(wave(plain, number * CONVERSATIONS))
        boundaries, stall = asyncio.run(wave(compacted, number * CONVERSATIONS))
        made += boundaries
        log.flush(600)
        print(
            f"Wave {number + 1}: longest stall {stall * 1e3:.0f} ms, {without * 1e3:.0f} without us; {megabytes()} MB"
        )
    logged = sum(1 for _ in log.boundaries())
    print(f"{logged:,} of {made:,} boundaries are in the log, and {log.dropped} steps were dropped.")
    tenth = processor_seconds(log, SIZE // 10, 100_000)
    whole = processor_seconds(log, SIZE, 200_000)
    print(f"Results of 1 MB cost {whole / tenth:.1f} times those of 100 kB: {whole:.1f} s against {tenth:.1f} s.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, BoundaryLog(f"{folder}/log.db") as log:
        main(log)
