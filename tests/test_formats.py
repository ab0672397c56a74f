"""What a release has stored opens whole in every later one."""

import json
import shutil

import pytest
from langchain_core.messages import HumanMessage, messages_from_dict

from pairctx.middleware import Policy, Prompt
from pairctx.offline import BoundaryLog
from pairctx.triggers import RiskTrigger, Signals
from support import ROOT, THREAD, Agent, Model, steps, text

FIRST = ROOT / "tests" / "formats" / "1"


def test_a_prompt_and_a_policy_keep_their_hashes():
    policy = Policy.load(FIRST / "policy.toml", Model())
    assert (policy.hash, Prompt.load(FIRST / "prompt.md").hash) == ("ab90ceb8478b", "5961883a13f7")
    assert list(policy.shadows) == ["chatty"] and policy.canary.policy.compressor.prompt.fields == ("colour",)


@pytest.mark.parametrize("file", ["log.sqlite", "export.jsonl"])
def test_a_log_and_its_export(tmp_path, file):
    if file == "log.sqlite":
        shutil.copy(FIRST / file, tmp_path / "log.db")
    with BoundaryLog(tmp_path / "log.db") as log:
        if file == "export.jsonl":
            log.import_from(FIRST / file)
        (boundary,) = log.boundaries()
        assert [len(part) for part in (boundary.transcript, boundary.pre, boundary.post, boundary.afterwards)] == [
            11,
            11,
            3,
            1,
        ]
        assert "STORED-NOTE" in boundary.summary and (boundary.system, boundary.outcome) == (["Rules."], 1)
        assert [(conversation.id, conversation.task) for conversation in log.conversations()] == [
            ("imported", "7"),
            ("t", None),
        ]
        assert next(log.decisions())["shadows"]["chatty"]["compact"]


def test_a_risk_model():
    assert RiskTrigger(100, 300, FIRST / "risk.json")(Signals(tokens=200)).score == 0.9


def test_state_in_a_checkpoint():
    values = json.loads((FIRST / "checkpoint.json").read_text())
    agent = Agent()
    agent.app.update_state(THREAD, {**values, "messages": messages_from_dict(values["messages"])}, as_node="model")
    assert "STORED-NOTE" in text(agent.send(HumanMessage("next"))) and agent.summariser.requests == []
    assert "colour: green" in text(agent.send(*steps(12)))
