import json
from dataclasses import replace

import pytest
from langchain_core.messages import HumanMessage

from pairctx.middleware import Compactor, Extract, Policy, Ranking, SettingsError
from pairctx.triggers import TokenBudget
from support import TASK, Agent, eventually, steps, text, tool_turn

PLAIN = Policy(TokenBudget(400), Extract())
AGAINST_IDS = Ranking(bias=0, weights={"kind=id": -9})


def view_of(policy, **options):
    record = {"ids": [f"ID-{10_000 + n}" for n in range(200)], "due": "2031-04-09"}
    turns = tool_turn(json.dumps(record)) + steps(2)
    return text(Agent(trigger=None, policy=policy, **options).send(HumanMessage(TASK), *turns))


def test_a_ranking_changes_which_literals_stay_but_not_those_that_were_asked_for():
    assert "2031-04-09" not in view_of(PLAIN)
    view = view_of(replace(PLAIN, ranking=AGAINST_IDS), keep_patterns=["ID-10199"])
    assert "2031-04-09" in view and "ID-10199" in view


def test_the_hash_covers_the_ranking_and_a_followed_policy_takes_an_edit_to_it(tmp_path):
    policy = replace(PLAIN, ranking=AGAINST_IDS)
    policy.save(tmp_path / "policy.toml")
    compactor = Compactor(policy=tmp_path / "policy.toml")
    assert compactor.policy.hash == policy.hash != PLAIN.hash
    next(tmp_path.glob("ranking-*.json")).write_text('\ufeff{"format": 1, "bias": 1,\r\n"weights": {}}', "utf-8")
    eventually(lambda: compactor.policy.hash != policy.hash)
    assert compactor.swap(trigger=TokenBudget(900)).ranking == Ranking(bias=1, weights={})


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{"format": 2}', "format 2; this release reads format 1"),
        ('{"format": 1, "bias": 0}', "weights is missing"),
        ('{"format": 1, "bias": 0, "weights": {"age": NaN}}', "weights.age"),
        ('{"format": 1, "bias": 0, "weights": {"age": "much"}}', "weights.age"),
        ("weights", "Expecting value"),
        (None, "No such file"),
    ],
)
def test_a_broken_ranking_is_refused_with_its_cause(tmp_path, content, cause):
    (tmp_path / "policy.toml").write_text('ranking = "r.json"\n[trigger]\nkind = "never"')
    if content:
        (tmp_path / "r.json").write_text(content)
    with pytest.raises(SettingsError, match=f"r.json is not a usable ranking.*{cause}"):
        Policy.load(tmp_path / "policy.toml")
