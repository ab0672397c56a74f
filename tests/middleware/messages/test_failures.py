"""Errors and stop reasons, as each real client hands them on."""

import json
import time
from email.utils import formatdate

import pytest
from langchain_core.exceptions import IncompleteStreamError
from langchain_core.messages import AIMessage, HumanMessage

from pairctx.middleware import Summarize
from pairctx.middleware._messages import is_lasting, is_overflow, is_passing, reported_window, retry_after, window_of
from support import Agent, Model, history, lookup, summary
from support.clients import CLIENTS, Failure, reply


def error_from(canned, client, *failure):
    model = canned.client(client)
    canned.default = Failure(*failure)
    with pytest.raises(Exception) as caught:
        model.invoke("Hello")
    assert len(canned.bodies) >= 1
    return caught.value


def saying(message, **fields):
    return {"message": message, "error": {"message": message, "code": 400, **fields}}


@pytest.mark.parametrize(
    ("client", "body", "window"),
    [
        ("openai", saying("Too much.", code="context_length_exceeded"), None),
        ("openai", saying("The input (9000 tokens) is longer than the model's context length (8192 tokens)."), 8192),
        ("openai", saying("The decoder prompt (length 9000) is longer than the maximum model length of 8192."), 8192),
        ("openai", saying("Reduce the length of the messages. Current length is 9000 while limit is 8192"), 8192),
        ("openai", saying("Too much.", type="exceed_context_size_error"), None),
        ("openai", {"error": "This model's maximum prompt length is 8192 but the request contains 9000."}, 8192),
        ("openai", saying("Your request exceeded model token limit: 8192 (requested: 9000)"), 8192),
        ("openai", saying("invalid params, context window exceeds limit"), None),
        ("openai", saying("Prompt exceeds max length"), None),
        ("openai", saying("Range of input length should be [1, 8192]"), 8192),
        ("openai", saying("prompt token count of 9000 exceeds the limit of 8192"), None),
        ("openai", saying("However, the model is loaded with context length of only 8192 tokens"), 8192),
        ("openai", saying("`inputs` tokens + `max_new_tokens` must be <= 8192. Given: 9000 `inputs` tokens"), 8192),
        ("anthropic", saying("prompt is too long: 9000 tokens > 8192 maximum"), 8192),
        ("bedrock", saying("Input Tokens Exceeded: Number of input tokens exceeds maximum length."), None),
        ("gemini", saying("The input token count (9000) exceeds the maximum number of tokens allowed (8192)."), 8192),
        ("gemini", saying("The input token count is 9000 but model only supports up to 8192."), 8192),
        ("mistral", saying("Prompt contains 9000 tokens, too large for model with 8192 maximum context length"), 8192),
        ("groq", saying("Please reduce the length of the messages or completion."), None),
        ("deepseek", saying("This model's maximum context length is 8192 tokens."), 8192),
        ("ollama", {"error": "prompt too long; exceeded max context length by 808 tokens"}, None),
        ("openrouter", saying("Provider returned error", metadata={"raw": "prompt is too long: 9 tokens > 8"}), 8),
    ],
)
def test_an_overflow_is_known_and_so_is_the_window_that_it_names(canned, client, body, window):
    error = error_from(canned, client, 400, body)
    assert (is_overflow(error), reported_window(error), is_passing(error)) == (True, window, False)


@pytest.mark.parametrize("client", CLIENTS)
def test_each_clients_errors_are_told_apart_by_status(canned, client):
    expected = {400: [], 401: [is_lasting], 402: [is_lasting], 403: [is_lasting], 404: [is_lasting]}
    expected |= {408: [is_passing], 413: [is_overflow], 429: [is_passing]}
    if client != "openrouter":  # its client retries these for an hour by itself
        expected |= {500: [is_passing], 503: [is_passing]}
    model = canned.client(client)
    for status, kinds in expected.items():
        canned.default = Failure(status, headers={"Retry-After": 7})
        with pytest.raises(Exception) as caught:
            model.invoke("Hello")
        assert [kind for kind in (is_lasting, is_overflow, is_passing) if kind(caught.value)] == kinds, status
        assert retry_after(caught.value) == (0 if client == "ollama" else 7)  # its client drops the headers


