"""A chain tries masking first, and loses nothing by it."""

import pytest
from langchain_core.messages import AIMessage, HumanMessage

from pairctx.middleware import (
    Canary,
    Chain,
    Compactor,
    Extract,
    Fifo,
    MaskResults,
    Policy,
    Prompt,
    SettingsError,
    Summarize,
)
from pairctx.triggers import MessageCount, TokenBudget
from support import (
    TASK,
    Agent,
    Model,
    assert_valid,
    eventually,
    history,
    pairctx,
    size,
    summary,
    text,
    thread,
    tool_turn,
    words,
)

FILE = """
[trigger]
kind = "budget"
tokens = 800

[compressor]
kind = "chain"
of = [{ kind = "mask" }, { kind = "summary", prompt = "builtin:detailed", scope = "prefix" }]
"""


def chained(adapter="wrap", budget=1_500, scope="history", model=None, **options):
    model = model or Model(default=summary())
    chain = Chain(MaskResults(), Summarize(model, scope=scope))
    return Agent(adapter, budget, chain, **options), model


def work(agent, count):
    """Steps whose calls are long enough to pile up, each sent by itself. Returns the views."""
    views = [agent.send(HumanMessage(TASK))]
    for at in range(count):
        turn = tool_turn(f"<result {at}> ticket TCK-{7000 + at} {words(150)}", note=words(25))
        views.append(agent.send(HumanMessage("on"), *turn))
    return views


def test_no_summary_is_paid_for_while_masking_is_enough():
    agent, model = chained()
    view = agent.send(*history(20))
    assert model.requests == [] and len(view) == 41 and size(view) <= 1_500
    assert "<step 0>" not in text(view) and "<step 19>" in text(view) and len(agent.boundaries) == 1


@pytest.mark.crossed
@pytest.mark.parametrize("scope", ["history", "prefix"])
@pytest.mark.parametrize("background", [False, True])
@pytest.mark.parametrize("adapter", ["wrap", "middleware", "pre_model_hook"])
def test_every_dropped_turn_was_read_as_it_was_before_masking(adapter, background, scope):
    agent, model = chained(adapter, scope=scope, background=background, on_error="raise")
    views = work(agent, 30)
    for view in views:
        assert_valid(view)
        assert size(view) <= 1_500
    calls_in_view = len([message for message in views[-1] if message.type == "tool"])
    dropped = range(30 - calls_in_view)
    shown = "\n".join(map(text, model.requests))
    assert dropped and all(f"<result {at}>" in shown and f"TCK-{7000 + at}" in text(views[-1]) for at in dropped)
    assert "old result removed" not in shown and len(model.requests) < len(agent.boundaries)


def test_the_literals_of_masked_results_survive_a_summariser_that_is_down():
    agent, _ = chained(model=Model(default=ConnectionError()))
    assert "TCK-7000" in text(work(agent, 30)[-1])


def test_no_draft_is_paid_for_while_masking_would_be_enough():
    agent, model = chained(background=True)
    assert 1_400 < size(agent.send(*history(13))) <= 1_500
    assert "old result removed" in text(agent.send(HumanMessage(words(200)))) and model.requests == []


def test_a_draft_is_adopted_where_masking_is_not_enough():
    agent, model = chained(background=True)
    chat = [message for _ in range(7) for message in (HumanMessage("on"), AIMessage(words(190)))]
    agent.send(*chat, HumanMessage("on"))
    eventually(lambda: model.requests)
    assert "SUMMARY-NOTE" in text(agent.send(HumanMessage(words(150)))) and len(model.requests) == 1


def test_a_trigger_that_masking_cannot_satisfy_gets_its_summary():
    agent, model = chained(trigger=MessageCount(10))
    agent.send(*history(8))
    agent.send(HumanMessage("on"))  # this masks the last result, and then there is nothing left to mask
    assert len(agent.send(HumanMessage("on"))) < 10 and "<step 0>" in text(model.requests[0])


@pytest.mark.parametrize(("asked", "summaries"), [(True, 0), ("the refund", 1)])
def test_only_a_request_with_a_focus_goes_straight_to_the_summary(asked, summaries):
    agent, model = chained()
    config = {"configurable": thread("t")["configurable"] | {"pairctx_compact": asked}}
    agent.send(*history(8), config=config)
    assert len(agent.boundaries) == 1 and len(model.requests) == summaries


@pytest.mark.parametrize(
    ("links", "cause"),
    [
        ([], "needs compressors"),
        ([Fifo(), Summarize(Model())], "Fifo would drop turns"),
        ([Extract(), Summarize(Model())], "Extract would drop turns"),
        ([Summarize(Model()), MaskResults()], "MaskResults drops turns unread"),
        ([MaskResults(), Fifo()], "Fifo drops turns unread"),
        ([Extract("builtin:default"), Summarize(Model())], "only one prompt"),
        ([Chain(MaskResults(), Model()), Summarize(Model())], "only one prompt"),
        ([MaskResults, Extract()], "not the class"),
        ([[MaskResults(), Extract()]], "expected a chat model"),
    ],
)
def test_a_chain_that_could_lose_a_turn_or_has_two_prompts_is_refused(links, cause):
    with pytest.raises(SettingsError, match=cause):
        Chain(*links)


def test_a_chain_is_refused_wherever_its_masks_would_overwrite_the_transcript():
    chain = Policy(TokenBudget(800), Chain(MaskResults(), Extract()))
    replacing = Compactor(Extract(), transcript="replace")
    for attempt in [
        lambda: Compactor(policy=chain, transcript="replace"),
        lambda: Compactor(policy=chain).node(),
        lambda: replacing.swap(chain),
        lambda: replacing.swap(Policy(TokenBudget(800), Extract(), canary=Canary(chain, 0.1))),
    ]:
        with pytest.raises(SettingsError, match="masked results over the originals"):
            attempt()
    assert replacing.policy.compressor == Extract()


def test_a_prompt_and_literals_apply_to_the_last_compressor():
    model = Model()
    compactor = Compactor(Chain(MaskResults(), model), literals=False)
    swapped = compactor.swap(prompt="builtin:detailed")
    assert swapped.compressor == Chain(MaskResults(), Summarize(model, "builtin:detailed", literals=False))


def test_a_policy_file_holds_a_chain(tmp_path):
    model = Model()
    (tmp_path / "policy.toml").write_text(FILE)
    policy = Policy.load(tmp_path / "policy.toml", Chain(MaskResults(), model))
    assert policy.compressor == Chain(MaskResults(), Summarize(model, Prompt.builtin("detailed"), scope="prefix"))
    policy.save(tmp_path / "again.toml")
    assert Policy.load(tmp_path / "again.toml", model).hash == policy.hash
    assert Policy(policy.trigger, policy.compressor.of[-1]).hash != policy.hash
    assert "needs_model: True" in pairctx("policy", "check", tmp_path / "again.toml").stdout


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"mask"', '"fifo"', "policy.toml: compressor: Fifo would drop turns"),
        ('"mask"', '"masks"', "compressor.of.0: 'masks' is an unknown kind: did you mean 'mask'"),
        ("of = [", "# ", "compressor.of is missing"),
    ],
)
def test_a_bad_chain_in_a_file_names_its_cause(tmp_path, old, new, cause):
    (tmp_path / "policy.toml").write_text(FILE.replace(old, new))
    with pytest.raises(SettingsError, match=cause):
        Policy.load(tmp_path / "policy.toml", Model())
