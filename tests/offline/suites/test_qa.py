import json
import re
import sys

import pytest
from langchain_core.messages import AIMessage

from pairctx.middleware import Fifo, Policy
from pairctx.offline import SuiteError, adapt, compare
from pairctx.offline.suites._squad import exact_match, f1
from pairctx.offline.suites.qa import QA, GuidedQA
from pairctx.triggers import TokenBudget
from support import Model, assert_valid, call, pairctx, text, words
from support.benchmarks import TIGHT, WHOLE, on_dask

FORGETFUL = Policy(TokenBudget(500), Fifo(), name="forgetful")


def squad(towns=12):
    articles = []
    for number in range(towns):
        questions = [
            {"question": f"Which river runs through town{number}?", "answers": [{"text": f"the Ré{number}"}]},
            {"question": f"Who founded town{number}?", "answers": [], "is_impossible": True},
        ]
        context = f"Through town{number} runs the Ré{number}. {words(120)}"
        articles.append({"title": f"Place_{number}", "paragraphs": [{"context": context, "qas": questions}]})
    return json.dumps({"data": articles}, ensure_ascii=False, indent=1)


@pytest.fixture
def file(tmp_path):
    (tmp_path / "squad.json").write_text(squad())
    return tmp_path / "squad.json"


def towns_asked_in(request):
    return re.findall(r"\d\. Which river runs through (town\d+)", text(request))


def reader(request):
    """Answers what the passages in view say."""
    rivers = dict(re.findall(r"Through (town\d+) runs the (Ré\d+)", text(request)))
    return "\n".join(f"{at}. {rivers.get(town, 'unknown')}" for at, town in enumerate(towns_asked_in(request), 1))


def searcher(request):
    towns = towns_asked_in(request)
    searched = [message.tool_calls[0]["args"]["query"] for message in request if getattr(message, "tool_calls", None)]
    place = towns.index(searched[-1]) + 1 if searched else 0
    return call("search", query=towns[place]) if place < len(towns) else reader(request)


def suite_of(kind, file):
    return kind(Model(default=reader if kind is GuidedQA else searcher), file, questions=6, passages=1)


@pytest.mark.parametrize(
    ("answer", "accepted", "exact", "overlap"),
    [
        ("The  Eiffel Tower.", ["eiffel tower"], 1, 1),
        ("1,000", ["1000"], 1, 1),
        ("well-known", ["well known"], 0, 0),  # punctuation is removed, and leaves no space
        ("“Paris”", ["Paris"], 0, 0),  # only ASCII punctuation is
        ("a.m.", ["am"], 1, 1),  # and it is removed before articles are
        ("theatre", ["atre"], 0, 0),
        ("ÉCOLE", ["école"], 1, 1),
        ("new new york", ["new york"], 0, 0.8),
        ("york new", ["new york"], 0, 1),
        ("Denver", ["Carolina", "Denver Broncos"], 0, 2 / 3),
        ("", ["Paris"], 0, 0),
        ("", ["the", "Paris"], 0, 0),
        ("an", ["The"], 1, 1),
    ],
)
def test_answers_are_scored_as_squad_defines(answer, accepted, exact, overlap):
    assert exact_match(answer, accepted) == exact
    assert f1(answer, accepted) == pytest.approx(overlap)


@pytest.mark.parametrize(
    "line",
    [
        "{}. {}",
        "{}) {}.",
        "**{}.** {}",
        "- Answer {}: **{}**",
        "Q{}: {}\r",
        "| {} | {} |",
        "{} - {}",
        "{}. **Answer:** {}",
    ],
)
def test_a_numbered_list_is_read_in_the_forms_that_models_write(file, line):
    episode = suite_of(QA, file).episode("test-1")
    rivers = [question.answers[0].text for question in episode.questions]
    rivers[0] += " river"
    lines = [line.format(number, river) for number, river in enumerate(rivers[:5], 1)]
    state = {"messages": [AIMessage("\n".join(["Here they are:", *reversed(lines)]))]}
    assert episode.named_scores(state) == {"exact match": pytest.approx(4 / 6), "F1": pytest.approx((4 + 2 / 3) / 6)}


