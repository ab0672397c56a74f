import json
from typing import ClassVar

import pytest

from pairctx.middleware import Extract, Fifo, MaskResults, Policy, Summarize
from pairctx.offline import BoundaryLog, SuiteError, compare, replay
from pairctx.triggers import Never
from support import Model, pairctx, summary, text
from support.suites import POLICY, Episode, Painting, record

FULL = Policy(Never(), Extract(), name="full")


def test_an_episode_gives_the_compactor_the_applications_own_settings(tmp_path):
    class Pinning(Episode):
        compactor_options: ClassVar = {"pin": lambda message: message.name == "brief"}

    assert compare(Painting(), [POLICY], runs=1).policies[0].accuracy == 0
    assert compare(Painting(episode=Pinning), [POLICY], runs=1).policies[0].accuracy == 1
    with BoundaryLog(tmp_path / "log.db") as log:
        suite = record(log, Painting(episode=Pinning, train=1), **Pinning.compactor_options)
        assert {effect.hazard for effect in replay(log, suite=suite, pairs=1).effects} == {0}
    Pinning.compactor_options = {"background": True}
    with pytest.raises(SuiteError, match="cannot set 'background'"):
        compare(Painting(episode=Pinning), [POLICY])


@pytest.mark.slow
def test_a_real_difference_is_told_from_noise_and_the_compressors_tokens_count():
    summarised = Policy(POLICY.trigger, Summarize(Model(default=summary())), name="summarised")
    result = compare(Painting(test=6), [FULL, POLICY, summarised, Policy(Never(), Fifo(), name="same")], runs=2)
    full, extracted, summarised, _ = result.policies
    assert [score.accuracy for score in result.policies] == [1, 0, 0, 1] and full.pass_hat == [1, 1]
    assert extracted.peak_input < full.peak_input and summarised.total_tokens > extracted.total_tokens + 1_000
    assert "policy is less reliable than full" in result.findings[0] and "same is within noise of" in result.findings[2]


def test_a_named_score_that_is_no_number_is_refused():
    class Wordy(Episode):
        def named_scores(self, state):
            return {"style": "good"}

    with pytest.raises(SuiteError, match="must return a number for each name"):
        compare(Painting(episode=Wordy, test=1), [FULL], runs=1)


def test_tasks_that_need_no_work_are_flagged():
    class Lenient(Episode):
        def reward(self, state):
            return super().reward(state) or float("b0" in text(state["messages"][:1]))

    result = compare(Painting(episode=Lenient), [FULL], runs=1)
    assert result.idle_passes == ["b0"] and "Doing nothing passes 1 of the 2" in result.findings[-1]


def test_a_task_that_met_an_outage_is_left_out_for_all_until_the_run_is_resumed(tmp_path):
    suite = Painting()
    suite.model.script = [PermissionError()]
    assert "left out 1 of the 2" in compare(suite, [FULL, POLICY], runs=1, out=tmp_path).findings[-1]
    suite.model.requests.clear()
    assert (
        compare(suite, [FULL, POLICY], runs=1, out=tmp_path).policies[0].tasks == 2 and len(suite.model.requests) == 10
    )


def test_the_command_sweeps_budgets_in_the_order_given(tmp_path):
    POLICY.save(tmp_path / "a.toml")
    FULL.save(tmp_path / "b.toml")
    command = [
        "compare",
        "--suite",
        "support.suites:Painting",
        "--policy",
        tmp_path / "a.toml",
        "--policy",
        tmp_path / "b.toml",
    ]
    command += ["--runs", 1, "--budgets", "600,5000"]
    result = json.loads(pairctx(*command, "--json").stdout)
    assert [(p["name"], p["accuracy"]) for p in result["policies"]] == [
        ("policy at 600", 0),
        ("policy at 5000", 1),
        ("full", 1),
    ]
    assert "within noise" in pairctx(*command, "--out", tmp_path / "out").stdout
    assert "data:image/png" in (tmp_path / "out" / "report.html").read_text()


@pytest.mark.parametrize("trimmer", [Fifo(), MaskResults()])
def test_a_trimmers_boundaries_can_be_replayed(tmp_path, trimmer):
    with BoundaryLog(tmp_path / "log.db") as log:
        record(log, suite := Painting(train=1), Policy(POLICY.trigger, trimmer))
        assert sum(effect.hazard for effect in replay(log, suite=suite, pairs=1).effects) == 1


def test_fallbacks_and_policies_of_one_name_are_not_hidden():
    result = compare(Painting(test=1), [POLICY, Policy(POLICY.trigger, Summarize(Model(default="No.")))], runs=1)
    assert "policy (2) fell back to Extract() at 100%" in result.findings[1]
