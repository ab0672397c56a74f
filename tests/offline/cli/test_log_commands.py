import json
import sqlite3
from contextlib import closing

import pytest
from langchain_core.messages import AIMessage

from pairctx.offline import BoundaryLog
from pairctx.triggers import Decision
from support import (
    Agent,
    Model,
    history,
    listed,
    pairctx,
)


def test_show_prints_a_boundary_as_text(location):
    with BoundaryLog(location) as log:
        Agent(recorder=log, model=Model(default=AIMessage("[red]bye\x1b[2J"))).send(*history())
    (boundary,) = listed(location)
    assert boundary["id"] in pairctx("log", "list", "--log", location).stdout
    assert len(pairctx("log", "show", boundary["id"], "--log", location).stdout.splitlines()) < 25
    shown = pairctx("log", "show", boundary["id"][:6], "--log", location, "--full").stdout
    assert "<step 0>" in shown and "SUMMARY-NOTE" in shown and "[red]bye\\x1b[2J" in shown
    assert len(json.loads(pairctx("log", "show", boundary["id"], "--log", location, "--json").stdout)["post"]) == 5
    assert "no boundary" in pairctx("log", "show", "%", "--log", location, fails=True).stderr


@pytest.mark.parametrize("more", [" and more", "_and_more"])
def test_a_long_reason_is_cut_in_the_list_and_whole_in_show(tmp_path, more):
    reason = "the first words" + more * 20
    with BoundaryLog(tmp_path / "log.db") as log:
        Agent(recorder=log, trigger=lambda signals: Decision(True, reason, 800)).send(*history())
    table = pairctx("log", "list", "--log", tmp_path / "log.db").stdout
    assert "the first words" in table and max(map(len, table.splitlines())) <= 120
    (boundary,) = listed(tmp_path / "log.db")
    assert reason in pairctx("log", "show", boundary["id"], "--log", tmp_path / "log.db").stdout


def test_what_is_no_log_is_named_and_left_alone(tmp_path):
    (tmp_path / "notes.txt").write_text("my notes " * 99)
    with closing(sqlite3.connect(tmp_path / "other.db")) as other:
        other.execute("CREATE TABLE mine (x)")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for name, cause in [
        ("notes.txt", "not a pairctx log"),
        ("other.db", "not a pairctx log"),
        ("gone.db", "no log at"),
    ]:
        assert cause in pairctx("log", "list", "--log", tmp_path / name, fails=True).stderr
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
