"""Turn what a node wrote about its view into a write to the transcript.

A node that returns `state["messages"] + [reply]` hands the view back. Applied as it is, that would
destroy a transcript with no reducer, and write the summary into one with `add_messages`.
"""

from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from langchain_core.messages import BaseMessage, RemoveMessage
from langgraph.graph.message import REMOVE_ALL_MESSAGES, add_messages
from langgraph.types import Overwrite

from ._content import text_of
from ._entries import Entry, as_message, rewrite
from ._graph import Reducer
from ._rewriting import is_bridge, without_block
from ._view import View


def restore(write: Any, view: View, transcript: Sequence[Any], reducer: Reducer) -> Any:
    """The write that the node would have made, had it been given the transcript."""
    if isinstance(write, Overwrite):
        return Overwrite(restore(write.value, view, transcript, "none"))
    if not isinstance(write, list) and not (isinstance(write, tuple) and reducer == "none"):
        restored = _restored([write], view, transcript, whole=False)
        return restored[0] if restored else []
    clears = any(isinstance(item, RemoveMessage) and item.id == REMOVE_ALL_MESSAGES for item in write)
    whole = reducer == "none" or clears or (len(write) > 1 and any(_carries_block(item, view) for item in write))
    return type(write)(_restored(write, view, transcript, whole))


def _restored(write: Sequence[Any], view: View, transcript: Sequence[Any], whole: bool) -> list[Any]:
    """A whole list also gets back the messages that the view hid, each run of them where it stood."""
    unmatched = list(view.entries)
    matches = [_match(item, unmatched, view, by_content=whole) for item in write]
    if whole and not any(matches) and len(write) > len(unmatched):
        matches[: len(unmatched)] = unmatched  # the node rewrote every message, and added its own
    shown = {entry.position for entry in view.entries}
    hidden = deque(at for at in range(len(transcript)) if at not in shown) if whole and any(matches) else deque[int]()
    restored, after_last_match = [], 0
    for item, entry in zip(write, matches, strict=True):
        if entry is None:
            if not (isinstance(item, RemoveMessage) and item.id is None):  # which is aimed at a message of ours
                restored.append(_without_block(item, view))
            continue
        if (at := entry.position) is not None:
            while hidden and hidden[0] < at:
                restored.append(transcript[hidden.popleft()])
            ours = entry.raw is not transcript[at] and Entry.read(item).digest == entry.digest
            restored.append(transcript[at] if ours else _without_block(item, view))
            while hidden and hidden[0] == (at := at + 1):
                restored.append(transcript[hidden.popleft()])
        after_last_match = len(restored)
    restored[after_last_match:after_last_match] = [transcript[at] for at in hidden]
    return restored


def _match(item: Any, unmatched: list[Entry], view: View, by_content: bool) -> Entry | None:
    """Take the entry that the item is, or is a copy of, from the unmatched ones."""
    if isinstance(item, RemoveMessage):
        return None
    if unmatched and unmatched[0].raw is item:  # the usual case, which must not cost a search for each message
        return unmatched.pop(0)
    item_id = item.get("id") if isinstance(item, dict) else getattr(item, "id", None)
    found = [e for e in unmatched if e.raw is item or (item_id is not None and item_id == e.message.id)]
    if not found and _carries_block(item, view):
        found = [entry for entry in unmatched if _carries_block(entry.raw, view)]
    if not found:
        with suppress(Exception):  # the node may write what is no message
            copy = Entry.read(item)
            found = [e for e in unmatched if by_content and e.digest == copy.digest] or [
                e for e in unmatched if is_bridge(e) and e.message.text in copy.message.text
            ]
    if found:
        unmatched[:] = [entry for entry in unmatched if entry is not found[0]]
    return found[0] if found else None


def _carries_block(item: Any, view: View) -> bool:
    with suppress(Exception):
        return bool(view.state.block) and view.state.block in text_of(as_message(item).content)
    return False


def _without_block(item: Any, view: View) -> Any:
    if not _carries_block(item, view):
        return item
    return rewrite(item, content=without_block(as_message(item).content, view.state.block))


def replacement(view: View, reducer: Reducer, write: Any = None) -> Any:
    """The write that makes the view, with the node's own write applied to it, the whole transcript."""
    if isinstance(write, Overwrite) or reducer == "none":
        return list(view.messages) if write is None else write
    merged: Any = add_messages(list(view.messages), write or [])
    # LangGraph sends each message object that it has not seen to the message stream; a dict it leaves alone.
    ours = {id(entry.raw) for entry in view.entries if entry.position is None}
    clear = {"role": "remove", "id": REMOVE_ALL_MESSAGES, "content": ""}
    return [clear, *(_as_dict(message) if id(message) in ours else message for message in merged)]


def _as_dict(message: BaseMessage) -> dict[str, Any]:
    return {"role": message.type, **message.model_dump(include={"content", "tool_call_id"})}
