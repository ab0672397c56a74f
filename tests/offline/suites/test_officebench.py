"""Against a clone of OfficeBench, where OFFICEBENCH_ROOT names one, with scripted agents."""

import pytest

from pairctx.offline import Limits, SuiteError, adapt, compare
from pairctx.offline.suites.officebench import OfficeBench
from support import Model, text
from support.benchmarks import TIGHT, WHOLE, Only, following, needs, on_dask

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
