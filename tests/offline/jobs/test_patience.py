"""What an experiment does with a real client's errors and usage."""

import time

import pytest

from pairctx.offline import Stopped
from pairctx.offline._jobs import Job
from pairctx.offline._jobs.lab import perform
from pairctx.offline._jobs.spend import Spend
from support.clients import Failure, reply


def ask(model, timeout=60):
    def run(meter, encoder):
        return {"said": meter.patiently(lambda: model.invoke("Hello")).text}, []

    return perform(Job("thread", {"job": "a question"}, run), Spend(None), timeout)[-1]


def test_a_pause_is_as_long_as_the_provider_asks_and_is_not_held_against_the_time_limit(canned):
    model = canned.client("openai")
    model.invoke("A client's first call is slow.")
    canned.script = [Failure(429, headers={"retry-after": 4})]
    started = time.monotonic()
    assert ask(model, timeout=3.5).result == {"said": "ok"}
    assert time.monotonic() - started >= 4


@pytest.mark.parametrize("client", ["mistral", "bedrock", "gemini"])
def test_a_bad_key_stops_the_run_at_once(canned, client):
    model = canned.client(client)
    canned.default = Failure(401)
    with pytest.raises(Stopped, match="refused the key"):
        ask(model)
    assert len(canned.bodies) == 1


def test_a_pause_of_a_day_stops_the_run(canned):
    model = canned.client("openai")
    canned.default = Failure(429, headers={"retry-after": 86_400})
    with pytest.raises(Stopped, match="a pause of 86,400 seconds"):
        ask(model)


def test_a_providers_own_compaction_counts_as_spent(canned):
    model = canned.client("anthropic", betas=["compact-2026-01-12"])
    last = {"input_tokens": 100, "output_tokens": 5}
    passes = [{"type": "compaction", "input_tokens": 9_000, "output_tokens": 500}, {"type": "message", **last}]
    canned.script = [reply("anthropic", "ok", usage={**last, "iterations": passes})]
    assert ask(model).tokens == 9_605
