"""Harms that waste no action, found and mended from a log alone."""

import json

import pytest
from langchain_core.messages import AIMessage, HumanMessage

from pairctx.middleware import Compactor, Extract, Policy, Prompt, Summarize
from pairctx.offline import BoundaryLog, Conversation, Limits, adapt, replay, simulate
from pairctx.triggers import TokenBudget
from support import Model, call, pairctx, summary, text, tool_turn, words

TOOLS = [{"type": "function", "function": {"name": name, "parameters": {}}} for name in ("profile", "search", "book")]
POLICY = Policy(TokenBudget(600), Extract())
FIRST = call("book", cabin="sleeper")
WRONG = call("book", cabin="economy")
QUESTION = AIMessage("Which cabin?")


def bookings(path, threads):
    """Write a log whose threads each have one boundary, which drops the cabin."""
    profile = json.dumps({"cabin": "sleeper", "pin": "PIN-4471", "notes": words(450)})
    messages = [HumanMessage("Book."), *tool_turn(profile, "profile"), *tool_turn(words(250), "search")]
    messages += [*tool_turn("ok", "book", cabin="sleeper"), AIMessage("Booked.")]
    with BoundaryLog(path) as log:
        conversations = [Conversation(str(number), messages, TOOLS) for number in range(threads)]
        simulate(conversations, Compactor(policy=POLICY, recorder=log))
    return path


def agent(at_a_loss):
    def reply(request):
        if request[-1].text == "ok":
            return "Booked."
        return FIRST if "sleeper" in text(request) else at_a_loss

    return Model(default=reply)


def test_a_needless_question_is_mended_and_the_gain_proven(tmp_path):
    result = adapt(POLICY, tmp_path / "out", log=bookings(tmp_path / "log.db", 12), agent_model=agent(QUESTION))
    assert result.changed and Prompt.parse(result.prompt).fields == ("cabin",) and "weaker evidence" in result.verdict
    assert result.evidence[0].asked == ["Which cabin?"] and result.verification["means"]["dU3"] == 0
    test = result.tape_evaluation
    assert (test.tasks, test.start["asked"], test.winner["asked"], len(result.verification["boundaries"])) == (
        6,
        1,
        0,
        6,
    )


def test_a_wrong_write_is_diagnosed(tmp_path):
    optimiser = Model(default="Goal | Keep `cabin`. | D1")
    log = bookings(tmp_path / "log.db", 2)
    result = adapt(POLICY, tmp_path / "out", log=log, agent_model=agent(WRONG), optimiser=optimiser)
    (evidence,) = result.evidence
    assert "economy" in evidence.wrong_writes[0] and "sleeper" in evidence.expected_writes[0]
    assert "Only POST called book(" in text(optimiser.requests[0])
    assert (result.tape_evaluation.start["wrote_otherwise"], result.tape_evaluation.winner["harm"]) == (1, 0)
    assert "Only POST called" in (tmp_path / "out" / "report.html").read_text()


def noted(cabin, note):
    return call("book", cabin=cabin, note=note)


@pytest.mark.parametrize(
    ("pre", "post", "asked", "wrote_otherwise"),
    [
        ([WRONG, WRONG], [QUESTION, QUESTION], 1, 0),
        ([QUESTION, QUESTION], [QUESTION, QUESTION], 0, 0),
        ([WRONG, QUESTION], [QUESTION, WRONG], 0, 0),
        ([noted("a", "x"), noted("a", "y")], [noted("a", "z"), noted("a", "w")], 0, 0),
        ([noted("a", "x"), noted("a", "y")], [noted("b", "z"), noted("b", "w")], 0, 1),
        ([call("search", q=1)] * 2, [call("search", q=2)] * 2, 0, 0),
    ],
    ids=["asks", "both ask", "both vary", "free text varies", "a wrong value beside free text", "reads differ"],
)
def test_post_is_judged_against_how_much_pre_differs_from_itself(tmp_path, pre, post, asked, wrote_otherwise):
    model = Model(script=[pre[0], post[0], pre[1], post[1]])
    with BoundaryLog(bookings(tmp_path / "log.db", 1)) as log:
        (effect,) = replay(log, agent_model=model, pairs=2, limits=Limits(concurrency=1)).effects
    assert (effect.asked, effect.wrote_otherwise) == (asked, wrote_otherwise)
    assert effect.is_harmful == bool(asked or wrote_otherwise)


def test_summaries_are_written_again_with_the_applications_settings(tmp_path):
    log = bookings(tmp_path / "log.db", 2)
    policy = Policy(POLICY.trigger, Summarize(summariser := Model(default=summary())))
    options = {"log": log, "agent_model": agent(QUESTION), "optimiser": Model(default="Goal | Keep `cabin`. | D1")}
    adapt(policy, tmp_path / "out", compactor=Compactor(Extract(), never_keep=r"PIN-\d+"), **options)
    shown = text([message for request in summariser.requests for message in request])
    assert "sleeper" in shown and "PIN-4471" not in shown
    with pytest.raises(ValueError, match=r"other settings \(compactor\)"):
        adapt(policy, tmp_path / "out", **options)
    assert "PIN-" not in (tmp_path / "out" / "settings.json").read_text()


def test_the_command_loads_the_compactor(tmp_path, provider):
    POLICY.save(tmp_path / "policy.toml")
    (tmp_path / "app.py").write_text("from pairctx.middleware import *\ncompactor = Compactor(Extract(), keep_turns=2)")
    command = ["adapt", "--policy", tmp_path / "policy.toml", "--out", tmp_path / "out", "--agent-model", "openai:m"]
    command += ["--log", bookings(tmp_path / "log.db", 2), "--compactor"]
    assert "cannot load the compactor" in pairctx(*command, f"{tmp_path / 'app.py'}:gone", fails=True).stderr
    said = pairctx(*command, f"{tmp_path / 'app.py'}:compactor", env=provider.environment)
    assert json.loads((tmp_path / "out" / "settings.json").read_text())["compactor"]
    assert said.output.count("only 1 held-out task.") == 1
