"""Compact a LangGraph agent's context."""

from ._compactor import Compactor
from ._compressors import Compressor, Extract, Span
from ._errors import CompactionError, SettingsError
from ._policy import Canary, Policy
from ._prompt import Prompt
from ._recorder import Recorder, StepRecord
from ._summarize import Summarize

__all__ = [
    "Canary",
    "CompactionError",
    "Compactor",
    "Compressor",
    "Extract",
    "Policy",
    "Prompt",
    "Recorder",
    "SettingsError",
    "Span",
    "StepRecord",
    "Summarize",
]
