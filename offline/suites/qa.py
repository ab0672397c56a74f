"""Several questions at once, over any file in SQuAD's format: `--suite pairctx.offline.suites.qa:QA`."""

import importlib
import logging
import random
import re
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any, NotRequired

from langchain.agents import AgentState, create_agent
from langchain.agents.middleware import AgentMiddleware, hook_config
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.tools import BaseTool, tool

from pairctx.middleware import Compactor
from pairctx.middleware._messages import digest, name_of

from .._errors import SuiteError
from ._parts import halves, required_model, required_path
from ._squad import Article, Question, exact_match, f1, read_articles

__all__ = ["QA", "GuidedQA"]

_INSTRUCTIONS = (
    "You answer questions from passages that a search finds. "
    "An answer is the few words of a passage that answer the question, never a whole sentence."
)
_ASK_FOR_ONE = "Answer only question {number} for now: {question}"
# Told this only before the passage, a small model writes sentences or copies the title, and neither matches exactly.
_ASK_TO_BE_BRIEF = "Answer in a few words from the passage, not in a sentence."
_ASK_FOR_ALL = (
    "give the answers to all {count} questions, and nothing else. "
    'Write one line for each, which starts with the number of its question, as in "1. answer".'
)
_NUMBERED_LINE = re.compile(
    r"""
    [\s*\#|(-]* (?:(?:question|answer|q|a)\s*)?
    (\d{1,4}) \**\s* (?:[.):|]|-\s)
    (?:[\s*]*answer\**:)?
    (.*)
    """,
    re.IGNORECASE | re.VERBOSE,
)
_STEPS_PER_QUESTION = 5


class QA:
    """Asks several questions at once. The agent searches and answers, and the reward is its mean exact match.

    Args:
        agent_model: A chat model, or its name as "provider:model".
        file: A file in SQuAD's format. By default, the one that `SQUAD_FILE` names.
        questions: How many questions make a task.
        passages: How many paragraphs a search returns.
        seed: Decides which articles are for training, and which questions go together.
    """

    def __init__(
        self,
        agent_model: BaseChatModel | str | None = None,
        file: str | Path | None = None,
        *,
        questions: int = 8,
        passages: int = 3,
        seed: int = 0,
    ) -> None:
        self.agent_model = required_model(agent_model, "QA")
        if questions < 1 or passages < 1:
            raise SuiteError(f"questions and passages must be at least 1, not {questions} and {passages}")
        path = required_path(file, "SQUAD_FILE", "Set it to a JSON file in SQuAD's format.")
        articles = read_articles(path)

        self._splits = {}
        self._questions = {}
        for split, numbers in halves(map(str, range(len(articles))), seed).items():
            groups = _grouped([articles[int(number)] for number in numbers], questions, seed)
            if not groups:
                raise SuiteError(f"{path} is too small: each half of its articles needs {questions} answered questions")
            tasks = {f"{split}-{number}": group for number, group in enumerate(groups, 1)}
            self._splits[split] = list(tasks)
            self._questions.update(tasks)

        self._search = _search_tool(articles, passages)
        version = digest(str([articles, questions, passages, seed]))
        self.name = f"{type(self).__name__} on {path.name} ({version[:8]}), {name_of(self.agent_model)}"

    def tasks(self, split: str) -> Sequence[str]:
        return self._splits[split]

    def episode(self, task: str) -> "_Episode":
        return _Episode(self.agent_model, self._questions[task], self._search)


class GuidedQA(QA):
    """Runs the tasks of `QA` for a model that is too small to act.

    The graph searches for each question in turn, and the model answers it. Then the model is asked for all the answers
    again, and only that reply is scored.

    Args:
        agent_model: A chat model, or its name as "provider:model".
        file: A file in SQuAD's format. By default, the one that `SQUAD_FILE` names.
        questions: How many questions make a task.
        passages: How many paragraphs a search returns.
        seed: Decides which articles are for training, and which questions go together.
    """

    def episode(self, task: str) -> "_Episode":
        return _GuidedEpisode(self.agent_model, self._questions[task], _asking_again(self._search))


class _Episode:
    def __init__(self, model: Any, questions: Sequence[Question], search: BaseTool) -> None:
        self.model = model
        self.questions = questions
        self.tools = [search]
        self.max_steps = _STEPS_PER_QUESTION * (len(questions) + 1)

        listed = "\n".join(f"{number}. {asked.question.strip()}" for number, asked in enumerate(questions, 1))
        self.input = {"messages": [HumanMessage(f"Questions:\n{listed}\n\n{self._first_request()}")]}

    def _first_request(self) -> str:
        return "Search for each in turn. Then " + _ASK_FOR_ALL.format(count=len(self.questions))

    def graph(self, compactor: Compactor) -> Any:
        return create_agent(self.model, self.tools, system_prompt=_INSTRUCTIONS, middleware=[compactor.middleware()])

    def reward(self, state: dict[str, Any]) -> float:
        return self.named_scores(state)["exact match"]

    def named_scores(self, state: dict[str, Any]) -> dict[str, float]:
        last = state["messages"][-1]
        answers = _numbered_answers(last.text) if last.type == "ai" else {}
        matches = []
        overlaps = []
        for number, question in enumerate(self.questions, 1):
            accepted = [answer.text for answer in question.answers]
            matches.append(exact_match(answers.get(number, ""), accepted))
            overlaps.append(f1(answers.get(number, ""), accepted))
        return {"exact match": fmean(matches), "F1": fmean(overlaps)}


