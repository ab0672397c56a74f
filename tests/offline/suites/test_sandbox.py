import socket

import pytest

from pairctx.offline import SuiteError
from pairctx.offline.suites._sandbox import Sandbox
from support.benchmarks import has_bubblewrap


def test_nothing_runs_without_bubblewrap(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(SuiteError, match="install bubblewrap"):
        Sandbox().run(["/bin/true"])


def test_a_machine_that_forbids_the_sandbox_is_explained(tmp_path, monkeypatch):
    (tmp_path / "bwrap").write_text("#!/bin/sh\necho 'bwrap: setting up uid map: Permission denied' >&2; exit 1")
    (tmp_path / "bwrap").chmod(0o700)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(SuiteError, match=r"Permission denied\. bubblewrap needs user namespaces"):
        Sandbox().require({"tar": "tar"})


@has_bubblewrap
def test_a_missing_program_is_named_with_its_package():
    with pytest.raises(SuiteError, match="no absent in /usr/bin: install the package absent-tools"):
        Sandbox().require({"tar": "tar", "absent": "absent-tools"})


@has_bubblewrap
def test_only_the_given_folder_is_written_and_no_other_is_seen(tmp_path, monkeypatch):
    for name in ("work", "shown", "hidden"):
        (tmp_path / name).mkdir()
    monkeypatch.setenv("SOME_KEY", "secret")
    sandbox = Sandbox({"/shown": tmp_path / "shown"}, {"/work": tmp_path / "work"})

    for folder in ("/work", "/shown", "/", "/tmp", tmp_path / "hidden"):
        assert (sandbox.run(["touch", f"{folder}/made"]).returncode == 0) == (folder in ("/work", "/tmp"))
    assert list(tmp_path.rglob("made")) == [tmp_path / "work" / "made"]
    assert sandbox.run(["ls", "/tmp/made"]).returncode != 0
    assert b"secret" not in sandbox.output_of(["env"])


@has_bubblewrap
def test_a_server_on_this_machine_cannot_be_reached():
    with socket.create_server(("127.0.0.1", 0)) as server:
        result = Sandbox().run(["bash", "-c", f"echo > /dev/tcp/127.0.0.1/{server.getsockname()[1]}"])
    assert b"Connection refused" in result.stderr
