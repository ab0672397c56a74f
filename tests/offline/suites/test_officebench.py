"""Against a clone of OfficeBench, where OFFICEBENCH_ROOT names one, with scripted agents.

What does not depend on upstream's code is tested everywhere, on a miniature of our own in the same layout.
"""

import json
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from pairctx.offline import Limits, SuiteError, adapt, compare
from pairctx.offline.suites.officebench import OfficeBench
from support import Model, text
from support.benchmarks import TIGHT, WHOLE, Only, following, has_bubblewrap, needs, on_dask

installed = needs("OFFICEBENCH_ROOT")


def action(app, name, **arguments):
    return {"app": app, "action": name, **arguments}


def shell(command):
    return action("shell", "command", command=command)


def finish(answer=None):
    return action("system", "finish_task", answer=answer)


SCORES = "/testbed/data/score.xlsx"
SOLUTIONS = {
    "1-4/0": [
        action("system", "switch_app", target_app="excel"),
        action("excel", "read_file", file_path=SCORES),
        action("excel", "set_cell", file_path=SCORES, row_idx=12, column_idx=2, text="100"),
        finish(),
    ],
    "1-11/0": [  # its grader reads the reference
        shell(
            "cd /testbed/data; python3 -c \"import pandas; table = pandas.read_excel('score.xlsx'); "
            "table.sort_values('midterm1', ascending=False, kind='stable').to_excel('sorted_score.xlsx', index=False)\""
        ),
        finish(),
    ],
    "2-31/0": [shell("ls /testbed/data"), finish('It\'s "20000"')],
    "3-4/0": [  # it needs LibreOffice
        shell("cd /testbed/data && mkdir financial && cp financial_report_2.xlsx report.xlsx"),
        action("excel", "convert_to_pdf", excel_file_path="/testbed/data/report.xlsx", pdf_file_path="/testbed/data/a"),
        shell("cp /testbed/data/report.pdf /testbed/data/financial"),
        finish(),
    ],
}


MINIATURE_APPS = """
from types import SimpleNamespace as Module

say = Module(DEMO="{'text': [TEXT]}", construct_action=lambda folder, args: f"echo {args['text']}")
AVAILABLE_ACTIONS = {"voice": {"say": say}, "shell": {}}
AVAILABLE_APPS = {name: Module(INTRO=name) for name in AVAILABLE_ACTIONS}
"""


def miniature(root, python=sys.executable):
    subprocess.run([python, "-m", "venv", "--without-pip", root / ".venv"], check=True)
    files = {
        "apps/__init__.py": MINIATURE_APPS,
        "utils/evaluate.py": "",
        "tasks/1-1/subtasks/0.json": json.dumps({"task": "Speak."}),
    }
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True)
        (root / name).write_text(content)
    for program in ("libreoffice", "tesseract"):
        (root / ".venv/bin" / program).touch(mode=0o700)
    return OfficeBench(Model(), root)


def solver(task):
    return Only(OfficeBench(following("execute_action", SOLUTIONS[task])), task)


@pytest.fixture(scope="module")
def suite():
    return OfficeBench(Model())


@pytest.fixture
def start(suite):
    episodes = []

    def start(task="1-4/0"):
        episodes.append(suite.episode(task))
        return episodes[-1]

    yield start
    for episode in episodes:
        episode.close()


def do(episode, arguments):
    return episode.tools[0].invoke({"type": "tool_call", "id": "1", "name": "execute_action", "args": arguments})


def test_its_absence_is_explained(tmp_path, monkeypatch):
    monkeypatch.delenv("OFFICEBENCH_ROOT", raising=False)
    with pytest.raises(SuiteError, match=r"OFFICEBENCH_ROOT is not set\. Clone"):
        OfficeBench(Model())
    with pytest.raises(SuiteError, match=r"tasks does not exist\. Clone"):
        OfficeBench(Model(), tmp_path)


