"""Guided QA with a real model as agent and summariser.

The tasks, the measure and the tests are fixed here before any run. The measure is the exact match of the final reply,
and F1 is second. Each arm is compared with our default on the same tasks, by a bootstrap and a sign test.
"""

import json
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from statistics import fmean
from typing import Annotated

import typer
from langchain.agents.middleware import SummarizationMiddleware
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import convert_to_openai_messages

from pairctx.middleware import Compactor
from pairctx.offline._episodes.scores import Difference, interval
from pairctx.offline.suites.qa import GuidedQA
from pairctx.triggers import TokenBudget

from .chats import tokens

# Views of tasks 1 to 42, and of 47, were read while the view was designed. After another change to it, move on.
TASKS = [f"test-{number}" for number in range(43, 55)]
ARMS = {"none": "No compaction", "langchain": "LangChain's summary", "default": "pairctx"}
BUDGET = 1_024
LONGEST_REPLY = 768
PATIENCE = 7_200  # seconds; a local model that serves many runs at once is slow for each


def guided_qa(
    squad: Annotated[Path, typer.Argument(exists=True, help="XQuAD's xquad.en.json.")],
    url: Annotated[str, typer.Argument(help="An OpenAI-compatible server.")],
    runs: Annotated[Path, typer.Argument(help="Each run is added to this file, and is not made again.")],
    at_once: int = 8,
):
    """Guided QA with a real model: no compaction, LangChain's summary and our default compressor. It resumes."""
    runs.touch()
    done = saved(runs)
    wanted = [(task, arm) for task in TASKS for arm in ARMS if (task, arm) not in done]
    failures = []
    with ThreadPoolExecutor(at_once) as pool, runs.open("a") as out:
        for finished in as_completed([pool.submit(run, squad, url, task, arm) for task, arm in wanted]):
            if finished.exception():  # the others may have taken hours, so save them first
                failures.append(finished.exception())
            else:
                print(json.dumps(finished.result()), file=out, flush=True)
    if failures:
        raise SystemExit(f"{len(failures)} runs failed, and the same command will try them again: {failures[0]!r}")

    done = saved(runs)
    for arm, title in ARMS.items():
        own = [done[task, arm] for task in TASKS]
        gaps = [done[task, "default"]["exact match"] - done[task, arm]["exact match"] for task in TASKS]
        lead = f"{with_interval(gaps)}, p = {Difference.of(gaps).p:.2g}"
        yield {
            "Policy": title,
            "Exact match": with_interval([one["exact match"] for one in own]),
            "F1": with_interval([one["F1"] for one in own]),
            "Our lead in exact match": None if arm == "default" else lead,
            "Tokens a run": round(fmean(one["tokens"] for one in own)),
            "Summaries asked for": sum(len(one["summaries"]) for one in own),
            "Fallbacks": sum(one["fallbacks"] for one in own),
        }


class Calls(BaseCallbackHandler):
    """Keeps each request that a model was sent, and its reply."""

    def __init__(self):
        self.requests = []
        self.replies = []

    def on_chat_model_start(self, serialized, messages, **kwargs):
        self.requests.append(messages[0])

    def on_llm_end(self, response, **kwargs):
        self.replies.append(response.generations[0][0].message)


def run(squad: Path, url: str, task: str, arm: str) -> dict:
    from langchain_openai import ChatOpenAI

    def model(calls):
        options = {"temperature": 0, "max_tokens": LONGEST_REPLY, "timeout": PATIENCE, "callbacks": [calls]}
        return ChatOpenAI(base_url=url, api_key="none", model="local", **options)

    agent, summariser, notices = Calls(), Calls(), []
    middleware = []
    if arm == "langchain":
        # Three messages are the open question, its search and the result, which pairctx always keeps too.
        options = {"keep": ("messages", 3), "trim_tokens_to_summarize": None, "token_counter": tokens}
        middleware = [SummarizationMiddleware(model(summariser), trigger=("tokens", BUDGET), **options)]
    elif arm == "default":
        options = {"trigger": TokenBudget(BUDGET), "timeout": PATIENCE, "after_boundary": notices.append}
        middleware = [Compactor(model(summariser), **options).middleware()]
    episode = GuidedQA(model(agent), squad, passages=1).episode(task)
    state = episode.agent(*middleware).invoke(episode.input)
    replies = agent.replies + summariser.replies
    return {
        "task": task,
        "arm": arm,
        **episode.named_scores(state),
        "tokens": sum(reply.usage_metadata["total_tokens"] for reply in replies),
        "fallbacks": sum(bool(notice.fallback) for notice in notices),
        "replies": [reply.text for reply in agent.replies],
        "summaries": [reply.text for reply in summariser.replies],
        "last view": convert_to_openai_messages(agent.requests[-1]),
    }


def saved(path: Path) -> dict[tuple[str, str], dict]:
    return {(one["task"], one["arm"]): one for one in map(json.loads, path.read_text().splitlines())}


def with_interval(values: list[float]) -> str:
    low, high = interval(values)
    return f"{fmean(values):.2f} [{low:.2f}, {high:.2f}]"


CASES = [guided_qa]
