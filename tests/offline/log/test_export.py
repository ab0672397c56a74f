import json
import re
from datetime import UTC, datetime
from functools import reduce

import pytest
from langchain_core.messages import AIMessage, HumanMessage

from pairctx.middleware import Extract, Policy
from pairctx.offline import BoundaryLog, Conversation, FileFormatError, Placeholders, Selection
from pairctx.triggers import TokenBudget
from support import Agent, Model, history, imported, listed, pairctx, plain_graph, steps, thread


@pytest.fixture
def source(tmp_path):
    """Two threads under one policy; then, after `source.middle`, one of them under another."""
    with BoundaryLog(tmp_path / "source.db") as log:
        agent = Agent(recorder=log)
        for name in ("a", "b 线"):
            agent.send(HumanMessage(f"I am {name} \u2028\0"), *steps(12), config=thread(name))
            log.record_outcome(name, 0.5, why="so-so")
        log.middle = datetime.now(UTC).isoformat()
        agent.compactor.swap(Policy(TokenBudget(700), Extract(), name="second"))
        agent.send(HumanMessage("LATER"), *steps(12), config=thread("a"))
    log.path = tmp_path / "source.db"
    return log


def exported(log, path, *options):
    pairctx("log", "export", "--log", log, "--out", path, *options)
    return path.read_text()


def test_an_export_is_restored_without_loss_and_only_once(source, location, tmp_path):
    export = exported(source.path, tmp_path / "export.jsonl")
    assert imported(tmp_path / "export.jsonl", location) == {"threads": 2, "boundaries": 3}
    assert imported(tmp_path / "export.jsonl", location) == {"threads": 0, "boundaries": 0}
    assert listed(location) == listed(source.path) and list(BoundaryLog(location).boundaries()) == list(
        source.boundaries()
    )
    assert exported(location, tmp_path / "again.jsonl") == export


def test_an_export_as_windows_saves_it(source, tmp_path):
    export = exported(source.path, tmp_path / "export.jsonl")
    (tmp_path / "export.jsonl").write_bytes(("\ufeff\r\n" + export.replace("\n", "\r\n\r\n")).encode())
    imported(tmp_path / "export.jsonl", tmp_path / "new.db")
    assert listed(tmp_path / "new.db") == listed(source.path)


@pytest.mark.parametrize(
    ("option", "value", "expected", "absent"),
    [("--thread", "b 线", [2], "I am a"), ("--policy", "second", [1], "I am b"), ("--since", None, [1], "I am b")],
)
def test_a_filtered_export_holds_only_what_its_boundaries_need(source, tmp_path, option, value, expected, absent):
    assert absent not in exported(source.path, tmp_path / "part.jsonl", option, value or source.middle)
    imported(tmp_path / "part.jsonl", tmp_path / "new.db")
    everything = list(source.boundaries())
    assert list(BoundaryLog(tmp_path / "new.db").boundaries()) == [everything[at] for at in expected]


def test_until_leaves_out_what_came_later(source, tmp_path):
    assert "LATER" not in exported(source.path, tmp_path / "part.jsonl", "--until", source.middle)
    assert len(listed(source.path, "--until", source.middle)) == 2 and listed(source.path, "--until", "1d") == []


DAMAGE = {
    "not JSON": lambda lines: [*lines[:-2], "{oops", lines[-1]],
    "tokens is missing": lambda lines: [
        line.replace('"tokens":', '"x":') if line.startswith('{"kind": "step", "thread": "4') else line
        for line in lines
    ],
    "no earlier line": lambda lines: [lines[0], *lines[2:]],
    "nested over 200": lambda lines: [*lines[:-2], "[" * 201 + "]" * 201, lines[-1]],
    "before this one is cut short": lambda lines: [*lines[:-3], lines[0], lines[-1]],
    "out of range": lambda lines: [*lines[:-2], re.sub('"time": ".*?"', '"time": "0001-01-01T00:00+05:00"', lines[-2])],
    "cut short": lambda lines: lines[:-1],
    "format 3": lambda lines: [lines[0].replace("2", "3"), *lines[1:]],
}


