"""What an awkward text costs at a boundary and in the log, at two sizes, and how long it keeps other threads waiting.

Times are the process's CPU time. A wait is the CPU time that passes between two ticks of a thread that only sleeps.
"""

import base64
import gc
import json
import random
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path

from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langgraph.graph import START, MessagesState, StateGraph

from pairctx.middleware import Compactor, Extract
from pairctx.offline import BoundaryLog, Placeholders
from pairctx.triggers import TokenBudget

SIZES = (100_000, 1_000_000)
PATTERNS = (r"[\w.+-]+@[\w-]+(?:\.[\w-]+)+", r"\b(?:\d{4}[ -]?){3}\d{4}\b")


def repeated(unit: str) -> Callable[[int], str]:
    return lambda size: f"a <{unit * (size // len(unit))}7"


def customers(size: int) -> str:
    return json.dumps([{"order_id": f"ORD-{n}", "email": f"u{n}@x.com", "note": "é\n"} for n in range(size // 75)])


TEXTS = {
    "tabs": repeated("\t"),
    "full-width digits": repeated("\uff11"),
    "a row of numbers": repeated("255,"),
    "one long path": repeated("/a"),
    "hyphens": repeated("sk-"),
    "backslashes": repeated("\\"),
    "Chinese": repeated("中文"),
    "ids": lambda size: " ".join(f"ID-{n:06}" for n in range(size // 10)),
    "long words": lambda size: " ".join(f"{'a.' * 450}{n}:" for n in range(size // 900)),
    "base64url": lambda size: base64.urlsafe_b64encode(random.Random(1).randbytes(size * 3 // 4)).decode(),
    "addresses in JSON": customers,
}


def run(text: str) -> None:
    """The text is both a result and a message of the user's."""
    call = AIMessage("", tool_calls=[{"id": "1", "name": "send", "args": {}}])
    chat = ["Start.", call, ToolMessage(text, tool_call_id="1"), AIMessage("And?"), HumanMessage(text)]
    chat += [AIMessage("Noted."), "More?", AIMessage("No."), "Go on."]
    graph = StateGraph(MessagesState).add_node("agent", lambda state: {}).add_edge(START, "agent").compile()
    with tempfile.TemporaryDirectory() as folder:
        log = BoundaryLog(Path(folder) / "log.db", redact=Placeholders(*PATTERNS))
        compactor = Compactor(
            Extract(), trigger=TokenBudget(1_000), never_keep=PATTERNS, recorder=log, on_error="raise"
        )
        compactor.wrap(graph).invoke({"messages": chat}, {"configurable": {"thread_id": "t"}})
        log.close(timeout=600)


def measure(text: str) -> tuple[float, float]:
    """Return the seconds that it took, and the longest wait."""
    gc.collect()
    worker = threading.Thread(target=run, args=(text,))
    started = last_tick = time.process_time()
    longest = 0.0
    worker.start()
    while worker.is_alive():
        time.sleep(0.005)
        longest = max(longest, time.process_time() - last_tick)
        last_tick = time.process_time()
    return time.process_time() - started, longest


def main() -> None:
    run("Warm up. " * 2_000)
    gc.freeze()  # or each full collection walks all that was imported, with pairctx or without
    print("| Text | 100,000 characters | 1,000,000 | Ratio | Longest wait |\n|---|---|---|---|---|")
    for name in sys.argv[1:] or TEXTS:
        (small, _), (large, wait) = (measure(TEXTS[name](size)) for size in SIZES)
        print(f"| {name} | {small:.2f} s | {large:.2f} s | {large / small:.1f} | {wait * 1_000:.0f} ms |", flush=True)


if __name__ == "__main__":
    main()
