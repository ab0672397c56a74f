"""The boundary log: a record of what compaction did, for operators and for offline work.

Users hold a `BoundaryLog`. On the way in, `encoding` turns a step into `rows`, `redaction` scrubs them, and `writer`
hands them to the database in `store` from a background thread, which `lifetime` sees through forks and exits.
On the way out, `thread` puts one thread's rows back together
as boundaries and conversations, `arms` totals them by policy, and `export` writes them to a file.
"""

from .boundary_log import BoundaryLog
from .chains import Transcript, chain
from .encoding import Encoder, PendingStep
from .export import is_export
from .redaction import Placeholders
from .rows import AnyRow, BoundaryRow, WorkRow
from .selection import Selection
from .thread import HORIZON, Boundary, Thread, message_from, unreplaced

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
    "chain",
    "is_export",
    "message_from",
    "unreplaced",
]
