"""Guided QA with a real model, under five ways to compact. It resumes from the runs that RUNS.jsonl already has.

usage: real_model.py SQUAD.json URL RUNS.jsonl FIRST LAST [ARM ...]

URL is an OpenAI-compatible server. FIRST and LAST number the test tasks. Every task has eight questions, each with one
passage, and runs once in each arm with greedy decoding. The measure is the exact match of the final reply, and F1 is
second. Each arm is compared with pairctx's default on the same tasks, by a 95% bootstrap over tasks and a sign test.
"""

import json
import sys
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from statistics import fmean

from airline import tokens
from langchain.agents.middleware import SummarizationMiddleware
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import convert_to_openai_messages
from langchain_openai import ChatOpenAI

from pairctx.middleware import Compactor, Fifo
from pairctx.offline._episodes.scores import Difference, interval
from pairctx.offline.suites.qa import GuidedQA
from pairctx.triggers import TokenBudget

ARMS = ["none", "fifo", "langchain", "plain", "default"]
BUDGET = 1_024
LONGEST_REPLY = 768
PATIENCE = 7_200  # seconds; a local model that serves many runs at once is slow for each
RUNS_AT_ONCE = 8


class Calls(BaseCallbackHandler):
    """Keeps each request that a model was sent, and its reply."""

    def __init__(self):
        self.requests = []
        self.replies = []

    def on_chat_model_start(self, serialized, messages, **kwargs):
        self.requests.append(messages[0])

    def on_llm_end(self, response, **kwargs):
        self.replies.append(response.generations[0][0].message)


def local_model(url, calls=None):
    return ChatOpenAI(
        base_url=url,
        api_key="none",
        model="local",
        temperature=0,
        max_tokens=LONGEST_REPLY,
        timeout=PATIENCE,
        callbacks=[calls] if calls else [],
    )


def middleware_of(arm, summariser, notices):
    if arm == "none":
        return []
    if arm == "langchain":
        # Three messages are the open question, its search and the result, which pairctx always keeps too.
        options = {"keep": ("messages", 3), "trim_tokens_to_summarize": None, "token_counter": tokens}
        return [SummarizationMiddleware(summariser, trigger=("tokens", BUDGET), **options)]

    options = {"trigger": TokenBudget(BUDGET), "timeout": PATIENCE, "after_boundary": notices.append}
    if arm == "fifo":
        return [Compactor(Fifo(), **options).middleware()]
    return [Compactor(summariser, literals=arm == "default", **options).middleware()]


def run(file, url, task, arm):
    agent = Calls()
    summariser = Calls()
    notices = []
    episode = GuidedQA(local_model(url, agent), file, passages=1).episode(task)
    graph = episode.agent(*middleware_of(arm, local_model(url, summariser), notices))
    state = graph.invoke(episode.input)
    replies = agent.replies + summariser.replies
    return {
        "task": task,
        "arm": arm,
        **episode.named_scores(state),
        "tokens": sum(reply.usage_metadata["total_tokens"] for reply in replies),
        "largest view": max(tokens(request) for request in agent.requests),
        "summary calls": len(summariser.replies),
        "fallbacks": sum(1 for notice in notices if notice.fallback),
        "cut off": sum(1 for reply in replies if reply.response_metadata["finish_reason"] == "length"),
        "replies": [reply.text for reply in agent.replies],
        "summaries": [reply.text for reply in summariser.replies],
        "last view": convert_to_openai_messages(agent.requests[-1]),
    }


def saved_runs(path):
    rows = [json.loads(line) for line in path.read_text().splitlines()]
    return {(row["task"], row["arm"]): row for row in rows}


def with_interval(values):
    low, high = interval(values)
    return f"{fmean(values):.2f} [{low:.2f}, {high:.2f}]"


def report(runs, tasks, arms):
    counts = ["tokens", "largest view", "summary calls", "fallbacks", "cut off"]
    print("| | exact match | F1 | the default's lead in exact match | " + " | ".join(counts) + " |")
    for arm in arms:
        rows = [runs[task, arm] for task in tasks]
        cells = [with_interval([row[score] for row in rows]) for score in ("exact match", "F1")]
        lead = ""
        if arm != "default" and "default" in arms:
            gaps = [runs[task, "default"]["exact match"] - runs[task, arm]["exact match"] for task in tasks]
            lead = f"{with_interval(gaps)}, p = {Difference.of(gaps).p:.3f}"
        means = [f"{fmean(row[count] for row in rows):,.1f}" for count in counts]
        print(f"| {arm} | " + " | ".join([*cells, lead, *means]) + " |")


if __name__ == "__main__":
    file, url, path, first, last, *arms = sys.argv[1:]
    arms = arms or ARMS
    if unknown := set(arms) - set(ARMS):
        sys.exit(f"no arm is called {', '.join(unknown)}; choose from {', '.join(ARMS)}")
    tasks = [f"test-{number}" for number in range(int(first), int(last) + 1)]
    path = Path(path)
    path.touch()
    done = saved_runs(path)
    with ThreadPoolExecutor(RUNS_AT_ONCE) as pool, path.open("a") as out:
        started = [pool.submit(run, file, url, task, arm) for task in tasks for arm in arms if (task, arm) not in done]
        for finished in as_completed(started):
            print(json.dumps(finished.result()), file=out, flush=True)
    report(saved_runs(path), tasks, arms)
