"""The function behind each command: `adapt`, `compare`, `simulate`, `train_trigger` and `tune`.

Each checks its arguments, calls the rooms below, and writes the result's files. The methods themselves live below.
"""

from .._simulation import DEFAULT_KEEP, Setting, Simulation, Sweep, simulate
from .adapt import adapt, schedule_for
from .compare import compare
from .estimates import estimate_adaptation, estimate_comparison, estimate_replay
from .sweep import Grid, sweep, sweep_files
from .train import train_trigger
from .tune import DEFAULT_LIMIT, tune

__all__ = [
    "DEFAULT_KEEP",
    "DEFAULT_LIMIT",
    "Grid",
    "Setting",
    "Simulation",
    "Sweep",
    "adapt",
    "compare",
    "estimate_adaptation",
    "estimate_comparison",
    "estimate_replay",
    "schedule_for",
    "simulate",
    "sweep",
    "sweep_files",
    "train_trigger",
    "tune",
]
