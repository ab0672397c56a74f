"""What differs by provider: how it refuses a request, ends a reply, and ties a reply to what came before."""

import re
from typing import Any

from langchain_core.exceptions import ContextOverflowError
from langchain_core.messages import BaseMessage

from .content import Block, blocks
from .entries import Entry

# Only some clients raise ContextOverflowError; llama.cpp, vLLM, Bedrock and Gemini send a plain 400.
_OVERFLOW = re.compile(
    r"context[_ ]length[_ ]exceeded|maximum (?:context|prompt) length|(?:prompt|input) is too long"
    r"|exceeds? (?:the )?(?:available |model's |maximum )*context (?:size|window|length|limit)"
    r"|exceeds the maximum number of tokens|too many input tokens",
    re.IGNORECASE,
)
_TOO_MANY_BYTES = re.compile(
    r"request_too_large|(?:request entity|payload|request body) (?:is )?too large"
    r"|request (?:payload size )?exceeds the (?:maximum (?:size|allowed number of bytes)|limit)",
    re.IGNORECASE,
)
_TOO_MANY_MEDIA = re.compile(
    r"too (?:many|much) (?:images|media|documents)|maximum (?:number )?of (?:\d+ )?(?:images|pdf pages)"
    r"|at most \d+ image|number of images (?:per request )?(?:exceeds|is limited)|many-image requests"
    r"|total image size",
    re.IGNORECASE,
)
_PAYLOAD_TOO_LARGE = 413
_WINDOW = re.compile(
    r"(?:(?:context|prompt) length is|context size \(|tokens >|tokens allowed \(|configured limit of) ?(\d+)",
    re.IGNORECASE,
)
_STOP_KEYS = ("finish_reason", "stop_reason", "stopReason", "done_reason", "status")
_CUT_OFF = {"length", "max_tokens", "max_output_tokens", "incomplete", "model_context_window_exceeded"}
_REFUSED = {"refusal", "content_filter", "content_filtered", "safety", "guardrail_intervened"}
_SERVER_CALLS = ("server_tool_use", "server_tool_call", "mcp_tool_use")


def is_overflow(error: BaseException) -> bool:
    """Whether the provider refused a request as too large: in tokens, bytes or images."""
    if isinstance(error, ContextOverflowError) or _OVERFLOW.search(str(error)):
        return True
    return is_too_many_bytes(error) or is_too_many_media(error)


def is_too_many_bytes(error: BaseException) -> bool:
    # Groq gives this status to a request that is over its rate limit, which passes by itself.
    has_status = getattr(error, "status_code", None) == _PAYLOAD_TOO_LARGE and "rate_limit" not in str(error)
    return has_status or bool(_TOO_MANY_BYTES.search(str(error)))


def is_too_many_media(error: BaseException) -> bool:
    return bool(_TOO_MANY_MEDIA.search(str(error)))


def reported_window(error: BaseException) -> int | None:
    match = _WINDOW.search(str(error))
    return int(match[1]) if match else None


def was_refused(reply: BaseMessage) -> bool:
    if reply.additional_kwargs.get("refusal") or _stop_reasons(reply) & _REFUSED:
        return True
    return any(block.get("refusal") for block in blocks(reply.content))


def was_cut_off(reply: BaseMessage) -> bool:
    return bool(_stop_reasons(reply) & _CUT_OFF)


def _stop_reasons(reply: BaseMessage) -> set[str]:
    return {str(reply.response_metadata.get(key)).lower() for key in _STOP_KEYS}


def server_calls(entry: Entry) -> set[Any]:
    """The ids of the calls in this message that the provider runs itself."""
    return {block.get("id") for block in blocks(entry.message.content) if block.get("type") in _SERVER_CALLS}


def server_results(entry: Entry) -> set[Any]:
    """The ids of the server-side calls in earlier messages that this one answers."""
    if isinstance(entry.message.content, str):
        return set()
    answered = {block.get("tool_use_id") or block.get("tool_call_id") for block in blocks(entry.message.content)}
    return answered - {None, *server_calls(entry)}


def detached_reply(reply: Entry, *, keep_thinking: bool, filler: str) -> Entry:
    """The reply without what ties it to the view that it was written for. `filler` stands in if nothing is left."""
    message = reply.message
    metadata = message.response_metadata
    changes: dict[str, Any] = {}
    if str(metadata.get("id")).startswith("resp_"):
        # With this id, OpenAI's client would continue the server's copy of the old history.
        changes["response_metadata"] = {key: value for key, value in metadata.items() if key != "id"}

    provider = str(metadata.get("model_provider", ""))
    unsigned = [block for block in blocks(message.content) if not _is_signed_thinking(block, provider)]
    if not keep_thinking and len(unsigned) < len(blocks(message.content)):
        nothing = "" if getattr(message, "tool_calls", None) else filler
        changes["content"] = unsigned or nothing
    return reply.rewritten(**changes) if changes else reply


def _is_signed_thinking(block: Block, provider: str) -> bool:
    """Claude signs its thinking over all that came before. OpenAI's and Gemini's must go back unchanged."""
    if block.get("type") == "non_standard":
        block = block.get("value", block)
    kind = block.get("type")
    if provider.startswith(("anthropic", "bedrock")):
        return kind in ("thinking", "redacted_thinking", "reasoning", "reasoning_content")
    return not provider and kind in ("thinking", "redacted_thinking")
