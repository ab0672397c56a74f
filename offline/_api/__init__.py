"""The function behind each command: `adapt`, `compare`, `simulate`, `train_trigger` and `tune`.

Each checks its arguments, calls the rooms below, and writes the result's files. The methods themselves live below.
"""

from .._simulation import Simulation, simulate
from .adapt import adapt, estimate_adaptation
from .compare import compare
from .train import train_trigger
from .tune import DEFAULT_LIMIT, tune

__all__ = [
    "DEFAULT_LIMIT",
    "Simulation",
    "adapt",
    "compare",
    "estimate_adaptation",
    "simulate",
    "train_trigger",
    "tune",
]
