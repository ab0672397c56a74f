"""What a compressor is given, and what it must do."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, runtime_checkable

from langchain_core.messages import BaseMessage
from langchain_core.runnables import RunnableConfig

from .._messages import Binding


@dataclass(frozen=True, kw_only=True)
class Span:
    """The turns to fold, and what surrounds them."""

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
    """The agent's last request. It can go on past the turns to fold."""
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
