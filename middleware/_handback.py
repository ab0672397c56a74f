"""Turn what a node wrote about its view into a write to the transcript.

A node that returns `state["messages"] + [reply]` hands the view back. Applied as it is, that would
destroy a transcript with no reducer, and write the summary into one with `add_messages`.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from langchain_core.messages import BaseMessage, RemoveMessage
from langgraph.graph.message import REMOVE_ALL_MESSAGES, add_messages
from langgraph.types import Overwrite

from ._content import text_of
from ._entries import Entry, as_message, rewrite
from ._graph import Reducer
from ._view import View, is_bridge, without_block


def restore(write: Any, view: View, transcript: Sequence[Any], reducer: Reducer) -> Any:
    """The write that the node would have made, had it been given the transcript."""
    if isinstance(write, Overwrite):
        return Overwrite(restore(write.value, view, transcript, "none"))
    if not isinstance(write, list) and not (isinstance(write, tuple) and reducer == "none"):
        restored = list(_restored([write], view, transcript, whole=False))
        return restored[0] if restored else []
    clears = any(isinstance(item, RemoveMessage) and item.id == REMOVE_ALL_MESSAGES for item in write)
    carries_block = any(_carries_block(item, view) for item in write)
    whole = reducer == "none" or clears or (carries_block and len(write) > 1)
    return type(write)(_restored(write, view, transcript, whole))


def _restored(write: Sequence[Any], view: View, transcript: Sequence[Any], whole: bool) -> Iterator[Any]:
    """A whole list also gets back the messages that the view hid, each where it stood."""
    shown = {entry.position for entry in view.entries}
    hidden = [at for at in reversed(range(len(transcript))) if whole and at not in shown]
    unmatched, handed_back = list(view.entries), False
    for item in write:
        entry = _match(item, unmatched, by_content=whole)
        if entry is None:
            if isinstance(item, RemoveMessage) and item.id is None:
                continue  # aimed at a message of ours, which the transcript never held
            # Whatever follows the newest message that the view showed comes before the node's reply.
            while hidden and handed_back and not unmatched:
                yield transcript[hidden.pop()]
            yield _without_block(item, view)
            continue
        unmatched.remove(entry)
        handed_back = True
        if entry.position is not None:
            while hidden and hidden[-1] < entry.position:
                yield transcript[hidden.pop()]
            original = transcript[entry.position]
            ours = entry.raw is not original and Entry.read(item).digest == entry.digest
            yield original if ours else _without_block(item, view)
    if handed_back:
        yield from (transcript[at] for at in reversed(hidden))


def _match(item: Any, entries: list[Entry], by_content: bool) -> Entry | None:
    if isinstance(item, RemoveMessage):
        return None
    item_id = item.get("id") if isinstance(item, dict) else getattr(item, "id", None)
    for entry in entries:
        if entry.raw is item or (item_id is not None and item_id == entry.message.id):
            return entry
    # A copy: the node converted its messages, or merged them with add_messages.
    with suppress(Exception):
        copy = Entry.read(item)
        return next((e for e in entries if e.digest == copy.digest and (by_content or is_bridge(e))), None)
    return None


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
        return view.messages if write is None else write
    merged: Any = add_messages(view.messages, write or [])
    # LangGraph sends each message object that it has not seen to the message stream; a dict it leaves alone.
    ours = {id(entry.raw) for entry in view.entries if entry.position is None}
    clear = {"role": "remove", "id": REMOVE_ALL_MESSAGES, "content": ""}
    return [clear, *(_as_dict(message) if id(message) in ours else message for message in merged)]


def _as_dict(message: BaseMessage) -> dict[str, Any]:
    return {"role": message.type, **message.model_dump(include={"content", "tool_call_id"})}
