"""Read a block of content, however its client wraps it."""

from collections.abc import Iterator
from typing import Any

Block = dict[str, Any]

# A block in Bedrock's own form has no type, only one key that names it. Each is known by a field under that key.
_BEDROCK_FIELDS = {
    "image": "source",
    "document": "source",
    "video": "source",
    "audio": "source",
    "toolUse": "toolUseId",
    "toolResult": "toolUseId",
    "reasoningContent": "reasoningText",
}


def blocks(content: Any) -> list[Block]:
    if not isinstance(content, list):
        content = [content or ""]
    return [_as_block(item) for item in content]


def typed_blocks(content: Any) -> list[Block]:
    return [typed(block) for block in blocks(content)]


def typed(block: Block) -> Block:
    """The block with its provider's type and fields at the top. It is for reading, not for sending."""
    if is_wrapped(block):
        block = block["value"]
    if "type" in block:
        return block if isinstance(block["type"], str) else {"type": "json", "json": block}
    if len(block) != 1:
        return block
    [(name, value)] = block.items()
    if name == "text" and isinstance(value, str):
        return {"type": "text", "text": value}
    if name in _BEDROCK_FIELDS and isinstance(value, dict) and _BEDROCK_FIELDS[name] in value:
        return {**value, "type": name}
    return block


def is_wrapped(block: Block) -> bool:
    """LangChain's standard content wraps each block that it has no form for."""
    return block.get("type") == "non_standard" and isinstance(block.get("value"), dict)


def with_fields(block: Block, **fields: Any) -> Block:
    """A copy in the same form, with other values for these fields of the typed block."""
    if is_wrapped(block):
        return {**block, "value": with_fields(block["value"], **fields)}
    if "type" in block:
        return {**block, **fields}
    [(name, value)] = block.items()
    return {name: {**value, **fields}}


def leaves(value: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    """Each scalar in nested data, with the key that it is under."""
    if isinstance(value, dict):
        for name, item in value.items():
            yield from leaves(item, str(name))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from leaves(item, key)
    elif value is not None:
        yield key, value


def _as_block(item: Any) -> Block:
    if isinstance(item, dict):
        return item
    return {"type": "text", "text": str(item)}