@pytest.mark.parametrize(
    ("client", "status", "body", "kind"),
    [
        ("openai", 429, saying("Check your plan.", code="insufficient_quota"), is_lasting),
        ("anthropic", 400, saying("Your credit balance is too low to access the API."), is_lasting),
        ("gemini", 400, saying("API key not valid. Please pass a valid API key."), is_lasting),
        ("bedrock", 400, saying("The provided model identifier is invalid."), is_lasting),
        ("mistral", 400, {"message": "Invalid model: m", "type": "invalid_model"}, is_lasting),
        ("bedrock", 429, saying("Too many input tokens, please wait before trying again."), is_passing),
        ("gemini", 429, saying("The token limit for this minute is reached."), is_passing),
        ("groq", 413, saying("Request too large: tokens per minute", code="rate_limit_exceeded"), is_passing),
    ],
)
def test_a_status_that_misleads(canned, client, status, body, kind):
    error = error_from(canned, client, status, body)
    assert [test for test in (is_lasting, is_overflow, is_passing) if test(error)] == [kind]


def test_a_pause_is_read_in_each_form(canned):
    def pause(headers):
        return retry_after(error_from(canned, "openai", 429, saying("Slow down."), headers))

    assert pause({"retry-after-ms": 1_500, "retry-after": 2}) == 1.5
    assert 80 < pause({"retry-after": formatdate(time.time() + 90, usegmt=True)}) <= 90
    assert pause({"retry-after": "soon"}) == pause({"retry-after": "nan"}) == pause({"retry-after": -5}) == 0
    assert retry_after(error_from(canned, "gemini", 429, saying("Slow down.", details=[{"retryDelay": "34s"}]))) == 34


def test_a_stream_that_breaks_off_passes():
    assert is_passing(IncompleteStreamError())


@pytest.mark.parametrize("client", CLIENTS)
def test_each_client_gives_a_summary_and_recovers_from_a_request_that_is_too_large(canned, client):
    model = canned.client(client)
    canned.script = [Failure(413), reply(client, summary())]
    agent = Agent("middleware", 50_000, summariser=model, model=model, tools=[lookup])
    agent.send(*history())
    assert [(boundary["reason"], boundary["fallback"]) for boundary in agent.boundaries] == [("overflow", None)]
    assert "SUMMARY-NOTE" in json.dumps(canned.bodies[-1]) and agent.transcript[-1].text == "ok"


@pytest.mark.parametrize(
    ("client", "reason", "said"),
    [
        ("openai", "length", "cut off"),
        ("responses", "cancelled", "(cancelled)"),
        ("anthropic", "server_timeout", "(server_timeout)"),
        ("anthropic", "pause_turn", "(pause_turn)"),
        ("bedrock", "malformed_model_output", "(malformed_model_output)"),
        ("gemini", "RECITATION", "(recitation)"),
        ("gemini", "OTHER", "(other)"),
        ("mistral", "model_length", "cut off"),
        ("mistral", "error", "(error)"),
        ("groq", "length", "cut off"),
        ("deepseek", "insufficient_system_resource", "(insufficient_system_resource)"),
        ("ollama", "unload", "(unload)"),
        ("openrouter", "error", "(error)"),
    ],
)
def test_a_summary_that_did_not_end_normally_is_not_used(canned, client, reason, said):
    agent = Agent(summariser=canned.client(client))
    canned.default = reply(client, summary("The refund goes to card 42"), reason=reason)
    assert "card 42" not in str(agent.send(*history()))
    assert said in agent.boundaries[0]["fallback"]


@pytest.mark.parametrize("reason", [None, "", "stopstop", "eos", "COMPLETE", "stop_sequence"])
def test_other_words_for_a_normal_end(reason):
    agent = Agent(summariser=Model(default=AIMessage(summary(), response_metadata={"finish_reason": reason})))
    assert "SUMMARY-NOTE" in str(agent.send(*history()))


@pytest.mark.parametrize("adapter", ["middleware", "wrap"])
def test_no_request_to_ollama_passes_its_num_ctx(canned, adapter):
    model = canned.client("ollama", num_ctx=2_000, num_predict=-1)
    canned.default = reply("ollama", summary())
    agent = Agent(adapter, 50_000, summariser=Summarize(model), model=model, tools=[lookup])
    agent.send(HumanMessage("Hello."))  # `wrap` learns of the model from its first call
    agent.send(*history(40))
    assert [(boundary["reason"], boundary["fallback"]) for boundary in agent.boundaries] == [("window", None)]
    assert len(canned.bodies) > 3
    assert max(sum(len(m.get("content", "")) for m in body["messages"]) // 4 for body in canned.bodies) < 2_000
    assert window_of(model.bind(options={"num_ctx": 99})) == 99
