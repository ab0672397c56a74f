"""What the process remembers is reused only for the content that it was made from."""

import asyncio
import random
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import dynamic_prompt
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.config import get_config
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Send

from pairctx.middleware import Chain, Extract, MaskResults, Summarize
from pairctx.offline import BoundaryLog
from support import ADAPTERS, THREAD, Model, build, call, make_compactor, steps, summary, text, words

USERS = [f"MARK-{number}" for number in range(1_000, 1_006)]


def marks_in(words):
    return set(re.findall(r"MARK-\d{4}", words))


def faithful_summary(request):
    return summary(" ".join(sorted(marks_in(text(request)))))


class Nosy:
    """A user's own compressor, which notes whatever it is shown."""

    def __init__(self, model):
        self.model = model

    def compress(self, span):
        shown = [*span.system, *span.prefix, *span.messages, HumanMessage(span.focus + span.summary + span.task)]
        return self.model.invoke(shown, span.config).text


class Account(MessagesState):
    mark: str


def opening():
    """Every user's conversation starts with these very objects, ids and all. A last reply is never folded."""
    long_example = [HumanMessage("Example question", id="q1"), AIMessage(words(550), id="a1")]
    return [*long_example, HumanMessage("Another", id="q2"), AIMessage("Certainly", id="a2")]


def agent_of(adapter, compactor, model, checkpointer):
    """Under wrap and middleware, the system prompt names the user."""
    if adapter == "middleware":
        prompt = dynamic_prompt(lambda request: f"You serve {request.state['mark']}.")
        middleware = [prompt, compactor.middleware()]
        return create_agent(model, middleware=middleware, state_schema=Account, checkpointer=checkpointer)
    if adapter != "wrap":
        return build(adapter, compactor, model, checkpointer=checkpointer)
    builder = StateGraph(Account).add_node("agent", serving(model)).add_edge(START, "agent")
    return compactor.wrap(builder.compile(checkpointer=checkpointer))


def serving(model):
    def agent(state):
        return {"messages": [model.invoke([SystemMessage(f"You serve {state['mark']}."), *state["messages"]])]}

    return agent


class Trial:
    """Several users talk to one compactor. Each one's mark is in one kind of place, and all else is the same."""

    def __init__(self, seed, adapter, shape, log):
        self.random = random.Random(seed)
        self.shape = shape
        self.model = Model(default=lambda request: AIMessage(words(150)))
        self.summariser = Model(default=faithful_summary)
        compressor = self.random.choice([Summarize, lambda model: Summarize(model, scope="prefix"), Nosy])
        background = self.random.random() < 0.5
        compactor = make_compactor(compressor(self.summariser), 600, background=background, recorder=log)
        self.place = self.random.choice(["system message", "last message", "focus", "prompt alone"])
        self.owners = []
        self.model.default = self._reply
        saver = None if shape == "no thread" else InMemorySaver()
        if shape in ("plain", "no thread"):
            self.app = agent_of(adapter, compactor, self.model, saver)
        elif shape == "subgraph":
            inner = agent_of(adapter, compactor, self.model, None)
            self.app = StateGraph(Account).add_node("team", inner).add_edge(START, "team").compile(checkpointer=saver)
        else:
            self.app = self._fanning_out(adapter, compactor, saver)
        self.chats = {user: [] for user in USERS}
        self.opening = opening()

    def _reply(self, request):
        self.owners.append((get_config()["metadata"].get("owner"), text(request)))
        return words(150)

    def _fanning_out(self, adapter, compactor, saver):
        builder = StateGraph(Account)
        if adapter == "wrap":
            builder.add_node("agent", lambda task: self._keep(task, serving(self.model)(task)), input_schema=Account)
        else:
            inner = agent_of(adapter, compactor, self.model, None)
            builder.add_node("agent", lambda task: self._keep(task, inner.invoke(task)), input_schema=Account)
        builder.add_conditional_edges(START, lambda _: [Send("agent", self._input(user)) for user in self._shuffled()])
        app = builder.compile(checkpointer=saver)
        return compactor.wrap(app) if adapter == "wrap" else app

    def _keep(self, task, result):
        self.chats[task["mark"]].append(result["messages"][-1])
        return {}

    def _shuffled(self):
        return self.random.sample(USERS, len(USERS))

    def _input(self, user):
        chat = self.chats[user]
        first = [] if chat else [SystemMessage(f"Account {user}")] * (self.place == "system message") + self.opening
        new = [*first, HumanMessage(f"I am {user}" if self.place == "last message" else "Go on")]
        chat += new
        return {"mark": user, "messages": list(chat) if self.shape in ("no thread", "send") else new}

    def _config(self, user, turn):
        options = {} if self.shape == "no thread" else {"thread_id": user}
        if self.place == "focus" and turn == 1:
            options["pairctx_compact"] = f"the refund of {user}"
        return {"configurable": options, "metadata": {"owner": user}}

    def play(self, turns=5):
        for turn in range(turns):
            if self.shape == "send":
                self.app.invoke({"messages": []}, {**THREAD, "max_concurrency": self.random.choice([1, 4])})
                continue
            calls = [(self._input(user), self._config(user, turn)) for user in self._shuffled()]
            for (input, _), result in zip(calls, self._run(calls), strict=True):
                self.chats[input["mark"]].append(result["messages"][-1])

    def _run(self, calls):
        async def together():
            return await asyncio.gather(*(self.app.ainvoke(*call) for call in calls))

        if self.random.random() < 0.3:
            return asyncio.run(together())
        with ThreadPoolExecutor(self.random.choice([1, 3])) as pool:
            return list(pool.map(lambda call: self.app.invoke(*call), calls))


