"""Play recorded conversations through the engine, with no agent model, and measure the requests that result."""

from .hindsight import details_in, missed, plain_text
from .measures import Measures, string_arguments
from .playing import UNNAMED_COMPRESSOR, PlayedBoundary, StandIn, Totals, play, policy_to_play
from .simulate import Simulation, simulate, steps_of

__all__ = [
    "UNNAMED_COMPRESSOR",
    "Measures",
    "PlayedBoundary",
    "Simulation",
    "StandIn",
    "Totals",
    "details_in",
    "missed",
    "plain_text",
    "play",
    "policy_to_play",
    "simulate",
    "steps_of",
    "string_arguments",
]
