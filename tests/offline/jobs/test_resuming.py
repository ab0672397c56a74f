"""What stops a run, and what it costs to go on."""

import json
import shutil
import signal
import subprocess
from functools import partial

import pytest

from pairctx.middleware import Policy
from pairctx.offline import Limits, Stopped, adapt, compare
from pairctx.triggers import TokenBudget
from support import ROOT, eventually, pairctx, pairctx_process
from support.server import Refused
from support.suites import POLICY, Painting


def test_a_refused_key_stops_the_run_at_once(production, provider):
    def refuse(body):
        raise Refused("Incorrect API key", 401)

    provider.reply = refuse
    command = ["replay", "--log", production, "--agent-model", "openai:m", "--concurrency", 1, "--since", "1d"]
    assert "refused the key" in pairctx(*command, env=provider.environment, fails=True).stderr
    assert len(provider.refusals) == 1


def test_the_spend_limit_is_hard_and_a_higher_one_resumes(adapted, tmp_path):
    whole = adapted.result
    total, suite, spent = sum(whole.tokens.values()), Painting(), []
    limits = Limits(max_tokens=total // 2)
    with pytest.raises(Stopped, match="raise it to resume"):
        adapt(
            POLICY, tmp_path / "out", suite=suite, runs=1, limits=limits, progress=lambda *step: spent.append(step[3])
        )
    assert total // 4 < max(spent) <= total // 2
    assert adapt(POLICY, tmp_path / "out", suite=suite, runs=1).unproven == whole.prompt
    assert len(suite.model.requests) - adapted.calls < 10  # the one episode that the limit cut off


def test_a_run_of_the_first_release_resumes_with_its_own_schedule(tmp_path):
    out = shutil.copytree(ROOT / "tests" / "formats" / "1" / "adapted", tmp_path / "out")
    stored = json.loads((out / "adaptation.json").read_text())
    suite = Painting(train=1, test=1)
    result = adapt(POLICY, out, suite=suite, runs=1, accept="winner")
    assert result.prompt == stored["prompt"] and result.tokens == stored["tokens"] and suite.model.requests == []


def test_changed_settings_and_foreign_files_are_refused(adapted, tmp_path):
    shutil.copytree(adapted.folder, tmp_path / "out")
    with pytest.raises(ValueError, match=r"other settings \(policy, seed\)"):
        adapt(Policy(TokenBudget(700), POLICY.compressor), tmp_path / "out", suite=Painting(), runs=1, seed=1)
    POLICY.save(tmp_path / "policy.toml")
    with pytest.raises(ValueError, match="would be overwritten"):
        adapt(tmp_path / "policy.toml", tmp_path, suite=Painting())


COUNTED = """
from support.suites import Painting, painter

def counted(request):
    with open("calls", "a") as calls:
        calls.write(".")
    return painter(request)

suite = Painting(agent=counted)
"""


@pytest.mark.slow
@pytest.mark.parametrize(("interruption", "most_lost"), [(signal.SIGINT, 0), (signal.SIGKILL, 10)])
def test_an_interrupted_run_resumes_without_paying_for_finished_work(adapted, tmp_path, interruption, most_lost):
    (tmp_path / "counted.py").write_text(COUNTED)
    POLICY.save(tmp_path / "policy.toml")
    command = ["adapt", "--suite", "counted:suite", "--runs", "1", "--accept", "winner"]
    command += ["--policy", "policy.toml", "--out", "out", "--concurrency", "1", "--json"]
    calls = tmp_path / "calls"
    with pairctx_process(*command, cwd=tmp_path) as process:
        eventually(lambda: calls.exists() and calls.stat().st_size > 45, seconds=120)
        process.send_signal(interruption)
    assert process.returncode and calls.stat().st_size < adapted.calls
    assert int((tmp_path / "out" / "spent").read_text()) > 0
    resumed = pairctx_process(*command, cwd=tmp_path, stdout=subprocess.PIPE)
    assert json.loads(resumed.communicate()[0])["changed"] and resumed.returncode == 0
    assert 0 <= calls.stat().st_size - adapted.calls <= most_lost


@pytest.mark.parametrize("command", ["compare", "adapt"])
def test_a_run_spends_nothing_under_another_version_of_the_view_than_it_began_with(tmp_path, production, command):
    suite, out = Painting(), tmp_path / "out"
    run = {
        "compare": partial(compare, suite, [POLICY], runs=2, out=out),
        "adapt": partial(adapt, POLICY, out, log=production, agent_model=suite.model),
    }[command]
    with pytest.raises(Stopped):
        run(limits=Limits(max_tokens=2_000))
    settings = json.loads((out / "settings.json").read_text())
    (out / "settings.json").write_text(json.dumps(settings | {"view_version": settings["view_version"] - 1}))
    suite.model.requests.clear()
    with pytest.raises(ValueError, match="another version of the view"):
        run()
    assert suite.model.requests == []
