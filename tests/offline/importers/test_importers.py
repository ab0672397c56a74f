import json
from functools import reduce
from typing import Annotated, TypedDict

import pytest
from langchain_core.messages import AIMessage, convert_to_openai_messages
from langgraph.channels.delta import DeltaChannel
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import MessagesState
from langgraph.graph.message import add_messages

from pairctx.offline import BoundaryLog
from support import Model, history, imported, listed, pairctx, plain_graph, text, thread


def test_imported_conversations_become_boundaries_once(location, tmp_path):
    chat = convert_to_openai_messages([*history(), AIMessage("done")])
    tools = [{"type": "function", "function": {"name": "lookup"}}]
    (tmp_path / "chats.jsonl").write_text(json.dumps({"task": 7, "reward": 1, "messages": chat, "tools": tools}))
    assert imported(tmp_path / "chats.jsonl", location) == {"threads": 1, "boundaries": 0}
    pairctx("simulate", "--log", location, "--budget", 800)
    first = listed(location)
    pairctx("simulate", tmp_path / "chats.jsonl", "--log", location, "--budget", 800)
    assert first and [b["id"] for b in listed(location)] == [b["id"] for b in first]
    boundary = list(BoundaryLog(location).boundaries())[-1]
    assert (boundary.task, boundary.outcome, boundary.tools, boundary.replayable_live) == ("7", 1, tools, False)
    assert boundary.afterwards[-1].content == "done"


DELTAS = DeltaChannel(lambda messages, writes: reduce(add_messages, writes, messages))


@pytest.mark.parametrize("state", [MessagesState, TypedDict("State", {"messages": Annotated[list, DELTAS]})])
def test_the_threads_of_a_checkpointer_are_imported(location, tmp_path, state):
    with (PostgresSaver if "://" in location else SqliteSaver).from_conn_string(location) as saver:
        saver.setup()
        app = plain_graph(Model(), state).compile(checkpointer=saver)
        for name in "aab":
            app.invoke({"messages": history()}, thread(name))
        expected = [text(app.get_state(thread(name)).values["messages"]) for name in "ab"]
    log = tmp_path / "imported.db"
    assert imported(location, log)["threads"] == 2
    assert [text(conversation.messages) for conversation in BoundaryLog(log).conversations()] == expected
    assert (
        "keys are: 'messages'"
        in pairctx("log", "import", location, "--log", log, "--messages-key", "x", fails=True).stderr
    )