@pytest.mark.slow
@pytest.mark.parametrize("shape", ["plain", "no thread", "subgraph", "send"])
@pytest.mark.parametrize("adapter", ADAPTERS)
def test_no_mark_reaches_another_users_view_summary_request_or_log_rows(adapter, shape, tmp_path):
    for seed in range(3):
        with BoundaryLog(tmp_path / f"{seed}.db") as log:
            trial = Trial(f"{adapter} {shape} {seed}", adapter, shape, log)
            trial.play()
            assert len(trial.owners) == 5 * len(USERS) and trial.summariser.requests
            for owner, view in trial.owners:
                assert len(marks_in(view) | {owner} - {None}) <= 1
            assert all(len(marks_in(text(request))) <= 1 for request in trial.summariser.requests)
            boundaries = list(log.boundaries())
            assert boundaries
            for boundary in boundaries:
                assert len(marks_in(boundary.model_dump_json())) <= 1


ANN, BOB = USERS[:2]


def test_the_focus_that_an_agent_asked_for_stays_in_its_conversation():
    model = Model(script=[call("compact_context", focus=f"the refund of {ANN}")])
    compactor = make_compactor(Model(default=faithful_summary), 5_000)
    app = create_agent(model, [compactor.compact_tool()], middleware=[compactor.middleware()])
    app.invoke({"messages": [*opening(), "Go on"]})
    app.invoke({"messages": [*opening(), "Go on", AIMessage("Yes?"), "Hello"]})
    assert ANN in model.requests[1][0].text and not marks_in(text(model.requests[2]))


def test_a_message_id_is_not_taken_for_a_thread_id():
    model = Model()
    app = build("middleware", make_compactor(Model(default=faithful_summary), 300), model)
    app.invoke({"messages": [*opening(), "Go on"]}, {"configurable": {"thread_id": "q1", "pairctx_compact": ANN}})
    app.invoke({"messages": [*opening(), "Go on"]})
    assert [marks_in(text(request)) for request in model.requests] == [{ANN}, set()]


def test_a_server_that_repeats_its_reply_ids_does_not_make_strangers_one_conversation():
    model = Model(default=AIMessage("Hello, Ann", id="chatcmpl-7"))
    app = build("middleware", make_compactor(Summarize(Model(default=faithful_summary), scope="prefix"), 300), model)
    app.invoke({"messages": [SystemMessage(ANN), *opening(), "Hi"]})
    app.invoke({"messages": [SystemMessage(BOB), *opening(), "Hi", AIMessage("Hello, Bob", id="chatcmpl-7"), "On"]})
    assert marks_in(text(model.requests[1])) == {BOB}


