"""Compact a LangGraph agent's context."""

from ._compactor import Compactor
from ._compressors import Compressor, Extract, Span
from ._errors import CompactionError, SettingsError
from ._prompt import Prompt
from ._summarize import Summarize

__all__ = [
    "CompactionError",
    "Compactor",
    "Compressor",
    "Extract",
    "Prompt",
    "SettingsError",
    "Span",
    "Summarize",
]
