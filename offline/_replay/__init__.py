"""Measure the harm that a boundary did.

The agent is run on from a logged boundary, from the view before it (PRE) and from the view after it (POST). A `Case`
is the boundary, and an `Effect` is the difference between its continuations. `Live` continues in the user's own graph,
and `Tape` with the model alone. `draw` gives every boundary as many pairs, and `verify` gives more to the worst.
"""

from .cases import Case, cases_of
from .departures import asking, writing
from .drawing import agent_of, draw
from .effects import BURDEN, ROUNDS, Effect, equally_drawn
from .lean import missed_in_hindsight
from .live import Live
from .tape import Tape, has_recorded_draw
from .verify import Replay, replay, replayer_for, require_schedule, stored_replays, survivors, verify

__all__ = [
    "BURDEN",
    "ROUNDS",
    "Case",
    "Effect",
    "Live",
    "Replay",
    "Tape",
    "agent_of",
    "asking",
    "cases_of",
    "draw",
    "equally_drawn",
    "has_recorded_draw",
    "missed_in_hindsight",
    "replay",
    "replayer_for",
    "require_schedule",
    "stored_replays",
    "survivors",
    "verify",
    "writing",
]