class _GuidedEpisode(_Episode):
    def _first_request(self) -> str:
        request = _ASK_FOR_ONE.format(number=1, question=self.questions[0].question.strip())
        return f"We will take them one at a time, and at the end I will ask for all the answers.\n{request}"

    def graph(self, compactor: Compactor) -> Any:
        return self.agent(compactor.middleware())

    def agent(self, *middleware: Any) -> Any:
        """Build the graph with any middleware, so that other people's summarisers can be measured on it too."""
        guide = _Guide(self.questions, self.tools[0])
        return create_agent(self.model, system_prompt=_INSTRUCTIONS, middleware=[guide, *middleware])


class _GuideState(AgentState[Any]):
    asked: NotRequired[int]


class _Guide(AgentMiddleware[_GuideState, Any]):
    """Puts the next question and its search before the model, which is given no tool of its own."""

    state_schema = _GuideState

    def __init__(self, questions: Sequence[Question], search: BaseTool) -> None:
        self._questions = questions
        self._search = search

    def before_model(self, state: _GuideState, runtime: Any) -> dict[str, Any]:
        number = state.get("asked", 0) + 1
        if number > len(self._questions):
            request = HumanMessage("Now " + _ASK_FOR_ALL.format(count=len(self._questions)))
            return {"asked": number, "messages": [request]}

        question = self._questions[number - 1].question.strip()
        call = {"type": "tool_call", "name": self._search.name, "args": {"query": question}, "id": f"search{number:03}"}
        messages = [AIMessage("", tool_calls=[call]), self._search.invoke(call)]
        if number > 1:  # the first is asked in the task itself
            messages.insert(0, HumanMessage(_ASK_FOR_ONE.format(number=number, question=question)))
        return {"asked": number, "messages": messages}

    @hook_config(can_jump_to=["model"])
    def after_model(self, state: _GuideState, runtime: Any) -> dict[str, Any] | None:
        if state["asked"] > len(self._questions):
            return None
        return {"jump_to": "model"}


def _asking_again(plain_search: BaseTool) -> BaseTool:
    @tool(description=plain_search.description)
    def search(query: str) -> str:
        return f"{plain_search.invoke(query)}\n\nQuestion: {query}\n{_ASK_TO_BE_BRIEF}"

    return search


def _grouped(articles: Sequence[Article], size: int, seed: int) -> list[list[Question]]:
    """Deal the questions that have an answer into groups of this size. Those left over are dropped."""
    questions = []
    for article in articles:
        for paragraph in article.paragraphs:
            questions += [question for question in paragraph.qas if question.answers]
    random.Random(seed).shuffle(questions)
    return [questions[start : start + size] for start in range(0, len(questions) - size + 1, size)]


def _search_tool(articles: Sequence[Article], passages: int) -> BaseTool:
    try:
        bm25s = importlib.import_module("bm25s")
    except ImportError as error:
        raise SuiteError(f"the QA suite needs the 'qa' extra of pairctx, which installs bm25s ({error})") from None
    logging.getLogger("bm25s").setLevel(logging.WARNING)  # it sets DEBUG for itself, which reaches the terminal

    texts = []
    for article in articles:
        title = article.title.replace("_", " ")
        texts += [f"{title}\n{paragraph.context}".strip() for paragraph in article.paragraphs]
    index = bm25s.BM25()
    index.index(bm25s.tokenize(texts, show_progress=False), show_progress=False)

    @tool
    def search(query: str) -> str:
        """Find the passages whose words best match the query."""
        words = bm25s.tokenize([query], return_ids=False, show_progress=False)
        places, scores = index.retrieve(words, k=min(passages, len(texts)), show_progress=False)
        found = [texts[place] for place, score in zip(places[0], scores[0], strict=True) if score > 0]
        return "\n\n".join(found) or "No passage matches."

    return search


def _numbered_answers(reply: str) -> dict[int, str]:
    """Read lines such as "1. Paris" or "**Answer 1:** Paris". Of two with the same number, the later counts."""
    answers = {}
    for line in reply.splitlines():
        if match := _NUMBERED_LINE.match(line):
            answers[int(match[1])] = match[2]
    return answers
