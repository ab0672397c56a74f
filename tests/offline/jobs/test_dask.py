"""A real scheduler and two worker processes, on loopback."""

import json
import os
import signal
import subprocess

import pytest
from distributed import Client

from pairctx.offline import BoundaryLog, Limits, compare
from support import eventually, pairctx, pairctx_process, python_process
from support.postgres import free_port
from support.suites import POLICY, Painting, record

pytestmark = pytest.mark.slow
SUITE = """
import itertools, os, pathlib, signal
from support.suites import Painting, painter

calls = itertools.count(1)

def noted(request):
    pathlib.Path(__file__).with_name(f"{os.getpid()}.busy").touch()
    if pathlib.Path(__file__).with_name(f"{os.getpid()}.doomed").exists() and next(calls) == 3:
        signal.raise_signal(signal.SIGKILL)
    return painter(request)

suite = Painting(agent=noted)
"""


@pytest.fixture(scope="module", autouse=True)
def no_profiler():
    """Dask's profiler reads every thread's frames, and a worker on Python 3.11.7 has hung while it did so."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED", "False")
        yield


def start(role, *arguments):
    quiet = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    return python_process("-m", f"distributed.cli.dask_{role}", *arguments, *quiet, stderr=subprocess.DEVNULL)


@pytest.fixture(scope="module")
def cluster():
    port = free_port()
    address = f"tcp://127.0.0.1:{port}"
    scheduler = start("scheduler", "--port", str(port))
    workers = [start("worker", address, "--nthreads", "2", "--no-nanny") for _ in range(2)]
    try:
        with Client(address, timeout=120, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
        yield address, workers
    finally:
        for process in (*workers, scheduler):
            process.kill()
            process.wait()


def test_a_scheduler_that_does_not_answer_is_named(tmp_path):
    address = f"tcp://127.0.0.1:{free_port()}"
    with pytest.raises(ValueError, match=f"no Dask scheduler answers at {address}"):
        compare(Painting(), [POLICY], limits=Limits(scheduler=address))


@pytest.mark.parametrize("cause", ["interrupted", "the scheduler was lost"])
def test_a_run_that_waits_for_workers_ends_with_its_cause(tmp_path, cause):
    POLICY.save(tmp_path / "policy.toml")
    port = free_port()
    address = f"tcp://127.0.0.1:{port}"
    command = ["compare", "--suite", "support.suites:Painting", "--policy", "policy.toml", "--scheduler", address]
    processes = [scheduler := start("scheduler", "--port", str(port))]
    try:
        with Client(address, timeout=120, set_as_default=False) as client:
            processes.append(run := pairctx_process(*command, cwd=tmp_path, stderr=subprocess.PIPE))
            eventually(lambda: client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks)), seconds=120)
        run.send_signal(signal.SIGINT) if cause == "interrupted" else scheduler.kill()
        said = run.communicate(timeout=120)[1]
    finally:
        for process in processes:
            process.kill()
            process.wait()
    assert run.returncode and cause in said and "Traceback" not in said


def test_a_run_gives_the_local_result_though_a_worker_is_killed(cluster, tmp_path, provider):
    address, workers = cluster
    (tmp_path / "noted_suite.py").write_text(SUITE)
    POLICY.save(tmp_path / "policy.toml")
    common = [
        "--suite",
        f"{tmp_path / 'noted_suite.py'}:suite",
        "--policy",
        tmp_path / "policy.toml",
        "--runs",
        2,
        "--json",
    ]

    def run(command, *options):
        return json.loads(pairctx(command, *common, *options).stdout)

    def outcome(result):
        effects = [
            (row["thread"], row["index"], row["pairs"], row["hazard"]) for row in result["verification"]["boundaries"]
        ]
        return result["unproven"], effects, [score["accuracy"] for score in result["evaluation"]]

    (tmp_path / f"{workers[0].pid}.doomed").touch()
    remote = run("adapt", "--out", tmp_path / "remote", "--scheduler", address)
    assert workers[0].poll() and remote["winner"]
    assert {int(file.stem) for file in tmp_path.glob("*.busy")} == {worker.pid for worker in workers}
    local = run("adapt", "--out", tmp_path / "local")
    assert outcome(remote) == outcome(local)
    # The calls that the dead worker had made are paid for, and counted.
    assert int((tmp_path / "local" / "spent").read_text()) < int((tmp_path / "remote" / "spent").read_text())

    # The workers spend from one total, however many pieces run at once.
    cost, remotely = run("compare")["tokens"], ["--scheduler", address, "--concurrency", 64]
    compared = run("compare", *remotely, "--max-tokens", 2 * cost)
    assert compared["tokens"] == cost and compared["policies"][0]["accuracy"] == 0
    stopped = pairctx("compare", *common, *remotely, "--max-tokens", cost // 2, "--out", tmp_path / "cut", fails=True)
    assert "raise it" in stopped.stderr and cost // 4 < int((tmp_path / "cut" / "spent").read_text()) <= cost // 2

    (tmp_path / "noted_suite.py").write_text(f"{SUITE}edited = True\n")
    refusal = pairctx_process("compare", *common, *remotely, stderr=subprocess.PIPE).communicate()[1]
    assert "a worker has another version of the suite" in refusal


def test_a_named_model_is_made_again_on_the_worker_and_each_draw_is_its_own(cluster, tmp_path, provider):
    with Client(cluster[0], set_as_default=False) as client:
        client.run(lambda environment: os.environ.update(environment), provider.environment)
    with BoundaryLog(tmp_path / "log.db") as log:
        record(log, Painting(train=1))
    command = [
        "replay",
        "--log",
        tmp_path / "log.db",
        "--agent-model",
        "openai:m",
        "--pairs",
        3,
        "--scheduler",
        cluster[0],
    ]
    assert (
        json.loads(pairctx(*command, "--json", env=provider.environment).stdout)["continuations"]
        == len(provider.bodies)
        == 12
    )
