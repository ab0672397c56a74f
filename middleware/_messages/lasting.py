"""What a provider keeps in an old message and reads again at each request, so that folding must not lose it."""

from typing import Any

from langchain_core.messages import BaseMessage

from .content import to_json
from .forms import Block, blocks, typed, typed_blocks

_CONFIGURATION = "configuration_update"
_NOT_SETTINGS = ("type", "id")


def has_lasting_state(message: BaseMessage) -> bool:
    return bool(lasting_blocks(message) or container_of(message))


def lasting_blocks(message: BaseMessage) -> list[Block]:
    """The provider's own compactions, and OpenAI's configuration updates."""
    if isinstance(message.content, str) or message.type == "tool":
        return []
    return [block for block in blocks(message.content) if _is_lasting(typed(block))]


def has_native_compaction(message: BaseMessage) -> bool:
    """The server reads such a block in place of all that comes before it."""
    return any(map(_is_compaction, typed_blocks(lasting_blocks(message))))


def settings_in(message: BaseMessage) -> list[str]:
    """A name for each setting that the message changes. A later change of the same name undoes it."""
    names = []
    for block in typed_blocks(lasting_blocks(message)):
        if block["type"] != _CONFIGURATION:
            continue
        for setting, value in block.items():
            if setting == "tools":  # these changes add up
                names.append(to_json(value))
            elif setting not in _NOT_SETTINGS and isinstance(value, dict):
                names += [f"{setting}.{part}" for part in value]
    return names


def container_of(reply: BaseMessage) -> Any:
    """Anthropic's client finds the container to run code in again in the latest reply that names one."""
    return reply.response_metadata.get("container")


def _is_lasting(block: Block) -> bool:
    return block.get("type") == _CONFIGURATION or _is_compaction(block)


def _is_compaction(block: Block) -> bool:
    """One with no content has failed, and the server passes over it."""
    if block.get("type") != "compaction":
        return False
    return bool(block.get("content", block.get("encrypted_content")))
