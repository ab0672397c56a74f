"""When the engine compacts, and how its state follows a thread."""

import asyncio

import pytest
from langchain_core.exceptions import ContextOverflowError
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage, SystemMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.graph.message import REMOVE_ALL_MESSAGES
from langgraph.types import Command, interrupt

from pairctx.middleware import Compactor, Extract, SettingsError, Summarize
from pairctx.triggers import TokenBudget
from support import (
    ADAPTERS,
    TASK,
    THREAD,
    Agent,
    Model,
    assert_valid,
    build,
    history,
    make_compactor,
    plain_graph,
    size,
    steps,
    summary,
    text,
    thread,
    tool_turn,
    words,
)

KEEPING = ["wrap", "middleware", "pre_model_hook"]


def test_a_plain_function_is_a_trigger():
    def chatty(signals):
        return signals.messages > 6

    agent = Agent(trigger=chatty)
    assert len(agent.send(*history(2, tokens=5))) == 5
    assert len(agent.send(HumanMessage("next"))) == 5
    assert agent.boundaries[0]["reason"] == "chatty"


@pytest.mark.parametrize("broken", [{"trigger": lambda signals: 1 / 0}, {"token_counter": lambda messages: 1 / 0}])
@pytest.mark.parametrize("adapter", ADAPTERS)
def test_a_failure_in_compaction_does_not_stop_the_agent(adapter, broken):
    agent = Agent(adapter, **broken)
    assert text(agent.send(*history())) == text(history())
    assert agent.events[0]["cause"] == "ZeroDivisionError"


def test_state_from_a_newer_release_is_named_and_rebuilt():
    agent = Agent("middleware")
    agent.send(*history())
    agent.app.update_state(THREAD, {"pairctx": {"format": 99}})
    assert size(agent.send(HumanMessage("next"))) <= 800
    assert "format 99" in agent.events[2]["cause"]


def test_a_budget_filled_by_what_must_stay_costs_few_calls_and_one_warning(logs):
    agent = Agent()
    agent.send(HumanMessage(words(900)))
    for _ in range(30):
        agent.send(HumanMessage(words(40)))
    assert 1 <= len(agent.summariser.requests) <= 4
    assert [entry["event"] for entry in logs].count("pairctx.budget.full") == 1


@pytest.mark.parametrize("adapter", KEEPING)
@pytest.mark.parametrize("before", [0, 12])
def test_a_result_larger_than_the_window_is_clipped_in_the_view_only(adapter, before):
    agent, result = Agent(adapter, trigger=TokenBudget(800, window=4_000)), f"HEAD {words(9_000)} TAIL"
    view = agent.send(*history(before), *tool_turn(result))
    assert size(view) <= 800
    assert view[-1].content.startswith("HEAD") and view[-1].content.endswith("TAIL") and "omitted" in view[-1].content
    assert agent.transcript[-2].content == result
    assert text(agent.send(HumanMessage("next"))).startswith(text(view))


def test_a_result_that_fits_the_window_is_seen_whole_once():
    agent, result = Agent(trigger=TokenBudget(800, window=4_000)), words(3_000)
    assert agent.send(*history(), *tool_turn(result))[-1].content == result
    assert size(agent.send(HumanMessage("next"))) <= 800


@pytest.mark.parametrize("adapter", ["wrap", "middleware"])
@pytest.mark.parametrize(
    ("error", "messages"),
    [
        (ContextOverflowError("too large"), history()),
        (ValueError("request (9000 tokens) exceeds the available context size (1000 tokens)"), history(1, 9_000)),
    ],
)
def test_an_overflow_below_the_trigger_compacts_and_retries(adapter, error, messages):
    agent = Agent(adapter, 50_000, model=Model(default=lambda request: error if size(request) > 1_000 else "ok"))
    assert_valid(agent.send(*messages))
    assert len(agent.model.requests) == 2 and [b["reason"] for b in agent.boundaries] == ["overflow"]
    assert text(agent.transcript) == text([*messages, AIMessage("ok")])


@pytest.mark.parametrize(
    ("options", "messages", "calls"),
    [({}, history(), 2), ({"retry_overflow": False}, history(), 1), ({}, history(0), 1)],
)
def test_an_overflow_is_retried_at_most_once_and_only_if_that_can_help(options, messages, calls):
    agent = Agent(budget=50_000, model=Model(default=ContextOverflowError("too large")), **options)
    with pytest.raises(ContextOverflowError):
        agent.send(*messages)
    assert len(agent.model.requests) == calls


def echo(request):
    return summary("knows SECRET-77" if "SECRET-77" in text(request) else "knows nothing")


