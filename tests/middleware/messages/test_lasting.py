"""What providers keep in old messages, and where they allow a system message."""

import json
import random

import pytest
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage

from pairctx.middleware import Fifo, MaskResults
from support import Agent, Model, assert_valid, chat, text, tool_turn, words
from support.clients import reply

NEXT = "Go on."
NATIVE = {"type": "compaction", "content": "NATIVE"}
SIGNED = {**NATIVE, "signature": "sig"}
ENCRYPTED = {"type": "compaction", "id": "cmp_1", "encrypted_content": "NATIVE" * 50}
COMPACTING = {"anthropic": {"betas": ["compact-2026-09-04"]}, "responses": {}}
TRANSCRIPTS = ["keep", "replace"]


def answer(canned, model, client, *content, **more):
    canned.script = [reply(client, *content, **more)]
    return model.invoke("Go.")


def requests_over_boundaries(canned, agent, opening):
    """The request at each of three boundaries, and at a step after each."""
    bodies = []
    for _ in range(3):
        for messages in ([*opening, *chat(8), NEXT], [NEXT]):
            agent.send(*messages)
            bodies.append(canned.bodies[-1])
        opening = []
    assert len(agent.boundaries) == 3
    return bodies


@pytest.mark.parametrize("adapter", ["wrap", "node"])
def test_a_container_is_used_again_after_its_reply_is_folded(canned, adapter):
    model = canned.client("anthropic", reuse_last_container=True)
    old, new = (
        answer(canned, model, "anthropic", "Wrote it.", container={"id": name, "expires_at": "2030-01-01T00:00:00Z"})
        for name in ("old", "new")
    )
    old.additional_kwargs["pinned"] = True
    agent = Agent(adapter, model=model, on_error="raise")
    bodies = requests_over_boundaries(canned, agent, ["Make a file.", old, "Another.", new])
    assert {body.get("container") for body in bodies} == {"new"}


@pytest.mark.parametrize("transcript", TRANSCRIPTS)
@pytest.mark.parametrize("compressor", [None, Fifo()])
def test_each_change_of_configuration_that_still_holds_is_sent_again(canned, transcript, compressor):
    changes = [
        {"reasoning": {"effort": "low"}},
        {"tools": {"remove": [{"type": "function", "name": "pay"}]}},
        {"text": {"format": {"type": "text"}}},
        {"reasoning": {"effort": "high"}},
    ]
    updates = [{"type": "configuration_update", **change} for change in changes]
    opening = chat(1)
    for update in updates:
        opening += [HumanMessage([update, {"type": "text", "text": words(900)}]), AIMessage("Yes.")]
    agent = Agent("wrap", 1_200, compressor, canned.client("responses"), transcript=transcript, on_error="raise")
    for _ in range(3):
        agent.send(*opening, *chat(12), NEXT)
        opening = []
        kinds = [item["type"] for item in canned.bodies[-1]["input"]]
        assert [item for item in canned.bodies[-1]["input"] if item["type"] != "message"] == updates[1:]
        assert "configuration_update configuration_update" not in " ".join(kinds)
        assert agent.boundaries[-1]["tokens_after"] <= 1_200


@pytest.mark.parametrize(("form", "is_dropped"), [("anthropic-claude-v1", True), ("google-gemini-v1", False)])
def test_openrouters_client_keeps_thinking_beside_the_content(canned, form, is_dropped):
    model = canned.client("openrouter")
    details = [{"type": "reasoning.text", "text": "PRIVATE", "signature": "SIGNED", "format": form, "index": 0}]
    last = answer(canned, model, "openrouter", "Hm.", reasoning="PRIVATE", reasoning_details=details)
    Agent(model=model).send(*chat(8), "Think.", last, NEXT)
    assert [word in json.dumps(canned.bodies[-1]) for word in ("PRIVATE", "SIGNED")] == [not is_dropped] * 2
    Agent(model=model, keep_thinking=True).send(*chat(8), "Think.", last, NEXT)
    assert "SIGNED" in json.dumps(canned.bodies[-1])


@pytest.mark.parametrize("version", ["v0", "v1"])
def test_claudes_thinking_on_bedrock_leaves_at_a_boundary(canned, version):
    model = canned.client("bedrock", output_version=version)
    thinking = {"reasoningContent": {"reasoningText": {"text": "Hm.", "signature": "SIGNED"}}}
    messages = [*chat(8), "Think.", answer(canned, model, "bedrock", thinking, "Done."), NEXT]
    for budget, is_sent in ((9_000, True), (800, False)):
        Agent(budget=budget, model=model).send(*messages)
        assert ("SIGNED" in json.dumps(canned.bodies[-1])) == is_sent


