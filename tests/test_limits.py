"""What is past a limit is refused in a line that names it, and costs nothing else."""

import gzip
import json
import resource
import subprocess
from functools import reduce
from typing import TypedDict

import pytest
from langchain_core.messages import HumanMessage

from pairctx.middleware import Compactor, Extract, Policy, Prompt
from pairctx.offline import FileFormatError, TraceWarning, read_conversations
from pairctx.triggers import TokenBudget
from support import TASK, eventually, pairctx, pairctx_process, plain_graph, risk_model, steps, text, tool_turn
from support import traces as t

HELLO = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]
TRIGGER = '[trigger]\nkind = "budget"\ntokens = 700\n'


def nested(depth, inner="ORD-55121"):
    return reduce(lambda value, _: {"a": value}, range(depth), inner)


def nested_text(depth):
    return '{"a":' * depth + '"ORD-55121"' + "}" * depth


def chat(name, messages=HELLO, **fields):
    return json.dumps({"id": name, "messages": messages, **fields})


def calling(arguments):
    call = {"id": "c", "type": "function", "function": {"name": "f", "arguments": arguments}}
    return [{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "tool_call_id": "c", "content": "ok"}]


ODD = {
    "deep arguments": (chat("odd", calling(nested_text(150))), "message 1 .* nested too deeply"),
    "deeper arguments": (chat("odd", calling(nested_text(5_000))), "message 1 .* nested too deeply"),
    "long number in arguments": (chat("odd", calling(f'{{"a": {"9" * 9_000}}}')), "4,300 digits"),
    "long number": (chat("odd", n=0).replace("0}", "9" * 9_000 + "}"), "4,300 digits"),
    "deep field": (chat("odd", n=nested(300)), "nested too deeply"),
    "deep schema": (chat("odd", tools=[nested(150)]), "nested too deeply"),
    "reward": (chat("odd", reward=float("inf")), "not a finite number"),
    "call's name": (chat("odd", [{"role": "assistant", "content": [{"type": "tool_use", "name": 7}]}]), "strings"),
    "many messages": (chat("odd", [["user", "a"]] * 10_001), "10,000 messages"),
}


@pytest.mark.parametrize("form", ["{}\n{}\n{}\n", "[{},{},{}]"], ids=["lines", "list"])
@pytest.mark.parametrize("kind", ODD)
def test_an_odd_record_costs_only_itself(tmp_path, kind, form):
    record, cause = ODD[kind]
    (tmp_path / "runs.json").write_text(form.format(chat("before"), record, chat("after")))
    with pytest.warns(TraceWarning, match=rf"runs\.json, (line|conversation|line 1, record) 2: .*{cause}"):
        assert [each.id for each in read_conversations(tmp_path)] == ["before", "after"]


def test_a_list_of_messages_is_not_read_with_a_hole(tmp_path):
    (tmp_path / "runs.jsonl").write_text(f"{json.dumps([*HELLO, nested(300), *HELLO])}\n{chat('after')}")
    with pytest.warns(TraceWarning, match="line 1: the JSON is nested too deeply"):
        assert [each.id for each in read_conversations(tmp_path)] == ["after"]


def test_a_trace_with_deep_arguments_is_named(tmp_path):
    runs = t.langsmith(t.calls_in([t.user("Hi"), {"role": "assistant", "content": "Hello"}]))
    odd = {"id": "x", "trace_id": "odd", "run_type": "llm", "inputs": {"messages": HELLO + calling(nested_text(150))}}
    (tmp_path / "runs.jsonl").write_text("\n".join(map(json.dumps, [odd, *runs])))
    with pytest.warns(TraceWarning, match=r"runs\.jsonl, line 1: trace odd .* nested too deeply"):
        assert len(read_conversations(tmp_path)) == 1


