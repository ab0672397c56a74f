import json
import time

import pytest
from langchain_core.exceptions import ContextOverflowError
from langchain_core.messages import HumanMessage

from pairctx.middleware import Canary, Compactor, Extract, Policy, Prompt, SettingsError, Summarize
from pairctx.triggers import AllOf, Cooldown, MessageCount, Never, TokenBudget
from support import ADAPTERS, Agent, Model, history, pairctx, steps, summary, text, thread

BUDGET = '[trigger]\nkind = "budget"\ntokens = 800\n'
SUMMARY = '[compressor]\nkind = "summary"\nprompt = "prompt.md"\n'
NEVER = '[trigger]\nkind = "never"\n'


def prompt_saying(words):
    return f"{Prompt.default()}\n{words}\n"


@pytest.fixture
def path(tmp_path):
    (tmp_path / "prompt.md").write_text(prompt_saying("ONE"))
    (tmp_path / "policy.toml").write_text(BUDGET + SUMMARY)
    return tmp_path / "policy.toml"


def following(path, **options):
    return Agent(trigger=None, policy=path, **options)


@pytest.fixture
def after_the_delay(monkeypatch):
    """Move the clock on, and send. The test under `langgraph dev` waits for the real one."""

    def send(agent, name):
        monkeypatch.setattr(time, "monotonic", lambda earlier=time.monotonic: earlier() + 1.1)
        return agent.send(*history(), config=thread(name))

    return send


def test_edits_to_the_policy_and_its_prompt_are_followed_and_a_broken_one_is_not(path, logs, after_the_delay):
    agent = following(path)
    path.with_name("prompt.md").write_text(prompt_saying("TWO"))
    after_the_delay(agent, "a")
    assert "TWO" in text(agent.summariser.requests[-1])

    path.write_text(BUDGET.replace("tokens", "tokns"))
    assert len(after_the_delay(agent, "b")) == len(after_the_delay(agent, "c")) == 5
    (rejection,) = [entry for entry in logs if entry["event"] == "pairctx.policy.rejected"]
    assert "did you mean 'tokens'" in rejection["cause"]

    path.write_text(NEVER)
    assert len(after_the_delay(agent, "d")) == 25


def test_a_symlink_swapped_as_kubernetes_does_is_followed(tmp_path, after_the_delay):
    for version in ("ONE", "TWO"):
        (tmp_path / version).mkdir()
        (tmp_path / version / "policy.toml").write_text(BUDGET + SUMMARY)
        (tmp_path / version / "prompt.md").write_text(prompt_saying(version))
    (tmp_path / "..data").symlink_to("ONE")
    (tmp_path / "policy.toml").symlink_to("..data/policy.toml")
    agent = following(tmp_path / "policy.toml")
    (tmp_path / "..next").symlink_to("TWO")
    (tmp_path / "..next").replace(tmp_path / "..data")
    after_the_delay(agent, "a")
    assert "TWO" in text(agent.summariser.requests[0])


def test_the_model_is_needed_only_for_summaries(path):
    with pytest.raises(SettingsError, match="needs a model"):
        Compactor(policy=path)
    path.write_text(BUDGET + '[compressor]\nkind = "extract"\n')
    assert Compactor(policy=path).policy.compressor == Extract()


@pytest.mark.parametrize(
    "saved",
    ["\ufeff" + (BUDGET + SUMMARY).replace("\n", "\r\n\r\n"), BUDGET.upper() + SUMMARY.replace("summary", "Summary")],
)
def test_a_policy_is_the_same_however_it_was_saved(path, saved):
    clean = Policy.load(path, Model()).hash
    path.write_bytes(saved.encode())
    assert Policy.load(path, Model()).hash == clean


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "trigger is missing"),
        ("[trigger", "not valid TOML"),
        (BUDGET.replace("[trigger]", "[triger]"), "did you mean 'trigger'?"),
        (BUDGET.replace('"budget"', '"budgit"'), "did you mean 'budget'?"),
        (BUDGET.replace("kind", "knd"), "needs a 'kind': one of"),
        (BUDGET.replace("800", '"800"'), "whole number"),
        (BUDGET.replace("800", "0"), "at least 1"),
        (NEVER + "tokens = 5", "'tokens' is an unknown key for the kind 'never'"),
        ('[trigger]\nkind = "cooldown"', "trigger.steps is missing"),
        ('[trigger]\nkind = "any"', "trigger.of is missing"),
        ('trigger = "budget"', "must be a table"),
        (BUDGET + SUMMARY.replace("prompt.md", "gone.md"), "gone.md"),
        (BUDGET + SUMMARY + 'literals = "no"', "true or false"),
        (BUDGET + '[canary]\npolicy = "policy.toml"\nshare = 0.1', "canary of its own"),
        (BUDGET + "[canary]\nshare = 0.1", "canary.policy is missing"),
        (NEVER + '[shadows.chatty]\nkind = "messages"\nmessages = 0', "shadows.chatty: messages must be"),
        ('[trigger]\nkind = "all"\nof = [{ kind = "never" }, { kind = "cooldown" }]', "trigger.of.1.steps is missing"),
        ("ranking = 5\n" + NEVER, "ranking: Input should be a valid string"),
        (NEVER + 'KIND = "never"', "the same key twice"),
        ("format = 2\nnew_key = 1", "format 2"),
    ],
)
def test_a_broken_policy_is_an_error_at_start_and_in_a_check(path, content, cause):
    path.write_text(content)
    with pytest.raises(SettingsError) as error:
        Compactor(Model(), policy=path)
    assert cause in str(error.value) and cause in pairctx("policy", "check", path, fails=True).stderr


