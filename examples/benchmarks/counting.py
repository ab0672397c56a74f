"""What counting one result of awkward text costs, and how long it keeps other threads waiting."""

import random
import string
import threading
import time
from itertools import pairwise

from langchain_core.messages import ToolMessage

from pairctx.middleware._messages import Entry, TokenCounter, wait_for_vocabulary
from pairctx.middleware._messages.vocabulary import estimate

SIZE = 1_000_000
TEXTS = {
    "tabs": "\t" * SIZE,
    "digits": "7" * SIZE,
    "commas": "," * SIZE,
    "one letter": "a" * SIZE,
    "no spaces": "".join(random.Random(0).choices(string.ascii_lowercase, k=SIZE)),
}


def exact(text):
    TokenCounter().entries([Entry.read(ToolMessage(text, tool_call_id="1"))])


def seconds(count, text):
    started = time.process_time()
    count(text)
    return time.process_time() - started


def longest_hold(count, text):
    """In the process's own time, so that other programs on the machine do not add to it."""
    worker = threading.Thread(target=count, args=(text,))
    ticks = [time.process_time()]
    worker.start()
    while worker.is_alive():
        time.sleep(0.001)
        ticks.append(time.process_time())
    return max(later - earlier for earlier, later in pairwise(ticks))


if __name__ == "__main__":
    assert wait_for_vocabulary(), "tiktoken's vocabulary is needed"
    for count in (exact, estimate):
        for name, text in TEXTS.items():
            tenth = min(seconds(count, text[: SIZE // 10]) for _ in range(5))
            whole = min(seconds(count, text) for _ in range(5))
            hold = longest_hold(count, text) * 1_000
            print(f"{count.__name__:9}{name:11}{whole:5.2f} s, {whole / tenth:4.1f} times a tenth; holds {hold:.0f} ms")
