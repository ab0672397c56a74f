"""A real scheduler and two worker processes, on loopback."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from distributed import Client

from pairctx.offline import BoundaryLog
from support import ROOT, eventually, pairctx
from support.postgres import free_port
from support.suites import POLICY, Painting, record

pytestmark = pytest.mark.slow
SUITE = """
import os, pathlib, time
from support.suites import Painting, painter

def noted(request):
    pathlib.Path(__file__).with_name(f"{os.getpid()}.busy").touch()
    time.sleep(0.02)
    return painter(request)

suite = Painting(agent=noted)
"""


@pytest.fixture(scope="module")
def cluster():
    port, environment = free_port(), {**os.environ, "PYTHONPATH": str(ROOT / "tests")}
    address, quiet = (
        f"tcp://127.0.0.1:{port}",
        ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"],
    )

    def start(role, *arguments):
        command = [sys.executable, "-m", f"distributed.cli.dask_{role}", *arguments, *quiet]
        return subprocess.Popen(command, env=environment, stderr=subprocess.DEVNULL)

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
        return result["prompt"], effects, [score["accuracy"] for score in result["evaluation"]]

    def kill_a_busy_worker():
        eventually((tmp_path / f"{workers[0].pid}.busy").exists, seconds=120)
        workers[0].kill()

    with ThreadPoolExecutor() as pool:
        killing = pool.submit(kill_a_busy_worker)
        remote = run("adapt", "--out", tmp_path / "remote", "--scheduler", address)
        killing.result()
    assert not (tmp_path / f"{os.getpid()}.busy").exists() and remote["changed"]
    assert outcome(remote) == outcome(run("adapt", "--out", tmp_path / "local"))
    assert run("compare", "--scheduler", address, "--max-tokens", 10**6)["policies"][0]["accuracy"] == 0
    assert "raise it" in pairctx("compare", *common, "--scheduler", address, "--max-tokens", 6_000, fails=True).stderr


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
