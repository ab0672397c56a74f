"""Each benchmark runs at a tiny size, on made-up data."""

import json
import re
import subprocess
import sys
from importlib import import_module

import pytest
from langchain_core.messages import AIMessage, HumanMessage, convert_to_openai_messages
from typer.testing import CliRunner

from pairctx.middleware import Ranking
from pairctx.middleware._messages import wait_for_vocabulary
from pairctx.offline import Conversation
from pairctx.offline._simulation import Score
from pairctx.triggers import RiskModel
from support import ROOT, TASK, steps, tool_turn, words
from support.lockers import BUDGET, locker_runs, write_runs

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("benchmarks")]

LINE = "return total / len(readings) if readings else 0"


def module(name):
    sys.path.append(str(ROOT))
    try:
        return import_module(f"examples.benchmarks.{name}")
    finally:
        sys.path.pop()


@pytest.fixture
def run():
    """Run a case from the command line, and return the rows that it printed."""
    if not wait_for_vocabulary():
        pytest.skip("it needs tiktoken's vocabulary")

    def run(*arguments):
        result = CliRunner().invoke(module("__main__").build(), list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == 0, result.output
        titles, _, *rows = (line[2:-2].split(" | ") for line in result.stdout.splitlines() if line.startswith("|"))
        return [dict(zip(titles, row, strict=True)) for row in rows]

    return run


@pytest.fixture
def page(tmp_path, monkeypatch):
    monkeypatch.setattr(module("page"), "DOCS", tmp_path)
    return tmp_path / "benchmarks.md"


def coding_run(length, **fields):
    """It reads a line of code, works on other things, and then quotes the line."""
    read = tool_turn(f"def mean(readings):\n    {LINE}\n", "read_file", path="stats.py")
    edit = tool_turn("ok", "edit_file", path="stats.py", old=f"{LINE}\n")
    messages = [HumanMessage(TASK), *read, *steps(length, 1_000), *edit, AIMessage("Done.")]
    return {"messages": convert_to_openai_messages(messages), **fields}


def saved(folder, *records):
    (folder / "runs.jsonl").write_text("\n".join(map(json.dumps, records)))
    return folder / "runs.jsonl"


def numbers_in(cell):
    return [float(number) for number in re.findall(r"\d+(?:\.\d+)?", cell.replace(",", ""))]


def test_a_case_writes_only_its_own_table_and_only_when_asked(run, page):
    page.write_text("Before\n<!-- canary -->\nstale\n<!-- /canary -->\nAfter\n")
    run("canary", "--seeds", 1)
    assert "stale" in page.read_text()
    run("canary", "--seeds", 1, "--write")
    before, table, after = page.read_text().split("\n\n")
    assert (before, after) == ("Before\n<!-- canary -->", "<!-- /canary -->\nAfter\n")
    assert table.startswith("| The canary's traffic |") and "stale" not in table


def test_each_table_of_the_page_has_a_case():
    marked = re.findall(r"<!-- /([\w-]+) -->", (ROOT / "docs" / "benchmarks.md").read_text("utf-8"))
    assert marked and set(marked) <= set(module("__main__").cases())


def test_every_third_of_the_long_enough_runs_is_held_out(tmp_path, monkeypatch):
    sources = module("sources")
    monkeypatch.setitem(sources.PUBLIC, tmp_path.name, {"longer_than": 3_000})
    lengths = [1, 0, 1, 1, 0, 1, 1, 1, 1]
    run_set = sources.read(saved(tmp_path, *(coding_run(length, id=at) for at, length in enumerate(lengths))))
    assert [run.recorded.id for run in run_set.held_out] == ["3", "7"]
    assert [run.recorded.id for run in run_set.for_fitting] == ["0", "2", "5", "6", "8"]


def trae_step(new, content, calls):
    return {"input_messages": [new], "response": {"content": content, "tool_calls": calls}}


ASKED = {"role": "user", "content": "List them."}
CHAT = convert_to_openai_messages([ASKED, *tool_turn("a.py", "bash", command="ls"), AIMessage("Done.")])
AS_PUBLISHED = {
    "long-claude": {"messages": CHAT},
    "airline": [{"task_id": task, "trial": 0, "traj": CHAT} for task in (0, 1)],
    "mcp": [{"task_id": "a", "messages": CHAT}],
    "bug-fixing": {
        "messages": [
            ASKED,
            {"role": "assistant", "content": "```bash\nls\n```"},
            {"role": "user", "content": "a.py"},
            {"role": "assistant", "content": "Done."},
        ]
    },
    "optimisation": {
        "llm_interactions": [
            trae_step(ASKED, "", [{"call_id": "1", "name": "bash", "arguments": {"command": "ls"}}]),
            trae_step({"tool_result": {"call_id": "1", "result": "a.py", "error": None}}, "Done.", None),
        ]
    },
}


@pytest.mark.parametrize("name", AS_PUBLISHED)
def test_a_clone_is_read_at_its_commit(name, tmp_path, monkeypatch):
    def git(*arguments):
        options = ["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
        return subprocess.check_output(["git", "-C", tmp_path, *options, *arguments], text=True).strip()

    sources = module("sources")
    (tmp_path / "run.json").write_text(json.dumps(AS_PUBLISHED[name]))
    git("init", "-q")
    git("add", ".")
    git("commit", "-qm", "Record a run")
    (tmp_path / "run.json").unlink()
    with pytest.raises(SystemExit, match="no clone with a commit"):
        sources.read(tmp_path)

    entry = {"commit": git("rev-parse", "HEAD"), "path": "{0}.json", "names": ["run"]}
    monkeypatch.setitem(sources.PUBLIC, name, entry)
    [conversation] = sources.read(tmp_path).conversations
    assert [message.type for message in conversation.messages] == ["human", "ai", "tool", "ai"]
    _, caller, result, _ = conversation.messages
    [call] = caller.tool_calls
    assert (call["args"], call["id"], result.text) == ({"command": "ls"}, result.tool_call_id, "a.py")

    entry["names"].append("absent")
    with pytest.raises(SystemExit, match=r"lacks absent\.json"):
        sources.read(tmp_path)


def test_a_rival_is_given_its_best_for_the_cost():
    curve = [Score(cost=cost, stranded=lost, cost_uncompacted=100) for cost, lost in [(60, 30), (40, 20), (80, 10)]]
    losses = [module("retention").loss_at(cost, curve, "stranded") for cost in (10, 50, 70, 90, 120)]
    assert losses == [20, 20, 15, 5, 0]


@pytest.mark.usefixtures("run")
def test_the_stand_in_summary_has_the_length_that_is_charged():
    yardstick = module("yardstick")
    assert yardstick.tokens_in(yardstick.stand_in_summary()) == 2_068


def test_long_runs(run, page, tmp_path):
    pytest.importorskip("cliffcompaction")
    page.write_text("<!-- long-runs --><!-- /long-runs -->")
    file = saved(tmp_path, coding_run(1), coding_run(2), coding_run(30))
    default, ours, summary, clearing, *_ = run("long-runs", file, "--budget", 16_000, "--write")
    assert default["Runs"].endswith("1 runs, 32 calls") and default["Cost"] == "1.00"
    lost = [row["Lines lost"].split()[0] for row in (default, ours, summary, clearing)]
    assert lost == ["0.0%", "0.0%", "100.0%", "100.0%"]
    assert "CliffCompaction" in (tmp_path / "stranded.svg").read_text()


def test_short_runs(run, tmp_path):
    default, ours = run("short-runs", saved(tmp_path, *map(coding_run, (1, 2, 14))), "--budget", 12_000)
    assert default["Cost"] == "1.00" != ours["Cost"]


def test_default_trigger(run, tmp_path):
    rows = run("default-trigger", saved(tmp_path, *map(coding_run, (1, 2, 3))))
    assert [row["Price of a cache read"] for row in rows] == ["0.1", "0.025", "1", "0.1"]
    assert {(row["Stranded calls"], list(row.values())[-1]) for row in rows} == {("0", "1.00")}  # none compacts


def test_real_summaries(run, tmp_path):
    file = saved(tmp_path, coding_run(10, compactions=[{"at": 23, "summary": "It read a file."}]))
    _, quoted = run("real-summaries", file, "--budget", 8_000)
    assert list(quoted.values()) == ["Quoted in a call", "1", "0%", "100%"]


def test_bills(run, tmp_path):
    def billed(tokens):
        """A run of one request, which is too short to be cached."""
        usage = [None, {"input_tokens": tokens, "output_tokens": 900}]
        return {"messages": [ASKED, {"role": "assistant", "content": "No."}], "usage": usage}

    [row] = run("bills", saved(tmp_path, billed(500), billed(600), billed(1)))
    assert list(row.values())[1:] == ["1.00", "2 of 3"]


def test_support_chats(run, tmp_path):
    chat = [HumanMessage(TASK), *tool_turn("payment: PAY-7310"), *steps(4, 300), *tool_turn("ok", payment="PAY-7310")]
    file = saved(tmp_path, {"messages": convert_to_openai_messages([*chat, AIMessage("Done.")])})
    ours, theirs, *_ = run("support-chats", file, "--budget", 800)
    assert (ours["Needed details in view"], ours["Transcripts altered"], ours["Invalid"]) == ("100.0% of 1", "0", "0")
    assert (theirs["Needed details in view"], theirs["Transcripts altered"]) == ("0.0% of 1", "1")


def test_fit_passages(run, tmp_path):
    def reads_and_quotes(number):
        """It takes a thousand needed passages to fit a score."""
        functions = [f"def f{at}(x):\n    return x * {at} + offset_of_run_{number}\n\n" for at in range(1_500)]
        read = tool_turn("".join(functions), "read_file", path="all.py")
        edit = tool_turn("ok", "edit_file", old="".join(functions[:1_200]))
        return {"messages": convert_to_openai_messages([HumanMessage(TASK), *read, *steps(3, 1_000), *edit])}

    file = saved(tmp_path, *map(reads_and_quotes, range(4)))
    [row] = run("fit-passages", tmp_path / "passages.json", file, "--budget", 28_000)
    assert row["Runs"] == "3"
    assert len(Ranking(**json.loads((tmp_path / "passages.json").read_text())).weights) == int(row["Weights"]) > 0


def test_fit_risk(run, tmp_path):
    messages = [HumanMessage(TASK), *tool_turn(f"{words(900)}\n{LINE}\n{words(900)}"), *steps(14, 150)]
    messages += [*tool_turn("ok", old=f"{LINE}\n"), *steps(3, 10)]
    file = saved(tmp_path, {"messages": convert_to_openai_messages(messages)})
    [row] = run("fit-risk", tmp_path / "risk.json", file, "--budget", 1_200)
    assert RiskModel.load(tmp_path / "risk.json").trained_on["boundaries"] == int(row["Boundaries"]) > 0


def test_tuning(run, tmp_path):
    [row] = run("tuning", write_runs(tmp_path / "runs.jsonl", locker_runs(15)), "--budget", BUDGET)
    before, after = numbers_in(row["Stranded calls"])
    assert (row["Tasks"], row["Verdict"]) == ("10", "Tuned") and after < before


def test_hindsight(run, tmp_path):
    harmless = [Conversation(f"idle-{at}", [HumanMessage(TASK), *steps(3, 150), AIMessage("Done.")]) for at in range(6)]
    file = write_runs(tmp_path / "runs.jsonl", [*locker_runs(6), *harmless])
    [row] = run("hindsight", file, "--budget", BUDGET)
    harmful, boundaries = numbers_in(row["Harmful boundaries"])
    assert 0 < harmful < boundaries


def test_canary(run):
    half, tenth = (numbers_in(row["For 9 seeds in 10"])[0] for row in run("canary", "--seeds", 1))
    assert half < tenth


def test_chance(run):
    _, no_signal, planted = run("chance", "--seeds", 1)
    assert (no_signal["Claims a gain"], planted["Claims a gain"]) == ("0 of 1", "1 of 1")


@pytest.mark.parametrize(("agent", "changed"), [("coin, live", "0"), ("wrong value", "1")])
def test_adaptation(run, agent, changed):
    [row] = run("adaptation", "--seeds", 1, "--coin-seeds", 1, "--only", agent)
    assert row["The prompt changed"] == changed


def test_schedules(run):
    halving, lean, *_ = run("schedules", "--tasks", 1, "--seeds", 1)
    assert halving["Boundaries"] == lean["Boundaries"] and numbers_in(lean["Tokens"]) < numbers_in(halving["Tokens"])


def test_agreement(run):
    near, later = run("agreement", "--tasks", 1)
    assert int(near["Boundaries"]) > 0 and later["Harmful in both"] == "0"


def test_dry_runs(run):
    rows = run("dry-runs", "--tasks", 2)
    ratios = {row["Command"]: float(row["Estimate over spent"]) for row in rows}
    assert len(ratios) == 7 and 0.5 < ratios["`compare`"] < 2


def test_guided_qa_resumes(run, provider, tmp_path, monkeypatch):
    def article(town):
        question = {"question": f"Which river runs through town{town}?", "answers": [{"text": "Tay"}]}
        return {"title": "A town", "paragraphs": [{"context": f"town{town} {words(200)}", "qas": [question]}]}

    (tmp_path / "squad.json").write_text(json.dumps({"data": list(map(article, range(16)))}))
    monkeypatch.setattr(module("real_model"), "TASKS", ["test-1"])
    monkeypatch.setattr(provider, "_accept", lambda body, turns: provider.bodies.append(body) or ("1. Tay", 1, 10))
    command = "guided-qa", tmp_path / "squad.json", f"{provider.url}/v1", tmp_path / "runs.jsonl"
    rows = run(*command)
    assert {row["Exact match"] for row in rows} == {"0.12 [0.12, 0.12]"}
    assert [row["Summaries asked for"] != "0" for row in rows] == [False, True, True]
    requests = len(provider.bodies)
    assert run(*command) == rows and len(provider.bodies) == requests


def test_step(run):
    rows = run("step", "--messages", 40, "--rounds", 1)
    assert rows[0]["Ratio"] == "1.00" and len(rows) == 6


def test_threads_and_a_long_one(run):
    assert [row["Conversations"] for row in run("threads", "--sizes", "1,3")] == ["1", "3"]
    assert float(run("long-thread", "--sizes", "60")[0]["ms"]) > 0


def test_memory(run):
    [row] = run("memory", "--conversations", 4, "--looks", 2)
    assert int(row["2"]) > 0 and int(row["4"]) > 0


def test_the_cases_that_need_a_new_process(tmp_path):
    file = tmp_path / "runs.jsonl"
    file.write_text(json.dumps(coding_run(3)))

    def last_row(*arguments):
        command = [sys.executable, "-m", "examples.benchmarks", *arguments]
        return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stdout.splitlines()[-1]

    if not wait_for_vocabulary():
        pytest.skip("it needs tiktoken's vocabulary")
    assert re.fullmatch(r"\| JSON records \| [\d.]+ \|", last_row("boundary", "--sizes", "4000"))
    assert re.fullmatch(r"\| runs \| [\d.]+ \|", last_row("simulation", file))
    assert "With it" in last_row("load", "--waves", "1", "--conversations", "2", "--seconds", "0.01")
    assert "--help" in last_row("start", "--rounds", "1")
