"""What a request holds besides the view, and the signals that follow from both."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, SystemMessage

from pairctx.triggers import Signals

from ._activity import activity_in
from ._content import to_json
from ._entries import Entry
from ._turns import server_calls
from ._view import View

REPLY_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens")


@dataclass(frozen=True)
class Frame:
    """As much of it as the adapter can see."""

    system: Sequence[BaseMessage] = ()
    tools: Sequence[dict[str, Any]] = ()
    model: str | None = None
    window: int | None = None
    reply_tokens: int = 0
    observed: bool = False
    """Whether it is from a request to the model, so that what it lacks is not there."""

    @cached_property
    def entries(self) -> list[Entry]:
        """For counting. The schemas pass as one message, so that they too are counted once."""
        schemas = [SystemMessage(to_json(self.tools))] if self.tools else []
        return [Entry.read(message) for message in (*self.system, *schemas)]


def window_of(model: object) -> int | None:
    return (getattr(model, "profile", None) or {}).get("max_input_tokens")


def name_of(model: object) -> str | None:
    fields = getattr(model, "__dict__", {})  # a missing attribute is slow to find on a pydantic model
    if "bound" in fields:
        return name_of(fields["bound"])
    return next((fields[key] for key in ("model_name", "model", "model_id") if isinstance(fields.get(key), str)), None)


def measure(view: View, frame: Frame, tool_kinds: Mapping[str, str]) -> Signals:
    count = view.layout.counter
    system_tokens = count.entries(view.system)
    return Signals(
        tokens=view.tokens,
        system_tokens=system_tokens,
        request_tokens=_corrected(view, view.tokens + system_tokens + count.entries(frame.entries)),
        reply_tokens=frame.reply_tokens,
        window=frame.window,
        messages=len(view.entries) - len(view.system),
        steps=view.steps,
        steps_since_boundary=max(0, view.steps - view.state.step),
        boundaries=view.state.boundaries,
        activity=partial(activity_in, view, tool_kinds),
    )


def _corrected(view: View, counted: int) -> int:
    """What the provider reported for the last request, plus our count of what has come since."""
    if view.steps <= view.state.step:
        return counted  # no reply has been written for this view yet
    replies = (at for at in reversed(range(len(view.entries))) if view.entries[at].role == "assistant")
    since = view.entries[next(replies, len(view.entries)) :]
    reply = since[0].message if since else None
    # A server-side tool's rounds are all added into one figure.
    if not isinstance(reply, AIMessage) or not reply.usage_metadata or server_calls(since[0]):
        return counted
    added = view.layout.counter.entries(since)
    reported = reply.usage_metadata["input_tokens"]
    # Some servers report only what their cache did not serve.
    return reported + added if reported * 2 >= counted - added else counted
