"""Calls and answers in each provider's own form, as the real clients send them."""

import json

import pytest
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage

from pairctx.middleware import Extract, MaskResults
from pairctx.triggers import TokenBudget
from support import Agent, chat, words
from support.clients import Failure, reply

SCREEN = "data:image/png;base64," + "QUJD" * 20_000
IMAGE = {"type": "input_image", "image_url": SCREEN}
AS_SCREENSHOT = {"tool_call_id": "c1", "additional_kwargs": {"type": "computer_call_output"}}
COMPUTER = {"type": "computer_call", "id": "cu_1", "call_id": "c1", "action": {"type": "screenshot"}}
CUSTOM = {"type": "custom_tool_call", "id": "ctc_1", "call_id": "c1", "name": "run", "input": "ls"}
PATCH = {"type": "apply_patch_call", "id": "ap_1", "call_id": "c1", "operation": {"type": "delete_file", "path": "a"}}
APPROVAL = {"type": "mcp_approval_request", "id": "c1", "name": "refund", "arguments": "{}", "server_label": "s"}
SEARCH = {"type": "tool_search_call", "id": "ts_1", "call_id": "c1", "execution": "client", "arguments": {}}


def wrapped(**block):
    return {"type": "non_standard", "value": block}


def custom(text):
    return ToolMessage([{"type": "custom_tool_call_output", "output": text}], tool_call_id="c1")


def patched(text):
    return HumanMessage([{"type": "apply_patch_call_output", "call_id": "c1", "status": "failed", "output": text}])


PAIRS = {
    "screenshot": (COMPUTER, ToolMessage([IMAGE], **AS_SCREENSHOT)),
    "bare screenshot": (COMPUTER, ToolMessage(SCREEN, **AS_SCREENSHOT)),
    "wrapped screenshot": (
        COMPUTER,
        ToolMessage([wrapped(type="computer_call_output", call_id="c1", output=IMAGE)], tool_call_id="c1"),
    ),
    "custom": (CUSTOM, custom("a.txt")),
    "patch": (PATCH, patched("No such file.")),
    "approval": (
        APPROVAL,
        HumanMessage([wrapped(type="mcp_approval_response", approval_request_id="c1", approve=True)]),
    ),
    "search": (SEARCH, HumanMessage([{"type": "tool_search_output", "call_id": "c1", "tools": []}])),
}


def asking(canned, model, *items):
    canned.script = [reply("responses", *items)]
    return model.invoke("Go.")


def items(body):
    return [item for item in body["input"] if item["type"] != "message"]


def sent(canned, model, messages, **options):
    agent = Agent(model=model, token_counter=None, **{"budget": 2_000, "on_error": "raise", **options})
    agent.send(*(message.model_copy(deep=True) for message in messages))
    return canned.bodies[-1]


@pytest.mark.parametrize(
    ("pair", "version"),
    [*((pair, "responses/v1") for pair in PAIRS), ("screenshot", "v0"), ("approval", "v1"), ("custom", "v1")],
)
def test_an_answer_stays_with_its_call_and_is_unchanged(canned, pair, version):
    call, answer = PAIRS[pair]
    model = canned.client("responses", output_version=version)
    messages = [*chat(8, 400), HumanMessage("LATEST"), asking(canned, model, call), answer]
    model.invoke([message.model_copy(deep=True) for message in messages])
    without_us = canned.bodies[-1]
    assert len(items(without_us)) == 2
    assert sent(canned, model, messages, budget=5_000) == without_us

    after = sent(canned, model, messages)
    assert "SUMMARY-NOTE" in json.dumps(after) and "LATEST" in json.dumps(after) and items(after) == items(without_us)
    assert items(sent(canned, model, [*messages, AIMessage("Done."), *chat(8, 400), HumanMessage("Next")])) == []


