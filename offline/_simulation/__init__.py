"""Play recorded conversations through the engine, with no agent model, and measure the requests that result."""

from .hindsight import Miss, missed, misses_in
from .losses import Loss
from .measures import Measures, details_in, plain_text, string_arguments
from .playing import UNNAMED_COMPRESSOR, PlayedBoundary, StandIn, Totals, play, policy_to_play
from .prices import Bill, is_priced, summary_dollars
from .setting import Setting
from .simulate import Simulation, simulate, steps_of
from .sweep import DEFAULT_KEEP, Sweep, sweep_of

__all__ = [
    "DEFAULT_KEEP",
    "UNNAMED_COMPRESSOR",
    "Bill",
    "Loss",
    "Measures",
    "Miss",
    "PlayedBoundary",
    "Setting",
    "Simulation",
    "StandIn",
    "Sweep",
    "Totals",
    "details_in",
    "is_priced",
    "missed",
    "misses_in",
    "plain_text",
    "play",
    "policy_to_play",
    "simulate",
    "steps_of",
    "string_arguments",
    "summary_dollars",
    "sweep_of",
]
