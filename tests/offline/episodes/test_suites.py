from typing import Annotated, TypedDict

from langgraph.graph import START, StateGraph, add_messages

from pairctx.offline import compare
from pairctx.offline._episodes import load_suite
from support import Model
from support.suites import POLICY, Episode, Painting


def test_two_suite_files_of_one_name_are_told_apart(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)  # so that the path is put back afterwards
    for tasks in 1, 2:
        file = tmp_path / str(tasks) / "twin_suite.py"
        file.parent.mkdir()
        file.write_text(f"from support.suites import Painting\nsuite = Painting(train={tasks})")
        assert len(load_suite(f"{file}:suite").tasks("train")) == tasks


def test_doing_nothing_is_tried_whatever_key_the_messages_are_under():
    class State(TypedDict):
        chat: Annotated[list, add_messages]

    class Chat(Episode):
        def __init__(self, suite, task):
            super().__init__(suite, task)
            self.input = {"chat": [("user", "Do nothing.")]}

        def graph(self, compactor):
            builder = StateGraph(State).add_node("agent", lambda state: {"chat": [Model().invoke(state["chat"])]})
            return compactor.wrap(builder.add_edge(START, "agent").compile(), "agent", messages_key="chat")

        def reward(self, state):
            return float(state["chat"][0].text == "Do nothing.")

    assert compare(Painting(episode=Chat, test=1), [POLICY], runs=1).idle_passes == ["b0"]