CHANGES = {
    "edit": lambda m: [m[2].model_copy(update={"content": "withdrawn"})],
    "delete": lambda m: [RemoveMessage(m[1].id), RemoveMessage(m[2].id)],
    "clear": lambda m: [RemoveMessage(REMOVE_ALL_MESSAGES)],
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("adapter", KEEPING)
def test_deleted_text_is_not_sent_again(adapter, change):
    agent = Agent(adapter, summariser=Model(default=echo))
    assert "SECRET-77" in text(agent.send(HumanMessage(TASK), *tool_turn("SECRET-77"), *steps(12)))
    agent.app.update_state(THREAD, {"messages": CHANGES[change](agent.transcript)}, as_node="__start__")
    view = agent.send(HumanMessage("next"))
    assert "SECRET-77" not in text(view) + str(agent.app.checkpointer.get(THREAD)["channel_values"])
    assert size(view) <= 800


def test_clearing_a_replaced_transcript_drops_its_summary():
    agent = Agent("node", summariser=Model(default=echo))
    agent.send(HumanMessage(TASK), *tool_turn("SECRET-77"), *steps(12))
    assert "SECRET-77" not in text(agent.send(RemoveMessage(REMOVE_ALL_MESSAGES), *history()))


def test_a_request_that_becomes_the_latest_again_comes_back():
    agent = Agent()
    agent.send(*history(), AIMessage("?"), HumanMessage("SECOND"), AIMessage("?"), HumanMessage("third", id="third"))
    assert "SECOND" in text(agent.send(RemoveMessage("third"), *steps(1)))


def test_a_changed_system_message_costs_no_summary():
    agent = Agent()
    agent.send(SystemMessage("Monday", id="s"), *history())
    assert agent.send(SystemMessage("Tuesday", id="s"), HumanMessage("next"))[0].content == "Tuesday"
    assert len(agent.summariser.requests) == 1


def test_a_fork_of_an_old_checkpoint_knows_nothing_of_the_other_branch():
    agent = Agent(summariser=Model(default=echo))
    agent.send(*history())
    fork = agent.app.get_state(THREAD).config
    assert "SECRET-77" in text(agent.send(HumanMessage("a"), *tool_turn("SECRET-77"), *steps(12)))
    assert "SECRET-77" not in text(agent.send(HumanMessage("b"), *steps(12), config=fork))


@pytest.mark.parametrize("adapter", ADAPTERS)
@pytest.mark.parametrize("transcript", ["keep", "replace"])
def test_a_failed_model_call_does_not_pay_for_the_summary_twice(adapter, transcript):
    agent = Agent(adapter, model=Model(script=["ok", ConnectionError()]), transcript=transcript)
    agent.send(*history())
    with pytest.raises(ConnectionError):
        agent.send(*history())
    agent.events += agent.app.stream(None, THREAD, stream_mode="custom")
    assert len(agent.summariser.requests) == len(agent.boundaries) == 2
    assert text(agent.model.requests[1]) == text(agent.model.requests[2])


def test_an_interrupt_in_the_model_node_does_not_pay_twice():
    def agent(state):
        return {"messages": [AIMessage(f"{interrupt('approve?')} {len(state['messages'])}")]}

    summariser = Model(default=summary())
    app = make_compactor(summariser).wrap(plain_graph(None, node=agent).compile(checkpointer=InMemorySaver()))
    assert "__interrupt__" in app.invoke({"messages": history()}, THREAD)
    assert app.invoke(Command(resume="yes"), THREAD)["messages"][-1].content == "yes 5"
    assert len(summariser.requests) == 1


@pytest.mark.parametrize("adapter", KEEPING)
def test_a_subgraph_summarises_a_span_once_and_keeps_it_from_its_parent(adapter):
    model, summariser = Model(), Model(default=summary())
    parent = StateGraph(MessagesState).add_node("child", build(adapter, make_compactor(summariser), model))
    app = parent.add_edge(START, "child").compile(checkpointer=InMemorySaver())
    for messages in (history(), ["next"], ["and next"]):
        result = app.invoke({"messages": messages}, THREAD)
    assert len(summariser.requests) == 1 and "SUMMARY-NOTE" in text(model.requests[-1])
    assert "SUMMARY-NOTE" not in str(result) and len(result["messages"]) == 30


@pytest.mark.parametrize("with_threads", [True, False])
def test_threads_that_share_a_compactor_see_only_their_own(with_threads):
    model = Model()
    app = make_compactor(Extract()).wrap(plain_graph(model).compile())

    async def run_all():
        inputs = [[HumanMessage(f"for {n}"), *tool_turn(f"REF-{n}-X"), *steps(12)] for n in range(30)]
        configs = [thread(n) if with_threads else {} for n in range(30)]
        await app.abatch([{"messages": messages} for messages in inputs], configs)

    asyncio.run(run_all())
    for view in map(text, model.requests):
        assert view.count("REF-") == 1 and f"REF-{view.split()[1]}-X" in view
    assert len(model.requests) == 30


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: Compactor(Extract(), triger=TokenBudget(1)), "triger"),
        (lambda: Compactor(Extract(), trigger=8_000), "TokenBudget"),
        (lambda: Compactor(Extract), "instance"),
        (lambda: Compactor(42), "chat model"),
        (lambda: Compactor("nobody:nothing"), "nobody:nothing"),
        (lambda: Compactor(Extract(), on_error="rase"), "'fallback' or 'raise'"),
        (lambda: Compactor(Extract(), transcript="Keep"), "'keep' or 'replace'"),
        (lambda: Compactor(Extract(), timeout=0), "timeout"),
        (lambda: Compactor(Extract(), keep_turns=0), "keep_turns"),
        (lambda: Compactor(Extract(), never_keep=["("]), "never_keep.*regular expression"),
        (lambda: Compactor(Extract(), keep_patterns="x*"), "empty text"),
        (lambda: Compactor(Extract(), literals=False), "does not apply"),
        (lambda: Compactor(Extract(), pin=["id"]), "pin"),
        (lambda: Summarize(Model(), scope="histroy"), "scope"),
        (lambda: Summarize(Model(), prompt="missing.md"), "missing.md"),
        (lambda: Compactor(Extract(), trigger=TokenBudget(fraction=0.8)).node(), "window="),
    ],
)
def test_bad_settings_fail_at_construction(make, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        make()


def test_middleware_says_so_if_the_model_has_no_known_window():
    with pytest.raises(SettingsError, match="window="):
        Agent("middleware", trigger=TokenBudget(fraction=0.8)).send(HumanMessage(TASK))
