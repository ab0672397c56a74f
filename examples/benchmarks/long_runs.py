"""pairctx beside LangChain's SummarizationMiddleware on long recorded runs: what stays in view, and at what cost.

Both get the same scripted summariser, which keeps no detail, and the same token counts. The measures are defined in
docs/guides/traces.md. The last column is simulate's processor time, as a multiple of that of tokenising the runs once.
"""

import argparse
import gc
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import tiktoken
from langchain.agents import create_agent
from langchain.agents.middleware import SummarizationMiddleware
from langchain_core.messages import AIMessage, BaseMessage
from scripted import SUMMARY_TOKENS, MeteredSummariser, Scripted

from pairctx.middleware import Chain, Compactor, Extract, MaskResults, Summarize
from pairctx.middleware._messages import Entry, TokenCounter, full_text, wait_for_vocabulary
from pairctx.offline import Conversation, Simulation, read_conversations, simulate
from pairctx.offline._simulation.measures import Measures
from pairctx.offline._simulation.simulate import add_measures
from pairctx.triggers import TokenBudget

COLUMNS = ["Policy", "Details", "Lines", "Cost", "Summary calls", "Time, in tokenisings"]
TITLES = {
    "langchain": "LangChain",
    "summarize": "`Summarize`",
    "extract": "`Extract`",
    "chain": "`Chain(MaskResults(), Summarize)`",
}
COMPRESSORS = {
    "summarize": Summarize,
    "extract": lambda summariser: Extract(),
    "chain": lambda summariser: Chain(MaskResults(), Summarize(summariser)),
}
TOKENISING_TRIALS = 3


@dataclass(frozen=True)
class Row:
    result: Simulation
    summary_calls: int
    seconds: float | None = None


def new_counter() -> Callable[[BaseMessage], int]:
    """Return a function that counts a message as pairctx does. It shares no cache with a compactor."""
    counter = TokenCounter()
    return lambda message: counter.entries([Entry.read(message)])


def pairctx_row(name: str, conversations: Sequence[Conversation], budget: int) -> Row:
    summariser = MeteredSummariser(count=new_counter())
    compactor = Compactor(COMPRESSORS[name](summariser), trigger=TokenBudget(budget), on_error="raise")
    gc.collect()  # so that this row does not pay for the garbage of the one before
    started = time.process_time()
    result = simulate(conversations, compactor)
    seconds = time.process_time() - started - summariser.counting_seconds
    return Row(result, summariser.calls, seconds)


def langchain_row(conversations: Sequence[Conversation], budget: int) -> Row:
    result = Simulation()
    summary_calls = 0
    for conversation in conversations:
        summariser = MeteredSummariser(count=new_counter())
        add_measures(result, replay_in_langchain(conversation.messages, summariser, budget))
        summary_calls += summariser.calls
    return Row(result, summary_calls)


def replay_in_langchain(messages: Sequence[BaseMessage], summariser: MeteredSummariser, budget: int) -> Measures:
    """Run a real agent for one model call at each recorded reply. It has no tools, so it stops after that call."""
    count = summariser.count

    def size(some: Iterable[BaseMessage]) -> int:
        return sum(map(count, without_system(some)))

    middleware = SummarizationMiddleware(
        summariser,
        trigger=("tokens", budget),
        keep=("tokens", budget // 4),
        token_counter=size,
        trim_tokens_to_summarize=None,
    )
    model = Scripted()
    agent = create_agent(model, middleware=[middleware])
    measures = Measures(count)
    system: list[BaseMessage] = []
    state: list[BaseMessage] = []
    uncompacted = 0
    last_at = 0
    for at, reply in enumerate(messages):
        if at == 0 or not isinstance(reply, AIMessage):
            continue
        new = messages[last_at:at]
        uncompacted += size(new)
        # System messages stay out of the state, as `system_prompt` does, so that they are never summarised.
        system += [message for message in new if message.type == "system"]
        state += [message.model_copy(update={"id": None}) for message in without_system(new)]
        # The scripted model's answer is dropped, and the recorded reply takes its place at the next step.
        state = agent.invoke({"messages": state})["messages"][:-1]
        measures.add_history(new)
        measures.add_request([*system, *model.requests.pop()], reply, over_budget=uncompacted > budget)
        last_at = at
    measures.add_summary(input_tokens=summariser.input_tokens, output_tokens=summariser.calls * SUMMARY_TOKENS)
    return measures


def without_system(messages: Iterable[BaseMessage]) -> list[BaseMessage]:
    return [message for message in messages if message.type != "system"]


def tokenising_seconds(conversations: Sequence[Conversation]) -> float:
    """Return the least processor time, of a few trials, that tiktoken takes over every message."""
    encode = tiktoken.get_encoding("o200k_base").encode_ordinary
    texts = []
    for conversation in conversations:
        texts += [full_text(message, reasoning=True) for message in conversation.messages]
    trials = []
    for _ in range(TOKENISING_TRIALS):
        started = time.process_time()
        for text in texts:
            encode(text)
        trials.append(time.process_time() - started)
    return min(trials)


def print_row(title: str, row: Row, tokenising: float) -> None:
    multiple = None
    if row.seconds is not None:
        multiple = row.seconds / tokenising
    cells = [
        title,
        cell(row.result.needed_detail_recall, ".1%"),
        cell(row.result.quoted_line_recall, ".1%"),
        cell(row.result.relative_cost, ".2f"),
        cell(row.summary_calls, ","),
        cell(multiple, ".1f"),
    ]
    print_cells(cells)


def cell(value: float | None, form: str) -> str:
    if value is None:
        return ""
    return format(value, form)


def print_cells(cells: Iterable[str]) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("budget", type=int, help="tokens in the view, without system messages")
    parser.add_argument("conversations", help="a file of recorded runs")
    parser.add_argument("--rows", nargs="+", choices=TITLES, default=list(TITLES), help="run only these rows")
    parser.add_argument("--runs", type=int, help="use only this many runs, from the start of the file")
    options = parser.parse_args()
    if not wait_for_vocabulary():
        parser.error("tiktoken's vocabulary is not available: set TIKTOKEN_CACHE_DIR")

    conversations = read_conversations(options.conversations)[: options.runs]
    tokenising = tokenising_seconds(conversations)
    print_cells(COLUMNS)
    print_cells(["---"] * len(COLUMNS))
    for name in options.rows:
        if name == "langchain":
            row = langchain_row(conversations, options.budget)
        else:
            row = pairctx_row(name, conversations, options.budget)
        print_row(TITLES[name], row, tokenising)
    print(f"\nRuns: {len(conversations):,}. Tokenising them once took {tokenising:.2f} s.")
    print(f"Needed details: {row.result.needed_details:,}. Quoted lines: {row.result.quoted_lines:,}.")


if __name__ == "__main__":
    main()
