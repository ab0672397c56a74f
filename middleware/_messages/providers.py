"""What differs by provider: how it ties a reply to what came before."""

from typing import Any

from .content import Block, blocks
from .entries import Entry

_SERVER_CALLS = ("server_tool_use", "server_tool_call", "mcp_tool_use")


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
