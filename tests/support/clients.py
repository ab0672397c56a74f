"""Each provider's real client, and a server on loopback that gives it canned answers."""

from itertools import count
from typing import NamedTuple

import pytest

from .server import Loopback

CLIENTS = [
    "openai",
    "responses",
    "anthropic",
    "bedrock",
    "gemini",
    "mistral",
    "groq",
    "deepseek",
    "ollama",
    "openrouter",
]
_numbers = count()


class Failure(NamedTuple):
    status: int
    body: object = {"message": "no", "error": {"message": "no", "code": 0}}
    headers: dict = {}  # noqa: RUF012


class Canned(Loopback):
    """Answers from `script`, and then with `default`."""

    def __init__(self):
        self.script, self.default, self.bodies = [], None, []

    def answer(self, path, body):
        self.bodies.append(body)
        answer = self.script.pop(0) if self.script else self.default
        return answer if isinstance(answer, Failure) else (200, answer, {})

    def client(self, name, **options):
        """The client makes one attempt at each call. The server's default becomes "ok" in its form."""
        self.default = reply(name, "ok")
        if name == "bedrock":
            return self._bedrock(**options)
        package, kind, own = {
            "openai": ("openai", "ChatOpenAI", {}),
            "responses": ("openai", "ChatOpenAI", {"use_responses_api": True}),
            "anthropic": ("anthropic", "ChatAnthropic", {"max_tokens": 1_000}),
            "gemini": ("google_genai", "ChatGoogleGenerativeAI", {"vertexai": False, "max_retries": 1}),
            "mistral": ("mistralai", "ChatMistralAI", {"max_retries": 1}),
            "groq": ("groq", "ChatGroq", {}),
            "deepseek": ("deepseek", "ChatDeepSeek", {"api_base": self.url}),
            "ollama": ("ollama", "ChatOllama", {}),
            "openrouter": ("openrouter", "ChatOpenRouter", {}),
        }[name]
        settings = {"model": "m", "base_url": self.url, "api_key": "x", "max_retries": 0, "disable_streaming": True}
        return getattr(pytest.importorskip(f"langchain_{package}"), kind)(**settings | own | options)

    def _bedrock(self, **options):
        aws = pytest.importorskip("langchain_aws")
        import boto3
        from botocore.config import Config

        # With a key and an endpoint, boto looks nowhere else for either.
        place = {"region_name": "us-east-1", "endpoint_url": self.url}
        key = {"aws_access_key_id": "x", "aws_secret_access_key": "x"}
        runtime = boto3.client("bedrock-runtime", config=Config(retries={"total_max_attempts": 1}), **place, **key)
        settings = {"model": "us.anthropic.claude-sonnet-4-6", "disable_streaming": True, **place, **key}
        return aws.ChatBedrockConverse(client=runtime, bedrock_client=runtime, **settings | options)


def reply(name, *content, reason=None, tokens=0, **more):
    """An answer in this client's form. The content is a text, or for Anthropic and Responses also blocks."""
    form = {"responses": _responses, "anthropic": _claude, "bedrock": _bedrock, "gemini": _gemini, "ollama": _ollama}
    return form.get(name, _chat)(content, reason, tokens, more)


def _chat(content, reason, tokens, more):
    message = {"role": "assistant", "content": content[0], **more}
    return {
        **{"id": "c", "object": "chat.completion", "created": 1, "model": "m", "system_fingerprint": "f"},
        "choices": [{"index": 0, "finish_reason": reason or "stop", "message": message}],
        "usage": {"prompt_tokens": tokens, "completion_tokens": 5, "total_tokens": tokens + 5},
    }


def _responses(content, reason, tokens, more):
    def said(text):
        parts = [{"type": "output_text", "text": text, "annotations": []}]
        return {"type": "message", "id": f"msg_{next(_numbers)}", "role": "assistant", "content": parts}

    return {
        **{"id": f"resp_{next(_numbers)}", "object": "response", "model": "m", "status": reason or "completed"},
        "output": [said(item) if isinstance(item, str) else item for item in content],
        "usage": {"input_tokens": tokens, "output_tokens": 5, "total_tokens": tokens + 5},
    }


def _claude(content, reason, tokens, more):
    return {
        **{"id": f"msg_{next(_numbers)}", "type": "message", "role": "assistant", "model": "m"},
        "content": [{"type": "text", "text": item} if isinstance(item, str) else item for item in content],
        "stop_reason": reason or "end_turn",
        "usage": {"input_tokens": tokens, "output_tokens": 5},
        **more,
    }


def _bedrock(content, reason, tokens, more):
    parts = [{"text": item} if isinstance(item, str) else item for item in content]
    return {
        "output": {"message": {"role": "assistant", "content": parts}},
        "stopReason": reason or "end_turn",
        "usage": {"inputTokens": tokens, "outputTokens": 5, "totalTokens": tokens + 5},
        "metrics": {"latencyMs": 1},
    }


def _gemini(content, reason, tokens, more):
    return {
        "candidates": [
            {"content": {"role": "model", "parts": [{"text": content[0]}]}, "finishReason": reason or "STOP"}
        ],
        "usageMetadata": {"promptTokenCount": tokens, "candidatesTokenCount": 5, **more},
    }


def _ollama(content, reason, tokens, more):
    message = {"role": "assistant", "content": content[0], **more}
    ending = {"done": True, "done_reason": reason or "stop", "prompt_eval_count": tokens, "eval_count": 5}
    return {"model": "m", "message": message, **ending}