def test_a_reward_that_is_not_a_number_is_a_missing_one(tmp_path):
    (tmp_path / "runs.jsonl").write_text(chat("a", reward=float("nan")))
    assert [each.reward for each in read_conversations(tmp_path)] == [None]


def test_half_a_character_in_a_name_is_imported(tmp_path):
    (tmp_path / "runs.jsonl").write_text(chat("a\ud83d", task="b\ud83d"))
    assert "Threads: 1." in pairctx("log", "import", tmp_path / "runs.jsonl", "--log", tmp_path / "log.db").stdout


def test_the_limit_on_size_is_for_a_record_and_not_for_a_list_of_them(tmp_path):
    records = [chat(str(number), numbers=[0] * 400_000) for number in range(3)]
    (tmp_path / "runs.json").write_text(f"[{','.join(records)}]\n{chat('last')}")
    assert [each.id for each in read_conversations(tmp_path)] == ["0", "1", "2", "last"]


def test_messages_that_fill_a_file_are_limited_together(tmp_path):
    (tmp_path / "run.jsonl").write_text(f"{json.dumps({'role': 'user', 'content': ',' * 400_000})}\n" * 3)
    with pytest.raises(FileFormatError, match=r"run\.jsonl: .* one conversation, .* 1,000,000 values"):
        read_conversations(tmp_path / "run.jsonl")


def test_a_conversations_text_is_limited_and_its_media_are_not(tmp_path):
    data = "a" * 20_000_001
    image = [{"type": "image", "base64": data, "mime_type": "image/png"}]
    (tmp_path / "runs.jsonl").write_text(chat("text", [["user", data]]) + chat("image", [["user", image]]))
    with pytest.warns(TraceWarning, match="line 1: .* 20,000,000 characters of text"):
        assert [each.id for each in read_conversations(tmp_path)] == ["image"]


def test_a_file_of_nothing_but_faults_is_given_up(tmp_path):
    (tmp_path / "a.jsonl").write_text("{}\n" * 10_000 + chat("late"))
    (tmp_path / "b.jsonl").write_text(chat("other"))
    with pytest.warns(TraceWarning) as warned:
        assert [each.id for each in read_conversations(tmp_path)] == ["other"]
    assert any("a.jsonl: the rest of the file is skipped: 10,000 records" in str(each.message) for each in warned)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("start", "filling", "cause"),
    [
        (b'[{"role":"user","content":"', b"a", "line 1: it is longer than the limit"),
        (b'{"messages":[', b"[],", "line 1: it has more than the limit"),
        (b"", b"\n", "unzips to more than the limit"),
    ],
    ids=["text", "values", "blank lines"],
)
def test_a_small_gzip_of_a_gigabyte_is_refused_in_little_memory(tmp_path, start, filling, cause):
    (tmp_path / "runs.jsonl.gz").write_bytes(gzip.compress(start) + gzip.compress(filling * 2**24) * 64)
    with pairctx_process("simulate", tmp_path / "runs.jsonl.gz", "--budget", 4_000, stderr=subprocess.PIPE) as process:
        resource.prlimit(process.pid, resource.RLIMIT_DATA, (2**30, 2**30))
        (line,) = process.stderr.read().splitlines()
    assert "runs.jsonl.gz" in line and cause in line


def shadows(count):
    return "".join(
        f'[shadows.s{n}]\nkind = "risk"\ntokens = 9\nceiling = 99\nmodel = "risk.json"\n' for n in range(count)
    )


