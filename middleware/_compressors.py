"""What a compressor is given, and the one that needs no model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from os import PathLike
from typing import Any, ClassVar, Protocol, runtime_checkable

from langchain_core.messages import BaseMessage
from langchain_core.runnables import RunnableConfig

from ._prompt import Prompt

PromptLike = Prompt | str | PathLike[str]


@dataclass(frozen=True, kw_only=True)
class Span:
    """The turns to fold, and what surrounds them."""

    messages: Sequence[BaseMessage]
    summary: str
    """The previous summary, or "" at a first boundary."""
    task: str
    """The text of the first user message, which the agent goes on seeing."""
    focus: str = ""
    """What to take most care of, if this compaction was asked for."""
    max_tokens: int
    """The longest summary that will be accepted."""
    system: Sequence[BaseMessage] = ()
    tools: Sequence[dict[str, Any]] = ()
    prefix: Sequence[BaseMessage] = ()
    """The agent's last request, up to the cut."""
    count: Callable[[str], int]
    redact: Callable[[str], str]
    """Removes what the never-keep patterns match."""
    config: RunnableConfig = field(default_factory=RunnableConfig)
    """Pass it to any model call: it keeps the call out of the message stream, and counts its usage."""
    deadline: float = float("inf")
    """On `time.monotonic()`. A summary that comes later is not used."""


@runtime_checkable
class Compressor(Protocol):
    """Writes the text that replaces a span. It may also have `async def acompress(span)`."""

    def compress(self, span: Span, /) -> str: ...


@dataclass(frozen=True, init=False)
class Extract:
    """Keeps the span's literals and calls no model. Of a prompt it uses only the fields named in backticks."""

    prompt: Prompt | None
    literals: ClassVar[bool] = True

    def __init__(self, prompt: PromptLike | None = None) -> None:
        object.__setattr__(self, "prompt", None if prompt is None else as_prompt(prompt))

    def compress(self, span: Span, /) -> str:
        return span.summary  # the engine appends the literals, as it does for every compressor


def as_prompt(prompt: PromptLike) -> Prompt:
    if isinstance(prompt, Prompt):
        return prompt
    if isinstance(prompt, str) and prompt.startswith("builtin:"):
        return Prompt.builtin(prompt.removeprefix("builtin:"))
    return Prompt.parse(prompt) if isinstance(prompt, str) and "\n" in prompt else Prompt.load(prompt)


def prompt_of(compressor: Compressor) -> Prompt | None:
    prompt = getattr(compressor, "prompt", None)
    return prompt if isinstance(prompt, Prompt) else None
