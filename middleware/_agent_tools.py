"""Tools that let the agent look back at what left its view, and ask for a compaction."""

from collections.abc import Callable

from langchain_core.tools import BaseTool, StructuredTool

from ._content import full_text
from ._graph import running_channels
from ._state import STATE_KEY, State
from ._turns import entries_of, split_turns
from ._view import Layout, View

RECALL, COMPACT = "recall_history", "compact_context"
_PAGE, _EXCERPT, _HITS = 2_000, 200, 8


def recall_tool(layout: Layout, redact: Callable[[str], str], messages_key: str) -> BaseTool:
    def recall(query: str = "", message: int | None = None, page: int = 1) -> str:
        """Look back at earlier messages that were summarised or shortened.

        Args:
            query: Words that must all occur. With neither this nor message, all such messages are listed.
            message: The number of one message, to read it in full.
            page: Which page of the answer to show.
        """
        if (view := _running_view(layout, messages_key)) is None:
            return f"This graph keeps no earlier messages under {messages_key!r}, so there is nothing to search."
        gone = {number: redact(text) for number, text in _out_of_view(view).items()}
        if message is not None:
            text = gone.get(message, "")
            pages = [text[at : at + _PAGE] for at in range(0, len(text), _PAGE)]
        else:
            hits = [hit for number, text in gone.items() if (hit := _excerpt(number, text, query.lower().split()))]
            pages = ["\n".join(hits[at : at + _HITS]) for at in range(0, len(hits), _HITS)]
        if not 1 <= page <= len(pages):
            return f"There are only {len(pages)} pages." if pages else "Nothing that left your view matches."
        return f"Page {page} of {len(pages)}:\n{pages[page - 1]}"

    return StructuredTool.from_function(recall, name=RECALL, parse_docstring=True)


def compact_tool() -> BaseTool:
    def compact(focus: str = "") -> str:
        """Replace your older turns with a summary now, for example when a part of the task is finished.

        Args:
            focus: What the summary should take most care to keep.
        """
        return "Older turns are summarised before your next step."  # the engine sees this call in the newest turn

    return StructuredTool.from_function(compact, name=COMPACT, parse_docstring=True)


def _running_view(layout: Layout, messages_key: str) -> View | None:
    """From the state of the graph that is running, so no other thread is within reach."""
    channels = running_channels()
    if STATE_KEY not in channels or messages_key not in channels:
        return None
    state = State.load(saved) if (saved := channels[STATE_KEY].get()) else State()
    return None if state.embedded else View(split_turns(channels[messages_key].get()), state, layout)


def _out_of_view(view: View) -> dict[int, str]:
    whole = {(entry.position, entry.digest) for entry in view.entries}
    return {
        (entry.position or 0) + 1: f"{entry.role}: {full_text(entry.message)}"
        for entry in entries_of(view.turns)
        if (entry.position, entry.digest) not in whole
        and entry.position != (view.task and view.task.position)
        and entry.message.name != RECALL
    }


def _excerpt(number: int, text: str, words: list[str]) -> str | None:
    lowered = text.lower()
    if not all(word in lowered for word in words):
        return None
    at = lowered.index(words[0]) if words else 0
    start = max(0, at - _EXCERPT // 3)
    return f"message {number}, page {at // _PAGE + 1}: {' '.join(text[start : start + _EXCERPT].split())}"
