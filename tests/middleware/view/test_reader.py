"""A step builds on what the step before read, and must still notice every edit."""

from collections import OrderedDict
from copy import deepcopy
from typing import Annotated, TypedDict

import numpy as np
import pytest
from langchain_core.messages import HumanMessage, convert_to_openai_messages
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import StateGraph
from langgraph.prebuilt import InjectedState

from pairctx.middleware import Extract
from support import TASK, THREAD, Agent, Model, call, history, make_compactor, plain_graph, steps, text, tool_turn

EDITS = {
    "content": (lambda caller, result: setattr(result, "content", "gone"), "RES-34"),
    "arguments": (lambda caller, result: caller.tool_calls[0]["args"].update(ref="gone"), "ARG-12"),
    "calls": (lambda caller, result: setattr(caller, "tool_calls", [{**caller.tool_calls[0], "args": {}}]), "ARG-12"),
}


def watched():
    """A wrapped graph with no checkpointer, and the views that its node is given."""
    views = []
    app = plain_graph(None, node=lambda state: views.append(state["messages"])).compile()
    return make_compactor(Extract(), on_error="raise").wrap(app), views


@pytest.mark.parametrize("copied", [False, True])
@pytest.mark.parametrize("edit", EDITS)
def test_an_edit_in_place_is_noticed(edit, copied):
    (app, views), (change, old), turn = watched(), EDITS[edit], tool_turn("RES-34", ref="ARG-12")
    messages = [HumanMessage(TASK), *turn, *steps(12)]
    for _ in range(3):
        app.invoke({"messages": messages})
    change(*turn)
    app.invoke({"messages": deepcopy(messages) if copied else messages})
    assert old in text(views[-2]) and old not in text(views[-1])


@pytest.mark.parametrize("kind", [dict, OrderedDict])
def test_an_edit_to_any_kind_of_dict_is_noticed(kind):
    class State(TypedDict):
        messages: list

    views = []
    graph = StateGraph(State).add_node("agent", lambda state: views.append(str(state["messages"])))
    app = make_compactor(Extract(), on_error="raise").wrap(graph.set_entry_point("agent").compile())
    messages = list(map(kind, convert_to_openai_messages([HumanMessage(TASK), *tool_turn("RES-34"), *steps(12)])))
    for _ in range(3):
        app.invoke({"messages": messages}, THREAD)
    messages[2]["content"] = "gone"
    app.invoke({"messages": messages}, THREAD)
    assert "<earlier_history>" in views[-1] and "RES-34" in views[-2] and "RES-34" not in views[-1]


def test_a_folded_message_that_is_then_pinned_comes_back():
    agent = Agent()
    agent.send(*history())
    messages = agent.app.invoke({"messages": ["on"]}, THREAD)["messages"]
    assert "<step 0>" not in text(agent.model.requests[-1])
    messages[2].additional_kwargs["pinned"] = True
    agent.app.update_state(THREAD, {"messages": [messages[2]]})
    assert "<step 0>" in text(agent.send(HumanMessage("again")))


def test_a_pin_that_is_assigned_during_a_run_is_noticed():
    @tool
    def pin(state: Annotated[dict, InjectedState]) -> str:
        """Pin the first result."""
        state["messages"][2].additional_kwargs = {"pinned": True}
        return "pinned"

    agent = Agent(model=Model(script=[call("other"), call("pin")]), tools=[pin])
    assert "<step 0>" in text(agent.send(*history())) and "<step 0>" not in text(agent.model.requests[-2])


def test_what_a_node_writes_into_its_summary_does_not_pile_up():
    seen = []

    def node(state):
        state["messages"][0].content += " Be brief."
        seen.append(state["messages"][0].content.count("Be brief."))

    app = make_compactor(Extract()).wrap(plain_graph(None, node=node).compile(checkpointer=InMemorySaver()))
    for messages in history(), [], [], []:
        app.invoke({"messages": messages}, THREAD)
    assert seen == [1, 1, 1, 1]


@pytest.mark.parametrize("artifact", [{"rows": [1, 2]}, np.arange(3)])
def test_the_node_is_given_this_calls_own_messages(artifact):
    (app, views), messages = watched(), history(2)
    messages[2].artifact = artifact
    app.invoke({"messages": messages})
    app.invoke({"messages": (copies := deepcopy(messages))})
    assert list(map(id, views[1])) == list(map(id, copies))
