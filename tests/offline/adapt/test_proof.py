"""A prompt changes only on the evidence of tasks that had no part in choosing it."""

import json

import pytest

from pairctx.middleware import Policy, Prompt
from pairctx.offline import adapt, estimate_adaptation
from support import Model
from support.suites import POLICY, Episode, Painting, painter


class Contrary(Episode):
    """On a test task, the colour of the brief is wrong."""

    def reward(self, state):
        reward = super().reward(state)
        return 1 - reward if "room b" in state["messages"][0].text else reward


def run(log, out, suite, **options):
    optimiser = Model(default="Goal | Keep `shade`. | D1")
    return adapt(POLICY, out, suite=suite, log=log, optimiser=optimiser, runs=1, **options)


def test_a_gain_on_six_tasks_is_deployed(replayed, tmp_path):
    result = run(replayed, tmp_path, Painting(train=1, test=6))
    assert result.changed and result.proven and not result.warnings and "a gain" in result.verdict
    assert Policy.load(tmp_path / "policy.toml").compressor.prompt.fields == ("shade",)
    assert not (tmp_path / "unproven.toml").exists()


def test_a_gain_in_a_partial_reward_counts_though_no_run_passes(replayed, tmp_path):
    class Strict(Episode):
        def reward(self, state):
            return 0.1 + 0.7 * super().reward(state)

    result = run(replayed, tmp_path, Painting(episode=Strict, train=1, test=6))
    assert [score.accuracy for score in result.evaluation] == [0, 0]
    assert result.changed and "the mean reward from 0.10 to 0.80" in result.verdict


def test_a_winner_that_loses_its_test_is_set_aside_unless_the_papers_rule_is_asked_for(replayed, tmp_path):
    suite = Painting(episode=Contrary, train=1, test=1)
    result = run(replayed, tmp_path, suite)
    assert [score.accuracy for score in result.evaluation] == [1, 0] and "On 1 held-out task the" in result.verdict
    assert not result.changed and result.rules == [] and (tmp_path / "prompt.md").read_text() == result.start
    assert Policy.load(tmp_path / "policy.toml").hash == POLICY.hash
    unproven = Policy.load(tmp_path / "unproven.toml")
    assert unproven.name.endswith("-unproven") and unproven.compressor.prompt == Prompt.parse(result.unproven)
    assert json.loads((tmp_path / "evidence.json").read_text())["unproven_rules"][0]["text"] == "Keep `shade`."
    assert "The unproven candidate" in (tmp_path / "report.html").read_text()

    calls = len(suite.model.requests)
    result = run(replayed, tmp_path, suite, accept="winner")
    assert result.changed and not result.proven and "no gain is proven" in result.verdict
    assert Policy.load(tmp_path / "policy.toml").hash == unproven.hash and not list(tmp_path.glob("unproven*"))
    assert len(suite.model.requests) == calls


def test_a_resumed_run_keeps_the_results_that_it_replaces(replayed, tmp_path, logs):
    suite = Painting(train=1, test=1)
    accepted = run(replayed, tmp_path, suite, accept="winner")
    deployed = Policy.load(tmp_path / "policy.toml")
    assert run(replayed, tmp_path, suite, accept="winner").verdict == accepted.verdict
    assert not list(tmp_path.glob("earlier*"))

    assert "kept in earlier-1" in run(replayed, tmp_path, suite).verdict
    assert Policy.load(tmp_path / "earlier-1" / "policy.toml").hash == deployed.hash != POLICY.hash
    assert json.loads((tmp_path / "earlier-1" / "adaptation.json").read_text())["verdict"] == accepted.verdict
    assert any(entry["event"] == "pairctx.adapt.results_replaced" for entry in logs)

    (tmp_path / "prompt.md").write_text("Edited by hand.")
    run(replayed, tmp_path, suite)
    assert (tmp_path / "earlier-2" / "prompt.md").read_text() == "Edited by hand."


def test_a_training_task_is_never_held_out_and_the_warning_comes_before_any_spending(replayed, tmp_path, logs):
    warned = []

    def agent(request):
        warned.append(any(entry["event"] == "pairctx.adapt.too_little_data" for entry in logs))
        return painter(request)

    suite = Painting(agent=agent, train=1)
    suite.splits["test"] = suite.splits["train"]
    result = run(replayed, tmp_path, suite)
    assert result.winner and not result.changed and result.evaluation == [] and "held-out" not in result.verdict
    assert "left out of the test: 1" in result.warnings[0] and "0 held-out tasks" in result.warnings[1] and warned[0]
    estimate = estimate_adaptation(POLICY, suite=suite)
    assert estimate.warnings == result.warnings and "evaluate" not in estimate.tokens


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"accept": "all"}, "'proven' or 'winner'"), ({"schedule": "x"}, "'lean' or"), ({"compactor": POLICY}, "Policy")],
)
def test_a_bad_option_is_named(tmp_path, options, cause):
    with pytest.raises(ValueError, match=cause):
        adapt(POLICY, tmp_path / "out", suite=Painting(), **options)
    assert not (tmp_path / "out").exists()