@pytest.mark.parametrize("pair", ["screenshot", "custom", "patch", "approval", "search"])
def test_a_missing_answer_is_stood_in_for_by_one_of_its_own_kind(canned, pair):
    call, answer = PAIRS[pair]
    model = canned.client("responses")
    messages = [HumanMessage("Go."), asking(canned, model, call)]
    answered = items(sent(canned, model, [*messages, answer]))
    mended = items(sent(canned, model, [*messages, HumanMessage("Never mind.")]))
    assert [item["type"] for item in mended] == [item["type"] for item in answered]
    assert "c1" in mended[1].values() and not mended[1].get("approve")


@pytest.mark.parametrize(("call", "answer"), [(CUSTOM, custom), (PATCH, patched)], ids=["custom", "patch"])
def test_a_result_keeps_its_kind_when_it_is_masked_or_clipped(canned, call, answer):
    model = canned.client("responses")
    long = [HumanMessage("Go."), asking(canned, model, call), answer(words(5_000))]
    masked = items(sent(canned, model, [*long, AIMessage("Done."), HumanMessage("On.")], summariser=MaskResults()))
    clipped = items(sent(canned, model, long, trigger=TokenBudget(2_000, window=4_000)))
    assert masked[1]["type"] == clipped[1]["type"] == f"{call['type']}_output"
    assert masked[1]["output"] == "[old result removed]" and "characters omitted" in clipped[1]["output"]


@pytest.mark.parametrize("pair", ["screenshot", "bare screenshot", "wrapped screenshot"])
def test_a_screenshot_is_only_ever_replaced_by_an_image(canned, pair):
    model = canned.client("responses")
    messages = [
        HumanMessage("Go."),
        asking(canned, model, COMPUTER),
        PAIRS[pair][1],
        *chat(2, 10)[1:],
        HumanMessage("On."),
    ]
    messages.insert(3, AIMessage("", tool_calls=[{"name": "read", "args": {}, "id": "c2"}]))
    messages.insert(4, ToolMessage(words(3_000), tool_call_id="c2"))
    assert items(sent(canned, model, messages, summariser=MaskResults(), budget=3_000))[1]["output"] == IMAGE

    canned.script = [Failure(413)]
    output = items(sent(canned, model, messages, budget=50_000))[1]["output"]
    assert output["type"] == "input_image" and len(output["image_url"]) < 200


@pytest.mark.parametrize("version", ["responses/v1", "v1"])
def test_a_call_in_the_background_may_be_answered_turns_later(canned, version):
    model = canned.client("responses", output_version=version)
    call = {"type": "function_call", "id": "fc_1", "call_id": "c1", "name": "build", "arguments": "{}", "async": True}
    waiting = [*chat(8, 400), HumanMessage("Build."), asking(canned, model, call), HumanMessage("How is it going?")]
    done = [*waiting, AIMessage("It is running."), ToolMessage("Built.", tool_call_id="c1")]
    for messages in (waiting, done):
        model.invoke(messages)
        without_us = canned.bodies[-1]
        assert sent(canned, model, messages, budget=5_000) == without_us
    assert sent(canned, model, done)["input"][-4:] == without_us["input"][-4:]


def test_a_result_in_bedrocks_own_form(canned):
    model = canned.client("bedrock").bind_tools([{"name": "read", "description": "Read.", "parameters": {}}])
    canned.script = [reply("bedrock", {"toolUse": {"toolUseId": "t1", "name": "read", "input": {}}})]
    result = HumanMessage([{"toolResult": {"toolUseId": "t1", "content": [{"text": words(5_000)}]}}])
    messages = [HumanMessage("Go."), model.invoke("Go."), result]
    model.invoke(messages)
    without_us = canned.bodies[-1]
    assert sent(canned, model, messages, budget=9_000) == without_us
    clipped = sent(canned, model, messages, summariser=Extract(), trigger=TokenBudget(2_000, window=4_000))
    [block] = clipped["messages"][-1]["content"]
    assert "characters omitted" in block["toolResult"]["content"][0]["text"]
