"""Compact a LangGraph agent's context."""

from ._compactor import Compactor
from ._compressors import Compressor, Extract, Span
from ._errors import CompactionError, SettingsError
from ._llmlingua import LLMLingua2
from ._policy import Canary, Policy
from ._prompt import Prompt
from ._recorder import Recorder, StepRecord
from ._summarize import Summarize
from ._trimmers import Fifo, MaskResults

__all__ = [
    "Canary",
    "CompactionError",
    "Compactor",
    "Compressor",
    "Extract",
    "Fifo",
    "LLMLingua2",
    "MaskResults",
    "Policy",
    "Prompt",
    "Recorder",
    "SettingsError",
    "Span",
    "StepRecord",
    "Summarize",
]
