"""Pausing compaction, withdrawing a policy's summaries, and a canary's own draw."""

import json
from dataclasses import replace

import pytest
from langchain_core.messages import HumanMessage, messages_from_dict
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph

from pairctx.middleware import Canary, Compactor, Extract, Policy, SettingsError, Summarize
from pairctx.triggers import Never, TokenBudget
from support import ROOT, THREAD, Agent, Model, build, count_tokens, history, size, steps, summary, text, thread


def writing(note, budget):
    return Policy(TokenBudget(budget), Summarize(Model(default=summary(note))))


def test_pausing_stops_a_canary_a_calls_own_policy_and_a_request_and_keeps_summaries():
    agent = Agent()
    agent.compactor.swap(replace(writing("MAIN", 800), canary=Canary(writing("TRIAL", 700), 1)))
    assert "TRIAL" in text(agent.send(*history()))
    agent.compactor.swap(paused=True)
    asking = {"thread_id": "t", "pairctx_compact": True, "pairctx_policy": {"trigger": TokenBudget(300)}}
    view = agent.send(HumanMessage("on"), *steps(12), config={"configurable": asking})
    assert "TRIAL" in text(view) and size(view) > 1_500 and len(agent.boundaries) == 1
    agent.compactor.swap(paused=False)
    assert size(agent.send("on")) <= 700


@pytest.mark.parametrize("place", ["wrap", "middleware", "pre_model_hook", "subgraph"])
def test_a_withdrawn_policys_summary_is_rebuilt_once_even_after_another_extended_it(place):
    bad, good, model = writing("BAD", 700), writing("GOOD", 800), Model()
    compactor = Compactor(policy=bad, token_counter=count_tokens)
    if place == "subgraph":
        team = StateGraph(MessagesState).add_node("team", build("middleware", compactor, model))
        app = team.add_edge(START, "team").compile(InMemorySaver())
    else:
        app = build(place, compactor, model, checkpointer=InMemorySaver())
    asked = good.compressor.model.requests
    app.invoke({"messages": history()}, THREAD)
    compactor.swap(good)
    app.invoke({"messages": ["on", *steps(8, tag="later")]}, THREAD)
    app.invoke({"messages": history()}, thread("innocent"))
    assert "BAD" in text(asked[0]) and len(asked) == 2

    compactor.swap(withdrawn=[bad.hash.upper()])
    for config in (THREAD, THREAD, thread("innocent")):
        app.invoke({"messages": ["Well?"]}, config)
        assert "GOOD" in text(model.requests[-1]) and size(model.requests[-1]) <= 800
    assert len(asked) == 3 and "<step 0>" in text(asked[2]) and "BAD" not in text(asked[2])


def test_a_replaced_transcript_keeps_its_withdrawn_summary():
    agent = Agent(transcript="replace")
    agent.send(*history())
    agent.compactor.swap(trigger=TokenBudget(900), withdrawn=[agent.compactor.policy.hash])
    assert text(agent.send(HumanMessage("on"), *steps(12))).count("<earlier_history>") == 1


def test_summaries_of_the_first_release_are_withdrawn_as_unknown():
    values = json.loads((ROOT / "tests/formats/1/checkpoint.json").read_text())
    agent = Agent()
    agent.app.update_state(THREAD, {**values, "messages": messages_from_dict(values["messages"])}, as_node="model")
    agent.compactor.swap(withdrawn="unknown")
    assert "STORED-NOTE" not in text(agent.send("next"))


def test_all_three_are_saved_and_loaded(tmp_path):
    canary = Canary(Policy(TokenBudget(500), Extract()), 0.2, draw="march")
    policy = Policy(TokenBudget(800), Extract(), canary=canary, paused=True, withdrawn=[canary.policy.hash])
    policy.save(tmp_path / "policy.toml")
    assert Policy.load(tmp_path / "policy.toml") == policy


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"paused": "yes"}, "true or false"),
        ({"withdrawn": ["support"]}, "'support' is none"),
        ({"withdrawn": [123456789012]}, "characters of text"),
        ({"withdrawn": [Policy(Never(), Extract()).hash]}, "that very policy"),
    ],
)
def test_a_bad_switch_says_why(settings, cause):
    with pytest.raises(SettingsError, match=cause):
        Policy(Never(), Extract(), **settings)


@pytest.mark.parametrize("last", ["", "[tools]", "[shadows]", "[shares]"])
def test_a_switch_that_is_added_at_the_end_of_a_file_says_where_it_belongs(tmp_path, last):
    (tmp_path / "policy.toml").write_text(f'[trigger]\nkind = "never"\n{last}\npaused = true\n')
    with pytest.raises(SettingsError, match=f"{last.strip('[]') or 'trigger'}: 'paused' belongs at the top"):
        Policy.load(tmp_path / "policy.toml")


def test_canaries_with_different_draws_get_independent_threads():
    def threads_of(**options):
        model = Model()
        canary = Canary(Policy(TokenBudget(200), Extract()), 0.5, **options)
        app = build("middleware", Compactor(policy=Policy(Never(), Extract(), canary=canary)), model)
        for number in range(40):
            app.invoke({"messages": history(3)}, thread(str(number)))
        return {number for number, request in enumerate(model.requests) if len(request) < 7}

    usual, march = threads_of(), threads_of(draw="march")
    assert 12 <= len(march) <= 28 and 4 <= len(usual & march) <= 16 and usual != march
