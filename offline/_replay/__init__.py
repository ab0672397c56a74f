"""Measure the harm that a boundary did.

The agent is run on from a logged boundary, from the view before it (PRE) and from the view after it (POST). A `Case`
is the boundary, and an `Effect` is the difference between its continuations. `Live` continues in the user's own graph,
and `Tape` with the model alone. `draw` gives every boundary as many pairs, and `halve` gives more to the worst.
"""

from .cases import Case, cases_of
from .effects import BURDEN, Effect, equally_drawn
from .live import Live
from .tape import Tape
from .verify import ROUNDS, Replay, agent_of, draw, halve, replay, replayer_for, stored_replays, survivors

__all__ = [
    "BURDEN",
    "ROUNDS",
    "Case",
    "Effect",
    "Live",
    "Replay",
    "Tape",
    "agent_of",
    "cases_of",
    "draw",
    "equally_drawn",
    "halve",
    "replay",
    "replayer_for",
    "stored_replays",
    "survivors",
]
