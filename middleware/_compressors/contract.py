"""What a compressor is given, and what it must do."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, runtime_checkable

from langchain_core.messages import BaseMessage
from langchain_core.runnables import RunnableConfig

from .._literals import Privacy, scrubbed, scrubbed_message
from .._messages import Binding, full_text


@dataclass(frozen=True, kw_only=True)
class Span:
    """The turns to fold, and what surrounds them. What the never-keep patterns match is gone from all of it."""

    messages: Sequence[BaseMessage]
    summary: str
    """The previous summary, or "" at a first boundary."""
    task: str
    """The text of the request that the agent is still working on and goes on seeing, if that is before the cut."""
    focus: str = ""
    """What to take most care of, if this compaction was asked for."""
    max_tokens: int
    """The longest summary that will be accepted."""
    system: Sequence[BaseMessage] = ()
    tools: Sequence[dict[str, Any]] = ()
    prefix: Sequence[BaseMessage] = ()
    """The agent's last request. It can go on past the turns to fold. It is empty if it held something forbidden."""
    count: Callable[[str], int]
    redact: Callable[[str], str]
    """Removes what the never-keep patterns match."""
    config: RunnableConfig = field(default_factory=RunnableConfig)
    """Pass it to any model call: it keeps the call out of the message stream, and counts its usage."""
    deadline: float = float("inf")
    """On `time.monotonic()`. A summary that comes later is not used."""
    _binding: Binding | None = None


@runtime_checkable
class Compressor(Protocol):
    """Writes the text that replaces a span. It may also have `async def acompress(span)`."""

    def compress(self, span: Span, /) -> str: ...


def without_forbidden(span: Span, privacy: Privacy) -> Span:
    """The span as a compressor may see it. This reads every text in it, so keep it off an event loop."""
    if not privacy.never:
        return span
    redact = privacy.hidden_in([span.task, *map(full_text, span.messages)]).redacted
    # An altered request would miss the provider's cache, and its signed reasoning would be refused.
    is_clean = all(scrubbed_message(message, redact) is message for message in span.prefix)
    tools = scrubbed(span.tools, redact)
    return replace(
        span,
        messages=[scrubbed_message(message, redact) for message in span.messages],
        summary=redact(span.summary),
        task=redact(span.task),
        focus=redact(span.focus),
        system=[scrubbed_message(message, redact) for message in span.system],
        tools=tools,
        prefix=span.prefix if is_clean else (),
        redact=redact,
        _binding=span._binding if tools == span.tools else None,  # it holds the tools as they were
    )