def test_a_saved_policy_loads_as_it_was(tmp_path):
    model = Model()
    canary = Policy(Never(), Extract(Prompt.parse(prompt_saying("`other`"))), name="off")
    trigger = AllOf(TokenBudget(fraction=0.5, window=9_000), Cooldown(2))
    policy = Policy(
        trigger, Summarize(model, scope="prefix"), shadows={"Chatty": MessageCount(9)}, canary=Canary(canary, 0.25)
    )
    policy.save(tmp_path / "policy.toml")
    assert Policy.load(tmp_path / "policy.toml", model) == policy
    report = json.loads(pairctx("policy", "check", tmp_path / "policy.toml", "--json").stdout)
    assert (report["policy_hash"], report["needs_model"], report["canary"]["name"]) == (policy.hash, True, "off")
    with pytest.raises(SettingsError, match="code of your own"):
        Policy(lambda signals: True, Extract()).save(tmp_path / "other.toml")


def test_a_step_in_flight_finishes_on_its_policy():
    def swapping(request):
        agent.compactor.swap(trigger=Never(), prompt=prompt_saying("TWO"))
        return ContextOverflowError("too large")

    agent = Agent(budget=50_000, model=Model(script=[swapping]))
    old = agent.compactor.policy
    assert len(agent.send(*history())) < len(history())
    assert agent.boundaries[0]["policy_hash"] == old.hash != agent.compactor.policy.hash


@pytest.mark.parametrize("change", [{"prompt": prompt_saying("TWO")}, {"compressor": Extract()}, {"trigger": Never()}])
def test_a_thread_keeps_its_summary_across_a_swap(change):
    agent = Agent(summariser=Model(script=[summary("FIRST")], default=lambda r: summary(f"{'FIRST' in text(r)} FIRST")))
    agent.send(*history())
    agent.compactor.swap(**change)
    view = text(agent.send(HumanMessage("more"), *steps(12)))
    assert "FIRST" in view and "False" not in view


def test_never_does_not_compact_even_after_an_overflow():
    agent = Agent(trigger=Never(), model=Model(script=[ContextOverflowError("too large")]))
    with pytest.raises(ContextOverflowError):
        agent.send(*history())
    assert agent.summariser.requests == []


def test_a_swap_that_cannot_work_changes_nothing(path, after_the_delay):
    agent = following(path)
    before = agent.compactor.policy
    for change in ({"policy": path.with_name("gone.toml")}, {"trigger": 5}):
        with pytest.raises(ValueError, match=r"gone|trigger"):
            agent.compactor.swap(**change)
    assert agent.compactor.policy is before
    path.write_text(NEVER)
    assert len(after_the_delay(agent, "still followed")) == 25


@pytest.mark.parametrize("adapter", ADAPTERS)
@pytest.mark.parametrize("override", [Policy(Never(), Extract()), {"trigger": Never()}, {"trigger": {"kind": "never"}}])
def test_one_call_can_override_the_policy(adapter, override):
    agent = Agent(adapter)
    assert len(agent.send(*history(), config={"configurable": {"thread_id": "t", "pairctx_policy": override}})) == 25
    assert "SUMMARY-NOTE" in text(agent.send(HumanMessage("next")))


def test_an_override_names_no_file(path):
    override = {"compressor": {"kind": "extract", "prompt": str(path.with_name("prompt.md"))}}
    with pytest.raises(SettingsError, match="only a policy file"):
        Agent().send(*history(), config={"configurable": {"thread_id": "t", "pairctx_policy": override}})


def test_shadows_are_logged_and_never_act(logs):
    shadows = {"tight": TokenBudget(100), "broken": lambda signals: 1 / 0}
    agent = following(Policy(Never(), Extract(), shadows=shadows), on_error="raise")
    assert len(agent.send(*history())) == 25
    said = [(entry["shadow"], entry.get("compact")) for entry in logs if "shadow" in entry]
    assert said == [("tight", True), ("broken", None)]


def test_a_canary_takes_a_stable_share_of_threads():
    def chosen(share):
        policy = Policy(Never(), Extract(), canary=Canary(Policy(TokenBudget(9), Extract(), name="new"), share))
        return {n for n in range(2_000) if policy._for_thread(f"thread {n}").name == "new"}

    assert chosen(0) == set() and len(chosen(1)) == 2_000
    assert 160 < len(chosen(0.1)) < 240 and chosen(0.1) < chosen(0.2)


@pytest.mark.parametrize(
    ("canary", "name", "warnings"), [(BUDGET, "start", 1), (BUDGET, "twin", 0), (NEVER, "start", 0)]
)
def test_a_canary_that_cannot_be_told_from_its_control_is_warned_of(tmp_path, logs, canary, name, warnings):
    path = tmp_path / "start.toml"
    path.write_text(BUDGET + '[canary]\npolicy = "canary.toml"\nshare = 0.1\n')
    (tmp_path / "canary.toml").write_text(f'name = "{name}"\n{canary}')
    assert pairctx("policy", "check", path).stderr.count("the same policy as its control") == warnings
    Compactor(policy=path).swap(path)
    assert [entry["event"] for entry in logs].count("pairctx.policy.same_canary") == 2 * warnings
