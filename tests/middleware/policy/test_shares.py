"""A view's shares are part of its policy."""

import pytest
from langchain_core.messages import AIMessage, HumanMessage

from pairctx.middleware import Compactor, Extract, Policy, SettingsError, Shares
from pairctx.triggers import TokenBudget
from support import THREAD, Agent, Model, pairctx, summary, text, tool_turn, words
from support.threads import BUDGET

FILE = '[trigger]\nkind = "budget"\ntokens = 4000\n\n[shares]\nRecent_Turns = 0\n'
SIGNS = {"user_messages": "Be brief.", "calls": "send_mail(", "literals": "REF-1001", "recent_turns": "page 14"}


def chat():
    opening = [
        HumanMessage("Hi"),
        AIMessage("Yes?"),
        HumanMessage("Be brief."),
        AIMessage("I will."),
        HumanMessage("Go."),
    ]
    pages = [message for n in range(16) for message in tool_turn(f"page {n} {words(300)}")]
    return [*opening, *tool_turn("ok", "send_mail"), *tool_turn("see REF-1001"), *pages]


@pytest.mark.parametrize("name", SIGNS)
def test_a_share_of_nothing_takes_that_part_alone_out_of_the_view(name):
    view = text(Agent(budget=BUDGET, shares=Shares(**{name: 0})).send(*chat()))
    assert [part for part, sign in SIGNS.items() if sign not in view] == [name]


def test_the_summarys_share_is_its_limit():
    agent = Agent(budget=BUDGET, summariser=Model(default=summary(words(500))), shares=Shares(summary=0.1))
    agent.send(*chat())
    assert agent.boundaries[0]["fallback"] == "the summary is too long"


def test_shares_can_be_swapped_or_set_for_one_call():
    agent = Agent(budget=BUDGET)
    override = {"configurable": {"thread_id": "other", "pairctx_policy": {"shares": {"calls": 0}}}}
    assert "send_mail(" not in text(agent.send(*chat(), config=override))
    assert agent.compactor.swap(shares=Shares(literals=0)).shares.literals == 0
    assert "REF-1001" not in text(agent.send(*chat(), config=THREAD))


def test_only_shares_that_differ_change_the_hash_or_are_saved(tmp_path):
    plain = Policy(TokenBudget(BUDGET), Extract())
    assert Policy(plain.trigger, Extract(), shares=Shares(user_messages=0.1)).hash == plain.hash
    (tmp_path / "policy.toml").write_text(FILE)
    loaded = Policy.load(tmp_path / "policy.toml")
    assert loaded.hash == Policy(plain.trigger, Extract(), shares=Shares(recent_turns=0.0)).hash != plain.hash
    loaded.save(tmp_path / "again.toml")
    assert (tmp_path / "again.toml").read_text().endswith("[shares]\nrecent_turns = 0.0\n")
    assert "recent_turns" in pairctx("policy", "check", tmp_path / "again.toml").stdout


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("recent = 0.1", "did you mean 'recent_turns'"),
        ("calls = 25", "'calls' must be a number from 0 to below 1"),
        ('calls = "10%"', "'calls' must be a number"),
        ("calls = nan", "'calls' must be a number"),
        ("recent_turns = 0.9", "add up to"),
    ],
)
def test_a_bad_share_names_its_cause(tmp_path, line, cause):
    (tmp_path / "policy.toml").write_text(FILE.replace("Recent_Turns = 0", line))
    with pytest.raises(SettingsError, match=cause):
        Policy.load(tmp_path / "policy.toml")


def test_shares_are_refused_beside_a_policy_or_in_another_form():
    with pytest.raises(SettingsError, match="leave those out"):
        Compactor(policy=Policy(TokenBudget(800), Extract()), shares=Shares())
    with pytest.raises(SettingsError, match=r"must be a Shares\(...\)"):
        Compactor(Extract(), shares={"calls": 0})