@pytest.mark.parametrize(
    ("policy", "cause"),
    [
        (TRIGGER + "#" * 2**18, "policy.toml: it is larger than the limit of 256 KiB"),
        ("a" + ".a" * 50_000 + " = 1", "policy.toml: the policy is nested too deeply"),
        ("a = " + "[" * 150 + "]" * 150, "policy.toml: the policy is nested too deeply"),
        ("a = " + "[" * 5_000, "policy.toml: the policy is nested too deeply"),
        ("a = " + "9" * 9_000, "policy.toml: a number is longer than the limit"),
        (TRIGGER + shadows(33), "policy.toml: shadows.s32.model: the policy names more than the limit of 32 files"),
        ('ranking = "/dev/zero"\n' + TRIGGER, "/dev/zero is not a usable ranking: it is larger"),
        (TRIGGER + shadows(1).replace("risk.json", "/dev/zero"), "/dev/zero is not a usable risk model: it is larger"),
        (TRIGGER + '[compressor]\nkind = "extract"\nprompt = "/dev/zero"', "'/dev/zero': it is larger"),
    ],
    ids=range(9),
)
def test_a_policy_past_a_limit_is_refused(tmp_path, policy, cause):
    (tmp_path / "risk.json").write_text(str(risk_model(has_evidence=True)))
    (tmp_path / "policy.toml").write_text(policy)
    (line,) = pairctx("policy", "check", tmp_path / "policy.toml", fails=True).stderr.splitlines()
    assert cause in line


@pytest.mark.slow
def test_a_followed_policy_that_outgrows_a_limit_leaves_the_last_in_force(tmp_path, caplog):
    Policy(TokenBudget(700), Extract(Prompt.builtin("detailed"))).save(tmp_path / "policy.toml")
    compactor = Compactor(policy=tmp_path / "policy.toml")
    first = compactor.policy
    with (tmp_path / "prompt.md").open("a") as prompt:
        prompt.truncate(2**32)
    eventually(lambda: compactor.policy is first and "larger than the limit" in caplog.text)
    Policy(TokenBudget(900), Extract(Prompt.builtin("detailed"))).save(tmp_path / "policy.toml")
    eventually(lambda: compactor.policy.trigger == TokenBudget(900))


def last_view(turn):
    """What the model is sent, once the turn is old. The graph has no reducer, so it takes a message in any form."""
    views = []
    graph = plain_graph(None, TypedDict("State", {"messages": list}), lambda state: views.append(state["messages"]))
    compactor = Compactor(Extract(), trigger=TokenBudget(2_000), on_error="raise", never_keep=r"sk-\w+")
    compactor.wrap(graph.compile()).invoke({"messages": [HumanMessage(TASK), *turn, *steps(30)]})
    return text(views[-1])


DEEP_TURNS = {
    "arguments": lambda depth: tool_turn("ok", order=nested(depth)),
    "result": lambda depth: tool_turn([{"type": "json", "json": nested(depth)}]),
    "result as text": lambda depth: tool_turn(nested_text(depth)),
    "arguments as text": lambda depth: calling(nested_text(depth)),
}


@pytest.mark.parametrize("depth", [150, 3_000])
@pytest.mark.parametrize("kind", DEEP_TURNS)
def test_a_deeply_nested_turn_is_folded_and_its_values_are_kept(kind, depth):
    view = last_view(DEEP_TURNS[kind](depth))
    assert "<earlier_history>" in view and "ORD-55121" in view


@pytest.mark.parametrize("arguments", [nested_text(5_000), f'{{"a": {"9" * 9_000}}}', "[1]"], ids=range(3))
def test_arguments_that_cannot_be_parsed_are_folded(arguments):
    assert "<earlier_history>" in last_view(calling(arguments))


@pytest.mark.slow
def test_a_huge_result_is_searched_at_its_ends_and_for_what_is_asked_for():
    views = []
    half = "Nobody was home. " * 40_000
    result = f"ORD-10001 {half} ORD-20002 #wanted {half} ORD-30003"
    compactor = Compactor(Extract(), trigger=TokenBudget(2_000), keep_patterns=r"#\w+")
    app = compactor.wrap(plain_graph(None, node=lambda state: views.append(state["messages"])).compile())
    app.invoke({"messages": [TASK, *tool_turn(result), *steps(30)]})
    assert [value in text(views[-1]) for value in ("10001", "20002", "#wanted", "30003")] == [True, False, True, True]
