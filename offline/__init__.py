"""The boundary log, and work on what it holds, away from the running agent."""

from ._adapt.pair import Adaptation
from ._adapt.run import adapt, estimate_adaptation
from ._compare import compare
from ._conversations import Conversation, read_conversations
from ._errors import FileFormatError, LogError, Stopped, SuiteError
from ._log import BoundaryLog
from ._redaction import Placeholders
from ._replay.lab import Limits
from ._replay.suite import Episode, Suite
from ._replay.verify import Replay, replay
from ._report.page import report
from ._scores import Comparison
from ._simulate import Simulation, simulate
from ._thread import Boundary, Selection
from ._train.judgement import Judgement
from ._train.run import train_trigger

__all__ = [
    "Adaptation",
    "Boundary",
    "BoundaryLog",
    "Comparison",
    "Conversation",
    "Episode",
    "FileFormatError",
    "Judgement",
    "Limits",
    "LogError",
    "Placeholders",
    "Replay",
    "Selection",
    "Simulation",
    "Stopped",
    "Suite",
    "SuiteError",
    "adapt",
    "compare",
    "estimate_adaptation",
    "read_conversations",
    "replay",
    "report",
    "simulate",
    "train_trigger",
]
