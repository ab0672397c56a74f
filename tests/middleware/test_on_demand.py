"""Background summaries, recall, and compaction on request."""

import asyncio
import threading

import pytest
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver

from pairctx.middleware import Extract, Policy, SettingsError, Summarize
from pairctx.offline import BoundaryLog, replay
from pairctx.triggers import TokenBudget
from support import (
    ADAPTERS,
    TASK,
    THREAD,
    Agent,
    Model,
    assert_valid,
    build,
    call,
    eventually,
    history,
    make_compactor,
    size,
    steps,
    summary,
    text,
    thread,
    tool_turn,
    words,
)
from support.suites import Painting, record


@tool
def lookup(page: int) -> str:
    """Read a page."""
    return f"ticket TCK-{7000 + page} {words(80)}"


def costing(note):
    return AIMessage(summary(note), usage_metadata={"input_tokens": 90, "output_tokens": 10, "total_tokens": 100})


def idle():
    return not any(worker.name == "pairctx" for worker in threading.enumerate())


@pytest.mark.parametrize("adapter", ADAPTERS)
@pytest.mark.parametrize("is_async", [False, True])
def test_background_summaries_keep_the_budget_and_every_literal(adapter, is_async):
    model, summariser = Model(script=[call(page=page) for page in range(40)]), Model(default=costing("AHEAD"))
    agent = Agent(adapter, 1_500, summariser, model, [lookup], background=True, on_error="raise")
    input, config = {"messages": [TASK]}, {**THREAD, "recursion_limit": 200}
    asyncio.run(agent.app.ainvoke(input, config)) if is_async else agent.app.invoke(input, config)
    for request in model.requests:
        assert_valid(request)
        assert size(request) <= 1_500
    last = text(model.requests[-1])
    assert "AHEAD" in last and all(f"TCK-{7000 + page}" in last for page in range(40))
    eventually(lambda: agent.compactor.unused_tokens <= 100)


def test_the_agent_goes_on_while_the_summary_is_written_and_adopts_it():
    release = threading.Event()
    agent = Agent(
        budget=1_500, summariser=Model(default=lambda request: release.wait() and costing("AHEAD")), background=True
    )
    assert len(agent.send(*history(11))) == 23
    release.set()
    eventually(lambda: agent.compactor.unused_tokens == 100)
    view = agent.send(HumanMessage("on"), *steps(3, tag="later"))
    assert "AHEAD" in view[0].content and "<step 10>" in text(view) and "<later 0>" in text(view)
    assert len(agent.summariser.requests) == 1 and agent.compactor.unused_tokens == 0
    eventually(idle)


def test_a_draft_of_turns_that_were_then_edited_is_counted_and_not_used():
    agent = Agent(budget=1_500, summariser=Model(script=[costing("STALE")], default=costing("FRESH")), background=True)
    agent.send(*history(11))
    eventually(lambda: agent.compactor.unused_tokens == 100)
    view = agent.send(agent.transcript[2].model_copy(update={"content": words(100)}), HumanMessage("on"), *steps(3))
    assert "FRESH" in text(view) and "STALE" not in text(view) and agent.compactor.unused_tokens == 100


def test_a_draft_that_failed_is_asked_for_again_at_the_boundary():
    summariser = Model(script=[ConnectionError()], default=costing("FRESH"))
    agent = Agent(budget=1_500, summariser=summariser, background=True)
    agent.send(*history(11))
    eventually(lambda: summariser.requests and idle())
    assert "FRESH" in text(agent.send(HumanMessage("on"), *steps(3))) and agent.boundaries[0]["fallback"] is None


def test_in_a_chat_a_draft_starts_over_three_steps_ahead():
    agent, drafting = Agent(budget=2_000, model=Model(default=words(50)), background=True), 0
    while not agent.boundaries:
        agent.send(HumanMessage(words(50)))
        eventually(idle)
        drafting += bool(agent.summariser.requests) and not agent.boundaries
    assert 3 < drafting <= 6


def test_a_background_boundary_can_be_replayed(tmp_path):
    policy = Policy(TokenBudget(1_000), Summarize(Model(default=summary())))
    with BoundaryLog(tmp_path / "log.db") as log:
        suite = record(log, Painting(train=1), policy, background=True)
        assert len(next(log.boundaries()).post) > 3 and replay(log, suite=suite, pairs=1).effects[0].hazard == 1


def recalling(adapter, *calls, **options):
    compactor, model = make_compactor(Extract(), **options), Model(script=list(calls))
    return build(adapter, compactor, model, [compactor.recall_tool()], InMemorySaver()), model


@pytest.mark.parametrize("adapter", ["wrap", "middleware", "pre_model_hook"])
def test_recall_finds_what_left_this_threads_view(adapter):
    app, model = recalling(adapter, *[call("recall_history", query="Blue DOOR"), "ok"] * 2, never_keep="hunter2")
    app.invoke({"messages": [TASK, *tool_turn("The door is blue. hunter2"), *steps(12)]}, THREAD)
    app.invoke({"messages": history()}, thread("another"))
    assert "recall_history" in model.requests[0][0].content and "door" not in text(model.requests[0])
    assert model.requests[1][-1].content == "Page 1 of 1:\nmessage 3, page 1: tool: The door is blue. [withheld]"
    assert model.requests[3][-1].content.startswith("Nothing")


def test_recall_pages_through_a_clipped_result():
    calls = (
        call("recall_history", query="needle"),
        call("recall_history", message=3, page=11),
        call("recall_history", message=3, page=99),
    )
    app, model = recalling("wrap", *calls, trigger=TokenBudget(2_000, window=4_000))
    app.invoke({"messages": [TASK, *tool_turn(f"{words(5_100)} needle {words(5_000)}")]}, THREAD)
    first, found, page, beyond = (request[-1].content for request in model.requests)
    assert "needle" not in first and "message 3, page 11" in found
    assert "needle" in page and len(page) < 2_100 and beyond == "There are only 21 pages."


def test_recall_needs_the_transcript():
    with pytest.raises(SettingsError, match="nothing to recall"):
        make_compactor(transcript="replace").recall_tool()


@pytest.mark.parametrize("adapter", ADAPTERS)
def test_the_application_asks_for_one_compaction_with_a_focus(adapter):
    agent = Agent(adapter, 50_000, model=Model(script=[call(page=1), call(page=2)]), tools=[lookup])
    config = {"configurable": {"thread_id": "t", "pairctx_compact": "the `colour`"}}
    view = agent.send(HumanMessage(TASK), *tool_turn('{"colour": "green"}'), *steps(3), config=config)
    assert [boundary["reason"] for boundary in agent.boundaries] == ["request"]
    assert "the `colour`" in text(agent.summariser.requests[0]) and "colour: green" in view[0].content


@pytest.mark.parametrize("adapter", ADAPTERS)
def test_the_agent_asks_for_a_compaction(adapter):
    model, summariser = (
        Model(script=[call("compact_context", focus="open refunds"), call(page=1)]),
        Model(default=summary()),
    )
    compactor = make_compactor(summariser, 50_000)
    build(adapter, compactor, model, [lookup, compactor.compact_tool()]).invoke({"messages": history()})
    assert [len(request) for request in model.requests] == [25, 3, 5]
    assert len(summariser.requests) == 1 and "open refunds" in text(summariser.requests[0])
