import base64
import os
import random
import socket
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.tools import StructuredTool

from pairctx.middleware._messages.vocabulary import estimate, text_counter
from pairctx.triggers import TokenBudget
from support import ROOT, TASK, Agent, Model, count_tokens, history, size, text, tool_turn, words

BLOB = base64.b64encode(random.Random(0).randbytes(300_000)).decode()


def signals_for(*messages, adapter="wrap", **options):
    seen = []
    agent = Agent(adapter, trigger=lambda signals: seen.append(signals), **{"token_counter": None, **options})
    agent.send(*messages)
    agent.send(HumanMessage("next"))
    return seen


@pytest.mark.parametrize(
    ("content", "least", "most"),
    [
        ("请帮我查询订单的物流状态。" * 100, 700, 2_700),
        ("<|endoftext|>" * 100, 400, 1_200),
        ([{"type": "image_url", "image_url": {"url": f"data:image/png;base64,{BLOB}"}}], 500, 2_000),
        ([{"type": "file", "base64": BLOB, "mime_type": "application/pdf"}], 1_000, 5_000),
        (
            [
                {
                    "type": "document",
                    "source": {"type": "base64", "data": base64.b64encode(b"/Type /Page " * 9).decode()},
                }
            ],
            9_000,
            20_000,
        ),
    ],
    ids=["Chinese", "special token", "image", "PDF", "nine pages"],
)
def test_content_is_counted_by_its_cost_to_the_model(content, least, most):
    assert least <= signals_for(HumanMessage(TASK), *tool_turn(content))[0].tokens <= most


def test_each_message_is_counted_once():
    counted = Counter()

    def counter(messages):
        counted.update(text([message]) for message in messages)
        return count_tokens(messages)

    signals_for(HumanMessage(TASK), *tool_turn("the result"), token_counter=counter)
    assert counted[TASK] == counted["the result"] == 1


@pytest.mark.parametrize(("adapter", "at_once"), [("middleware", True), ("node", True), ("wrap", False)])
def test_the_system_prompt_and_tools_count_toward_the_request_only(adapter, at_once):
    tool = StructuredTool.from_function(lambda: "", name="big", description=words(500))
    options = {"adapter": adapter, "system": words(1_000), "tools": [tool], "token_counter": count_tokens}
    first, second = signals_for(HumanMessage(TASK), **options)
    assert (first.request_tokens > 1_500) == at_once
    assert second.request_tokens > 1_500 and second.tokens < 30


def reporting(tokens):
    return AIMessage("ok", usage_metadata={"input_tokens": tokens, "output_tokens": 1, "total_tokens": tokens + 1})


@pytest.mark.parametrize(("reported", "expected"), [(5_000, 5_007), (400, 407), (10, size(history(4)) + 7)])
def test_plausible_usage_corrects_the_count(reported, expected):
    seen = signals_for(*history(4), model=Model(default=reporting(reported)), token_counter=count_tokens)
    assert seen[1].request_tokens == expected


def test_a_fraction_follows_the_agents_window_and_forgets_usage_from_before_a_boundary():
    agent = Agent("middleware", model=Model(profile={"max_input_tokens": 4_000}), trigger=TokenBudget(fraction=0.5))
    caller, result = tool_turn("small")
    caller.usage_metadata = reporting(2_100).usage_metadata
    agent.model.script = [ConnectionError()]
    with pytest.raises(ConnectionError):
        agent.send(*history(), caller, result)
    assert size(history()) < 2_000 and len(agent.boundaries) == 1
    agent.send(HumanMessage(words(900)))
    assert len(agent.summariser.requests) == 1


@pytest.mark.parametrize(
    "sample",
    [Path(__file__).read_text(), str(list(range(999))), BLOB[:9_000], "物流状态🦑 заказа " * 50],
    ids=["code", "numbers", "base64", "scripts"],
)
def test_the_estimate_errs_high(sample):
    if text_counter() is estimate:
        pytest.skip("tiktoken's vocabulary is not on this machine")
    assert 1 <= estimate(sample) / text_counter()(sample) < 3


SCRIPT = """
import logging, sys
from support import Agent, history, size
if sys.argv[1:]:
    logging.basicConfig(stream=sys.stdout)
for _ in range(2):
    assert size(Agent(token_counter=None).send(*history())) <= 800
"""


@pytest.mark.slow
@pytest.mark.parametrize("logging_configured", [True, False])
def test_a_download_that_hangs_gives_the_estimate_and_one_warning(tmp_path, logging_configured):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        proxy = f"http://127.0.0.1:{silent.getsockname()[1]}"
        env = {**os.environ, "TIKTOKEN_CACHE_DIR": str(tmp_path), "https_proxy": proxy, "HTTPS_PROXY": proxy}
        command = [sys.executable, "-c", SCRIPT, *["log"] * logging_configured]
        done = subprocess.run(command, env=env, cwd=ROOT / "tests", capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, "")
    assert len(done.stdout.splitlines()) == logging_configured == ("TIKTOKEN_CACHE_DIR" in done.stdout)
