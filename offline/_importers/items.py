"""A whole conversation as a list of OpenAI Responses items, or of messages that are made of parts."""

from typing import Any

from langchain_core.messages import BaseMessage

from .dialects import COMPACTION, is_said, merged, read_said
from .fields import fields_of
from .payloads import text_in
from .spans import Said
from .strands import RECOVERED
from .transcripts import STARTS_LATE, starts_late, transcript

_ITEM_ENDINGS = ("_call", "_call_output", "reasoning", "compaction", "response_item")
_ITEM_TEXTS = ("input_text", "output_text")


def items_in(value: Any) -> list[Any] | None:
    """Return the items of a conversation object, or of a page from the API, oldest first."""
    fields = fields_of(value) if isinstance(value, dict) else {}
    if "role" in fields:
        return None
    if isinstance(fields.get("items"), list):
        return list(fields["items"])
    if fields.get("object") != "list" or not isinstance(fields.get("data"), list):
        return None
    items = list(fields["data"])
    if items and _is_prompt(items[-1]) and not _is_prompt(items[0]):  # the API lists the newest first by default
        items.reverse()
    return items


def are_items(messages: list[Any]) -> bool:
    """Tell whether a list needs this reader, and is no list of chat messages."""
    for fields in map(fields_of, messages):
        if str(fields.get("type")).lower().endswith(_ITEM_ENDINGS) or ("parts" in fields and "content" not in fields):
            return True
        content = fields.get("content")
        if isinstance(content, list) and any(fields_of(block).get("type") in _ITEM_TEXTS for block in content):
            return "role" in fields
    return False


def read_items(items: list[Any], instructions: Any) -> tuple[list[BaseMessage], tuple[str, ...]]:
    """Return the messages, and the notes on them."""
    history: list[Said] = []
    for number, fields in enumerate(map(fields_of, items), start=1):
        if "payload" in fields:  # Codex's session files hold items among other events
            if fields.get("type") == "response_item":
                history += read_said(fields_of(fields["payload"]), "user")
        elif is_said(fields):
            history += read_said(fields, "user")
        else:
            raise ValueError(f'item {number} has no "role", nor a "type" that is known')

    spoken = [said for said in merged(history) if said.role != "system"]
    notes = []
    if spoken and starts_late(spoken):
        notes.append(STARTS_LATE)
    if any(said.name == COMPACTION for said in spoken[1:]):
        notes.append(RECOVERED)
    return transcript(text_in(instructions), history), tuple(notes)


def _is_prompt(item: Any) -> bool:
    return fields_of(item).get("role") in ("system", "developer", "user")