@has_bubblewrap
def test_an_environment_made_through_a_link_to_python_works_and_what_is_beside_the_link_is_hidden(tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/python3").symlink_to(Path(sys.executable).resolve())
    (tmp_path / "bin/private").touch()
    with closing(miniature(tmp_path / "clone", python=tmp_path / "bin/python3").episode("1-1/0")) as episode:
        assert do(episode, shell("python -c 'import sys; print(sys.prefix)'")).text == str(tmp_path / "clone/.venv")
        assert do(episode, shell(f"ls {tmp_path}/bin")).text == "python3"


@has_bubblewrap
def test_arguments_are_read_as_models_write_them(tmp_path):
    with closing(miniature(tmp_path).episode("1-1/0")) as episode:
        assert do(episode, action(["voice"], ["say"], text=["hello"], command=None)).text == "hello"
        assert do(episode, shell(["echo", "one", 2])).text == "one 2"
        assert "needs the argument 'text'" in do(episode, action("voice", "say", text=None)).text
        assert "only switch_app, finish_task" in do(episode, action("system", "finish")).text
        do(episode, finish(["7"]))
        assert do(episode, shell("cat /testbed/data/answer.txt")).text == "7"


@has_bubblewrap
def test_endless_output_is_explained_and_kept_out_of_the_transcript(tmp_path):
    with closing(miniature(tmp_path).episode("1-1/0")) as episode:
        result = do(episode, shell("yes"))
    assert result.status == "error"
    assert result.text == "Error: the command was cut off, because it printed over 1,000,000 bytes."


@installed
def test_the_splits_hold_every_subtask_and_share_no_task(suite):
    train, test = suite.tasks("train"), suite.tasks("test")
    assert len({*train, *test}) == 300
    assert not {task.split("/")[0] for task in train} & {task.split("/")[0] for task in test}
    assert test != OfficeBench(Model(), seed=1).tasks("test")


@installed
@pytest.mark.parametrize("task", SOLUTIONS)
def test_a_solution_goes_from_fail_to_pass(task):
    found = compare(solver(task), [WHOLE], runs=1)
    assert (found.idle_passes, found.policies[0].accuracy, found.policies[0].steps) == ([], 1, len(SOLUTIONS[task]))


@installed
def test_a_subtask_that_passes_untouched_is_flagged(suite):
    assert compare(Only(suite, "1-2/1", "1-7/0"), [WHOLE], runs=1).idle_passes == ["1-2/1"]


@installed
def test_a_restored_snapshot_equals_its_original_and_each_episode_has_its_own_files(start):
    listing = shell("cd /testbed; find . -printf '%p %y %m %T@ %l\\n' | sort; find . -type f | sort | xargs md5sum")
    original, restored, other = start(), start(), start()
    do(original, shell("cd /testbed; rm data/salary.xlsx; mkdir empty; echo 1 > .note; ln -s /usr/bin link"))
    do(restored, shell("touch /testbed/stray"))
    restored.restore(original.snapshot())
    assert ".note" in do(original, listing).text
    assert do(restored, listing).text == do(original, listing).text
    assert ".note" not in do(other, listing).text and "salary.xlsx" in do(other, listing).text


@installed
@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (action("llm", "complete_text"), "no application 'llm'"),
        (action("excel", "sum"), "only read_file"),
        (action("excel", "read_file"), "needs the argument 'file_path'"),
        (action("shell", "command"), "needs the argument 'command'"),
        (shell("touch /apps/new"), "Read-only file system"),
        (shell("ls /task/reference"), "No such file"),
        (shell("echo \0"), "null byte"),
    ],
)
def test_a_bad_action_is_an_error_that_the_agent_can_read(start, arguments, cause):
    result = do(start(), arguments)
    assert result.status == "error" and cause in result.text


@installed
def test_its_boundaries_are_restored(tmp_path):
    found = adapt(TIGHT, tmp_path, suite=solver("1-4/0"), limits=Limits(concurrency=2)).verification
    assert found["scored"] and not found["not_replayable"]


@installed
def test_it_runs_on_dask():
    with on_dask() as limits:
        assert compare(solver("2-31/0"), [WHOLE], runs=2, limits=limits).policies[0].accuracy == 1


@installed
def test_the_agent_is_told_the_date_and_the_applications(suite):
    compare(Only(suite, "1-1/0"), [WHOLE], runs=1)
    request = text(suite.agent_model.requests[-1])
    assert "2020-05-01" in request and "- excel: " in request and "llm" not in request
