"""The boundary log, and work on what it holds, away from the running agent."""

from ._adapt import Adaptation
from ._api import (
    Simulation,
    Sweep,
    adapt,
    compare,
    estimate_adaptation,
    simulate,
    sweep,
    train_trigger,
    tune,
)
from ._episodes import Comparison, Episode, Suite
from ._errors import FileFormatError, LogError, LogWarning, Stopped, SuiteError, TraceWarning
from ._importers import Conversation, read_conversations, stream_conversations
from ._jobs import Limits
from ._log import Boundary, BoundaryLog, Placeholders, Selection, Timeline
from ._replay import Replay, replay
from ._report import report
from ._review import CanaryVerdict, judge_canary
from ._train import Judgement
from ._tune import Tuning

__all__ = [
    "Adaptation",
    "Boundary",
    "BoundaryLog",
    "CanaryVerdict",
    "Comparison",
    "Conversation",
    "Episode",
    "FileFormatError",
    "Judgement",
    "Limits",
    "LogError",
    "LogWarning",
    "Placeholders",
    "Replay",
    "Selection",
    "Simulation",
    "Stopped",
    "Suite",
    "SuiteError",
    "Sweep",
    "Timeline",
    "TraceWarning",
    "Tuning",
    "adapt",
    "compare",
    "estimate_adaptation",
    "judge_canary",
    "read_conversations",
    "replay",
    "report",
    "simulate",
    "stream_conversations",
    "sweep",
    "train_trigger",
    "tune",
]
