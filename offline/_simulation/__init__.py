"""Play recorded conversations through the engine, with no agent model, and measure the requests that result."""

from .measures import Measures, string_arguments
from .simulate import Simulation, simulate, steps_of

__all__ = ["Measures", "Simulation", "simulate", "steps_of", "string_arguments"]
