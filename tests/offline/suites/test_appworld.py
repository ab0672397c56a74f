"""Against AppWorld's real engine and evaluator, where APPWORLD_ROOT names an installation, on a task of our own."""

import os
import signal
import subprocess
from pathlib import Path

import psutil
import pytest

from pairctx.offline import Limits, SuiteError, adapt, compare
from pairctx.offline.suites.appworld import AppWorld
from support import ROOT, Model, eventually, pairctx_process
from support.benchmarks import TIGHT, WHOLE, following, needs, on_dask

installed = needs("APPWORLD_ROOT")
STEPS = ["six = 6; print('six ' * 200)", "seven = 7; print('seven ' * 200)", "print(unknown)"]
FINISH = "apis.supervisor.complete_task(answer=six * seven)"
SLOW_SUITE = """
from pairctx.offline.suites.appworld import AppWorld
from support.benchmarks import following

suite = AppWorld(following("execute_python", [{"code": "while True: pass"}]), ".")
"""


def agent(*steps):
    return following("execute_python", [{"code": code} for code in steps])


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("appworld")
    (root / ".venv").symlink_to(Path(os.environ["APPWORLD_ROOT"], ".venv").absolute())
    (root / ".env").write_text("SAVED_KEY=secret\n")
    script = ROOT / "tests/support/appworld_task.py"
    subprocess.run([root / ".venv/bin/python", "-P", script], cwd=root, env={"APPWORLD_ROOT": str(root)}, check=True)
    return root


def run(episode, code):
    return episode.tools[0].invoke({"type": "tool_call", "id": "1", "name": "execute_python", "args": {"code": code}})


def servers_of(root):
    return subprocess.run(["pgrep", "-f", f"^{root}/.venv/bin/python"], capture_output=True).stdout.split()


def listeners_of(root):
    return [socket for pid in servers_of(root) for socket in psutil.Process(int(pid)).net_connections()]


def test_its_absence_is_explained(tmp_path, monkeypatch):
    monkeypatch.delenv("APPWORLD_ROOT", raising=False)
    with pytest.raises(SuiteError, match=r"APPWORLD_ROOT is not set.*appworld install"):
        AppWorld(Model())
    with pytest.raises(SuiteError, match=r"python does not exist.*appworld install"):
        AppWorld(Model(), tmp_path)


def test_an_environment_without_the_package_is_explained(tmp_path):
    subprocess.run(["python3", "-m", "venv", "--without-pip", tmp_path / ".venv"], check=True)
    (tmp_path / "data/datasets").mkdir(parents=True)
    for split in ("train", "test_normal"):
        (tmp_path / f"data/datasets/{split}.txt").write_bytes(b"\xef\xbb\xbfa_1:tag\r\n\r\nb_1\r\n")
    suite = AppWorld(Model(), tmp_path)
    assert suite.tasks("test") == ["a_1", "b_1"]
    with pytest.raises(SuiteError, match=r"did not start: ModuleNotFoundError.*appworld install"):
        suite.episode("a_1")


@installed
def test_the_right_answer_passes_and_a_wrong_one_does_not(root):
    suite = AppWorld(agent(*STEPS, FINISH), root)
    found = compare(suite, [WHOLE], runs=2, limits=Limits(concurrency=2))
    assert (found.idle_passes, found.policies[0].accuracy, found.policies[0].steps) == ([], 1, 4)
    assert suite.agent_model.requests[-1][-1].status == "error"
    suite.agent_model = agent("six = seven = 1", FINISH)
    assert compare(suite, [WHOLE], runs=1).policies[0].accuracy == 0
    assert not (root / "experiments").exists()


@installed
def test_neither_variables_nor_data_pass_to_the_next_episode_on_a_server(root):
    suite = AppWorld(Model(), root)
    first = suite.episode("sum_1")
    run(first, f"six, seven = 6, 7; json.hidden = 1; {FINISH}")
    assert first.reward({}) == 1
    first.close()
    second = suite.episode("sum_1")
    assert "NameError" in run(second, "print(six)").text
    assert "AttributeError" in run(second, "print(json.hidden)").text
    assert second.reward({}) == 0
    second.close()


@installed
def test_the_agents_code_has_none_of_the_users_keys(root, monkeypatch):
    monkeypatch.setenv("EXPORTED_KEY", "secret")
    episode = AppWorld(Model(), root).episode("sum_1")
    found = run(episode, "import os; print(os.environ.get('EXPORTED_KEY'), os.environ.get('SAVED_KEY'))")
    episode.close()
    assert found.text == "None None\n"


@installed
def test_nothing_listens_between_episodes(root):
    suite = AppWorld(Model(), root)
    episode = suite.episode("sum_1")
    assert listeners_of(root)
    episode.close()
    assert not listeners_of(root)


@installed
def test_a_boundary_is_restored_by_running_the_code_again(root, tmp_path):
    found = adapt(TIGHT, tmp_path, suite=AppWorld(agent(*STEPS, FINISH), root)).verification
    assert found["scored"] and not found["not_replayable"]
    assert {(row["hazard"], row["burden"]) for row in found["boundaries"]} == {(0, 0)}


@installed
def test_it_runs_on_dask(root):
    with on_dask() as limits:
        assert compare(AppWorld(agent(*STEPS, FINISH), root), [WHOLE], runs=1, limits=limits).policies[0].accuracy == 1


@installed
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_no_server_outlives_the_command(root, tmp_path, ending):
    for name in (".venv", "data"):
        (tmp_path / name).symlink_to(root / name)
    (tmp_path / "slow_suite.py").write_text(SLOW_SUITE)
    WHOLE.save(tmp_path / "whole.toml")
    with pairctx_process("compare", "--suite", "slow_suite:suite", "--policy", "whole.toml", cwd=tmp_path) as command:
        eventually(lambda: len(servers_of(tmp_path)) > 2, seconds=300)
        eventually(lambda: command.send_signal(ending) or command.poll() is not None, seconds=120)
    eventually(lambda: not servers_of(tmp_path), seconds=120)