def test_the_splits_share_no_article_and_the_seed_decides_them(file):
    def towns(split, seed):
        suite = QA(Model(), file, questions=3, seed=seed)
        return {town for task in suite.tasks(split) for town in towns_asked_in(suite.episode(task).input["messages"])}

    assert len(towns("train", 0) | towns("test", 0)) == 12 and len(towns("test", 0)) == 6
    assert towns("test", 0) == towns("test", 0) != towns("test", 1)


def test_indexing_logs_nothing(file, caplog):
    QA(Model(), file, questions=3)
    assert not caplog.records


def test_a_search_gives_the_best_passage_first_and_says_when_none_matches(file):
    (search,) = QA(Model(), file, questions=3, passages=50).episode("test-1").tools
    assert search.invoke("what runs through TOWN7").startswith("Place 7\nThrough town7")
    assert {search.invoke(query) for query in ("zebra", "the", "")} == {"No passage matches."}


@pytest.mark.parametrize("kind", [QA, GuidedQA])
def test_answers_are_lost_with_the_passages_that_held_them(file, kind):
    suite = suite_of(kind, file)
    found = compare(suite, [WHOLE, FORGETFUL], runs=1)
    whole, forgetful = found.policies
    gap = forgetful.against_first["reward"]
    assert whole.reward == 1 and whole.steps == 7 and 0 < forgetful.reward < 0.5 and not found.idle_passes
    assert forgetful.named_scores["exact match"] == forgetful.reward == pytest.approx(1 + gap.mean)
    assert "whole scores exact match 1.000, F1 1.000." in found.findings
    assert f"forgetful has a mean reward of {forgetful.reward:.2f} against 1.00" in found.findings[1]
    for request in suite.agent_model.requests:
        assert_valid(request)


@pytest.mark.parametrize("kind", [QA, GuidedQA])
def test_its_boundaries_are_replayed(file, kind, tmp_path):
    found = adapt(TIGHT, tmp_path / "run", suite=suite_of(kind, file)).verification
    assert found["scored"] and not found["not_replayable"]


def test_each_guided_search_ends_with_its_question(file):
    suite = suite_of(GuidedQA, file)
    compare(suite, [WHOLE], runs=1)
    *searches, final = suite.agent_model.requests
    asked_again = [re.search(r"\nQuestion: .*(town\d+)", request[-1].text)[1] for request in searches]
    assert asked_again == towns_asked_in(final) and len(asked_again) == 6


@pytest.mark.slow
def test_it_runs_on_dask(file):
    with on_dask() as limits:
        assert compare(suite_of(GuidedQA, file), [WHOLE], runs=1, limits=limits).policies[0].reward == 1


def test_the_command_finds_the_file_by_its_variable(tmp_path, provider):
    (tmp_path / "squad.json").write_text(squad(16).replace("\n", "\r\n"), encoding="utf-8-sig")
    WHOLE.save(tmp_path / "whole.toml")
    suite = ["--suite", "pairctx.offline.suites.qa:QA", "--agent-model", "openai:m"]
    environment = {**provider.environment, "SQUAD_FILE": str(tmp_path / "squad.json")}
    result = pairctx("compare", *suite, "--policy", tmp_path / "whole.toml", "--runs", 1, "--json", env=environment)
    assert json.loads(result.stdout)["suite"].startswith("QA on squad.json")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"{", "Invalid JSON"),
        (b'{"data": [{"paragraphs": [{"qas": []}]}]}', "data.0.paragraphs.0.context is missing"),
        (squad().encode("utf-16"), "as UTF-8 text"),
        (squad(4).encode(), "needs 8 answered questions"),
    ],
    ids=["cut", "another shape", "UTF-16", "small"],
)
def test_a_bad_file_is_refused_with_its_cause(file, content, cause):
    file.write_bytes(content)
    with pytest.raises(SuiteError, match=cause):
        QA(Model(), file)


def test_what_is_missing_is_named(file, monkeypatch):
    monkeypatch.delenv("SQUAD_FILE", raising=False)
    with pytest.raises(SuiteError, match="SQUAD_FILE is not set"):
        QA(Model())
    with pytest.raises(SuiteError, match="--agent-model"):
        QA(file=file)
    monkeypatch.setitem(sys.modules, "bm25s", None)
    with pytest.raises(SuiteError, match="'qa' extra"):
        QA(Model(), file, questions=2)
