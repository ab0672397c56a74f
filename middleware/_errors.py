"""Our exceptions, and how providers say that a request was too large."""

import re

from langchain_core.exceptions import ContextOverflowError


class SettingsError(ValueError):
    """A setting, prompt or graph that cannot work. The message names the cause."""


class CompactionError(RuntimeError):
    """A compaction failed. It reaches the application only with `on_error="raise"`."""


class UnusableSummary(CompactionError):
    """The compressor answered, but not with a summary. The message never quotes the answer."""


# Only some clients raise ContextOverflowError; llama.cpp, vLLM, Bedrock and Gemini send a plain 400.
_OVERFLOW = re.compile(
    r"context[_ ]length[_ ]exceeded|maximum context length|(?:prompt|input) is too long"
    r"|exceeds? (?:the )?(?:available |model's |maximum )*context (?:size|window|length|limit)"
    r"|exceeds the maximum number of tokens|too many input tokens",
    re.IGNORECASE,
)
_WINDOW = re.compile(
    r"(?:context length is|context size \(|tokens >|tokens allowed \(|configured limit of) ?(\d+)",
    re.IGNORECASE,
)


def is_overflow(error: BaseException) -> bool:
    return isinstance(error, ContextOverflowError) or bool(_OVERFLOW.search(str(error)))


def reported_window(error: BaseException) -> int | None:
    match = _WINDOW.search(str(error))
    return int(match[1]) if match else None


def cause_of(error: BaseException) -> str:
    """A name for the error that is safe to log: other people's messages may quote the conversation."""
    return str(error) if isinstance(error, CompactionError) else type(error).__name__
