"""Run the agent on from logged boundaries, with the summary and without, and measure the difference."""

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