@pytest.mark.parametrize(("pinned", "version", "transcript"), [(True, "v0", "keep"), (False, "v1", "replace")])
@pytest.mark.parametrize(("client", "block"), [("anthropic", SIGNED), ("responses", ENCRYPTED)])
def test_a_native_compaction_that_opens_the_thread_always_does(canned, client, block, pinned, version, transcript):
    model = canned.client(client, output_version=version, **COMPACTING[client])
    first = answer(canned, model, client, block)
    first.additional_kwargs["pinned"] = pinned
    agent = Agent(model=model, transcript=transcript, on_error="raise")
    for body in requests_over_boundaries(canned, agent, [first]):
        opening = body["input"][0] if client == "responses" else body["messages"][0]["content"][0]
        assert block.items() <= opening.items() and json.dumps(body).count('"compaction"') == 1
        assert "SUMMARY-NOTE" in json.dumps(body)


@pytest.mark.parametrize("adapter", ["middleware", "pre_model_hook"])
def test_nothing_is_bought_or_put_before_a_native_compaction(canned, adapter):
    model = canned.client("anthropic", betas=["compact-2026-01-12"])
    call = {"type": "tool_use", "id": "toolu_1", "name": "read", "input": {}}
    before = [HumanMessage("Task."), AIMessage("COVERED " + words(2_000)), HumanMessage("More.")]
    messages = [*before, answer(canned, model, "anthropic", NATIVE, call), ToolMessage("READ", tool_call_id="toolu_1")]
    model.invoke(messages)
    without_us = canned.bodies[-1]
    agent = Agent(adapter, model=model, on_error="raise")
    agent.send(*messages)
    assert canned.bodies[-1] == without_us and agent.boundaries == []

    for body in requests_over_boundaries(canned, agent, []):
        sent = json.dumps(body)
        assert sent.count("NATIVE") == 1 and sent.index("NATIVE") < sent.index("SUMMARY-NOTE")
        assert ('"tool_use"' in sent) == ('"tool_result"' in sent)
    shown = text(agent.summariser.requests[0])
    assert "READ" in shown and "COVERED" not in shown and "NATIVE" not in shown


def test_no_summary_is_bought_while_the_newest_turn_has_the_native_compaction():
    caller, result = tool_turn(words(2_000))
    caller.content = [NATIVE]
    agent = Agent()
    agent.send(*chat(8), NEXT, caller, result)
    assert agent.summariser.requests == []


def test_a_native_compaction_that_failed_counts_for_nothing():
    agent = Agent()
    agent.send(*chat(8), NEXT, AIMessage([{"type": "compaction", "content": None}, "Done."]), NEXT)
    assert len(agent.summariser.requests) == 1


def test_claudes_client_accepts_a_system_message_whose_turn_is_folded(canned):
    model = canned.client("anthropic", profile={"mid_conversation_system_messages": True})
    plan = AIMessage("The plan.", additional_kwargs={"pinned": True})
    opening = ["Task.", plan, words(900), SystemMessage("Be brief."), AIMessage("Yes.")]
    agent = Agent("middleware", model=model, system="Rules.", on_error="raise")
    for body in requests_over_boundaries(canned, agent, opening):
        roles = " ".join(message["role"] for message in body["messages"])
        assert "user system assistant" in roles and body["system"] == "Rules."


def neighbours(messages):
    """Each system message, and whether a reply comes before it and after it."""
    found = {}
    for at, message in enumerate(messages):
        if message.type == "system":
            before = next(m.type for m in reversed(messages[:at]) if m.type != "system")
            after = next((m.type for m in messages[at:] if m.type != "system"), "ai")
            found[message.content] = (before, after)
    return found


@pytest.mark.parametrize("seed", range(6))
def test_in_any_thread_system_messages_keep_their_neighbours_roles_and_native_blocks_their_place(seed):
    choose = random.Random(seed)
    compressor = choose.choice([None, None, Fifo(), MaskResults()])
    agent = Agent(budget=900, summariser=compressor, model=Model(), transcript=TRANSCRIPTS[seed % 2], on_error="raise")
    expected = {}
    native = None
    for step in range(10):
        pinned = {"additional_kwargs": {"pinned": choose.random() < 0.15}}
        turn = tool_turn(words(choose.randrange(400)))
        if choose.random() < 0.15:
            native = {**NATIVE, "content": f"NATIVE {step}"}
            turn[0].content = [native]
        messages = [HumanMessage(words(choose.randrange(1, 200))), *turn, AIMessage(f"Done {step}.", **pinned)]
        messages.append(HumanMessage(NEXT))
        messages.insert(choose.choice([1, 4, 5]), SystemMessage(f"Rule {step}."))
        expected |= neighbours(messages)
        boundaries = len(agent.summariser.requests) if compressor is None else 0
        view = agent.send(*messages)
        assert_valid(view)
        assert neighbours(view) == expected
        if native:
            _, found, after = text(view).partition(native["content"])
            assert found
            if compressor is None and len(agent.summariser.requests) > boundaries:
                assert "SUMMARY-NOTE" in after
    assert agent.boundaries