@pytest.mark.crossed
@pytest.mark.parametrize("cause", DAMAGE)
def test_a_bad_line_is_reported_by_number_and_nothing_is_imported(source, location, tmp_path, cause):
    lines = exported(source.path, tmp_path / "export.jsonl").splitlines()
    lines = [
        lines[0],
        *(line.replace('"thread": "', f'"thread": "{n}') for n in range(5) for line in lines[1:-1]),
        lines[-1],
    ]
    damaged = DAMAGE[cause](lines)
    (tmp_path / "export.jsonl").write_text("\n".join(damaged))
    error = pairctx("log", "import", tmp_path / "export.jsonl", "--log", location, fails=True).stderr
    number = int(error.split("line ")[1].split(":")[0])
    assert cause in error and (cause == "cut short" or damaged[number - 1] != lines[number - 1])
    assert listed(location) == listed(location, "--by", "policy") == []


def test_what_could_not_be_imported_again_is_refused_on_the_way_in_and_out(tmp_path):
    deep = AIMessage("", additional_kwargs=reduce(lambda inner, _: {"in": inner}, range(220), {}))
    with BoundaryLog(tmp_path / "log.db") as log:
        with pytest.raises(FileFormatError, match=r"'imported' .* nested over 200"):
            log.import_from([Conversation("imported", [HumanMessage("Go."), deep])])
        Agent(recorder=log).compactor.wrap(plain_graph(Model()).compile()).invoke(
            {"messages": ["Go.", deep]}, thread("t")
        )
        with pytest.raises(FileFormatError, match=r"'t' .* nested over 200"):
            log.export(tmp_path / "export.jsonl")
    assert not (tmp_path / "export.jsonl").exists()


def test_the_command_redacts_what_it_imports(tmp_path):
    chat = {"id": "pairctx-export-bug", "messages": [{"role": "user", "content": "I am jo@example.com"}]}
    (tmp_path / "chats.jsonl").write_text(json.dumps(chat))
    pairctx("log", "import", tmp_path / "chats.jsonl", "--log", tmp_path / "log.db", "--redact", r"\S+@\S+")
    lines = exported(tmp_path / "log.db", tmp_path / "export.jsonl")
    assert "I am redacted_" in lines and "jo@" not in lines


def test_a_time_in_python_is_not_the_commands_text(source):
    with pytest.raises(TypeError, match="must be datetimes"):
        Selection(since="7d")
    with pytest.raises(TypeError, match="must be a timedelta"):
        source.prune("30d")


def test_an_import_is_redacted_too(source, tmp_path):
    source.export(tmp_path / "export.jsonl")
    with BoundaryLog(tmp_path / "new.db", redact=Placeholders("(?<=I am )a")) as log:
        log.import_from(tmp_path / "export.jsonl")
        boundary = next(log.boundaries())
    assert boundary.redacted and boundary.post[0].content.startswith("I am redacted_")


def test_the_log_is_not_overwritten_by_its_export(source):
    assert "log itself" in pairctx("log", "export", "--log", source.path, "--out", source.path, fails=True).stderr


def test_offline_work_leaves_the_real_record_as_it_was(location):
    with BoundaryLog(location) as log:
        Agent(summariser=Extract(), recorder=log, token_counter=None, transcript="replace").send(*history())
        (real,), idle_since = log.boundaries(), datetime.now(UTC)
        assert json.loads(pairctx("simulate", "--log", location, "--budget", 800, "--json").stdout)["requests"] == 13
        assert [boundary for boundary in log.boundaries() if not boundary.simulated] == [real]
        assert "future" in pairctx("log", "prune", "--older-than", "2999-01-01", "--log", location, fails=True).stderr
        assert log.prune(datetime.now(UTC) - idle_since) == 1


def test_a_repeated_import_does_not_undo_an_outcome(tmp_path):
    conversations = [Conversation("t", history(1), reward=0)]
    with BoundaryLog(tmp_path / "log.db") as log:
        log.import_from(conversations)
        log.record_outcome("t", 1)
        log.import_from(conversations)
        assert next(log.conversations()).reward == 1


def test_a_line_that_is_too_long_is_refused(tmp_path):
    with (tmp_path / "export.jsonl").open("w") as file:
        file.write('{"kind": "pairctx-export", "format": 1}\n')
        file.truncate(2**28)
    error = pairctx("log", "import", tmp_path / "export.jsonl", "--log", tmp_path / "log.db", fails=True).stderr
    assert "line 2: the line is longer than 128 MiB" in error
