"""The boundary log: its rows, its database, and reading, redacting and exporting it."""

from .boundary_log import BoundaryLog
from .encoding import Encoder, PendingStep, Transcript, chain
from .redaction import Placeholders
from .rows import AnyRow, BoundaryRow, WorkRow
from .thread import HORIZON, Boundary, Selection, Thread, block_of, message_from, unreplaced

__all__ = [
    "HORIZON",
    "AnyRow",
    "Boundary",
    "BoundaryLog",
    "BoundaryRow",
    "Encoder",
    "PendingStep",
    "Placeholders",
    "Selection",
    "Thread",
    "Transcript",
    "WorkRow",
    "block_of",
    "chain",
    "message_from",
    "unreplaced",
]
