"""The boundary log, and work on what it holds, away from the running agent."""

from ._conversations import Conversation, read_conversations
from ._errors import FileFormatError, LogError
from ._log import BoundaryLog
from ._redaction import Placeholders
from ._simulate import Simulation, needed_ids, simulate
from ._thread import Boundary, Selection

__all__ = [
    "Boundary",
    "BoundaryLog",
    "Conversation",
    "FileFormatError",
    "LogError",
    "Placeholders",
    "Selection",
    "Simulation",
    "needed_ids",
    "read_conversations",
    "simulate",
]
