"""The boundary log, and work on what it holds, away from the running agent."""

from ._adapt.pair import Adaptation
from ._adapt.run import adapt, estimate_adaptation
from ._conversations import Conversation, read_conversations
from ._errors import FileFormatError, LogError, Stopped, SuiteError
from ._log import BoundaryLog
from ._redaction import Placeholders
from ._replay.lab import Limits
from ._replay.suite import Episode, Suite
from ._replay.verify import Replay, replay
from ._report.page import report
from ._simulate import Simulation, needed_ids, simulate
from ._thread import Boundary, Selection

__all__ = [
    "Adaptation",
    "Boundary",
    "BoundaryLog",
    "Conversation",
    "Episode",
    "FileFormatError",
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
    "estimate_adaptation",
    "needed_ids",
    "read_conversations",
    "replay",
    "report",
    "simulate",
]