class ReadsBesideTheText:
    def compress(self, span):
        return f"Notes: {span.config['configurable'].get('user')} {[m.additional_kwargs for m in span.messages]}"


@pytest.mark.parametrize("place", ["config", "message"])
def test_what_a_users_own_compressor_reads_beside_the_text_stays_with_its_caller(place):
    model = Model()
    app = build("middleware", make_compactor(ReadsBesideTheText(), 300), model)
    for user in (ANN, BOB):
        messages = [*opening(), "Go on"]
        if place == "config":
            app.invoke({"messages": messages}, {"configurable": {"user": user}})
        else:
            messages[1].additional_kwargs["user"] = user
            app.invoke({"messages": messages}, THREAD)
    assert [marks_in(text(request)) for request in model.requests] == [{ANN}, {BOB}]


@pytest.mark.parametrize("later", [Extract(), Chain(MaskResults(), Extract())])
def test_a_summary_that_a_later_boundary_carries_on_is_still_held_to_its_source(later):
    model = Model()
    compactor = make_compactor(Summarize(Model(default=faithful_summary), scope="prefix"), 500)
    app = build("middleware", compactor, model)
    longer = ["Go on", *steps(6), AIMessage("Done"), "More"]
    app.invoke({"messages": [SystemMessage(ANN), *opening(), "Go on"]})
    compactor.swap(compressor=later)
    for user in (ANN, BOB):
        app.invoke({"messages": [SystemMessage(user), *opening(), *longer]})
    assert ANN in text(model.requests[1][1:]) and marks_in(text(model.requests[2])) == {BOB}


def test_a_boundary_in_the_log_is_not_followed_by_the_turns_of_a_task_that_reused_its_summary(tmp_path):
    model = Model(default=lambda request: f"Hello, {request[-1].text}")
    builder = StateGraph(MessagesState).add_node("agent", lambda task: {"messages": [model.invoke(task["messages"])]})
    tasks = [Send("agent", {"messages": [*opening(), HumanMessage(user)]}) for user in (ANN, BOB)]
    graph = builder.add_conditional_edges(START, lambda _: tasks).compile()
    with BoundaryLog(tmp_path / "log.db") as log:
        make_compactor(budget=300, recorder=log).wrap(graph).invoke({"messages": []}, {**THREAD, "max_concurrency": 1})
        (boundary,) = log.boundaries()
    assert text(boundary.afterwards) == f"Hello, {ANN}"


def test_a_conversation_with_no_thread_id_still_finds_its_own_summary():
    summariser, model = Model(default=summary()), Model()
    app = build("middleware", make_compactor(Summarize(summariser, scope="prefix"), 200), model, system="Be good.")
    messages = app.invoke({"messages": [*opening(), HumanMessage("Go on")]})["messages"]
    assert len(summariser.requests) == 1
    app.invoke({"messages": [*messages, HumanMessage("More")]})
    assert len(summariser.requests) == 1 and "SUMMARY-NOTE" in text(model.requests[1])


def test_a_prompt_that_changes_on_every_turn_costs_a_subgraph_no_more_summaries():
    summariser, model = Model(default=summary()), Model()
    clock = dynamic_prompt(lambda request: f"It is minute {len(model.requests)}.")
    compactor = make_compactor(Summarize(summariser, scope="prefix"), 200)
    inner = create_agent(model, middleware=[clock, compactor.middleware()])
    app = StateGraph(MessagesState).add_node("team", inner).add_edge(START, "team").compile(InMemorySaver())
    app.invoke({"messages": [*opening(), HumanMessage("Go on")]}, THREAD)
    assert len(summariser.requests) == 1
    app.invoke({"messages": ["More"]}, THREAD)
    assert len(summariser.requests) == 1 and "SUMMARY-NOTE" in text(model.requests[1])
