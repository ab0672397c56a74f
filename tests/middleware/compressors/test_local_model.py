"""A real language model, through the real OpenAI client. It shows that the parts fit, not that summaries are good.

Set PAIRCTX_TEST_MODEL_URL to an OpenAI-compatible server with a 4,096-token window.
"""

import os

import pytest
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import HumanMessage
from langchain_openai import ChatOpenAI

from pairctx.middleware import Prompt
from support import TASK, THREAD, Agent, assert_valid, history, steps, text, tool_turn

URL = os.environ.get("PAIRCTX_TEST_MODEL_URL")
pytestmark = pytest.mark.skipif(not URL, reason="PAIRCTX_TEST_MODEL_URL names no local model")
OPENING = [HumanMessage(TASK), *tool_turn('{"order_id": "ORD-55121"}')]


class Calls(BaseCallbackHandler):
    def __init__(self):
        self.endings = []

    def on_llm_end(self, response, **kwargs):
        self.endings.append(response.generations[0][0].generation_info["finish_reason"])

    def on_llm_error(self, error, **kwargs):
        self.endings.append(str(error))


def local_model(calls, max_tokens):
    return ChatOpenAI(base_url=URL, api_key="x", model="m", temperature=0, max_tokens=max_tokens, callbacks=[calls])


def test_a_cut_off_summary_is_retried_and_then_replaced():
    calls = Calls()
    agent = Agent(budget=300, summariser=local_model(calls, 2), timeout=300)
    assert "ORD-55121" in text(agent.send(*OPENING, *steps(4)))
    assert calls.endings == ["length", "length"] and "cut off" in agent.boundaries[0]["fallback"]


def test_a_span_that_overflows_the_compressor_is_sent_in_smaller_pieces():
    calls = Calls()
    prompt = Prompt.parse("---\nformat: 1\n---\n# First\nSummarise.\n# Update\nSummarise.\n# Sections\n## Notes\n")
    agent = Agent(summariser=local_model(calls, 40), prompt=prompt, timeout=300)
    view = agent.send(*OPENING, *steps(40))
    assert "exceeds the available context size" in calls.endings[0] and calls.endings[1] in ("stop", "length")
    assert_valid(view)
    assert "ORD-55121" in text(view)


def test_an_agent_that_overflows_is_compacted_and_answers():
    calls = Calls()
    agent = Agent(budget=50_000, model=local_model(calls, 5))
    result = agent.app.invoke({"messages": history(50)}, THREAD)
    assert "exceeds the available context size" in calls.endings[0] and len(calls.endings) == 2
    assert len(result["messages"]) == 102 and result["messages"][-1].usage_metadata["input_tokens"] < 4_096
