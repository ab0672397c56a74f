"""Running a suite's tasks under a policy, and scoring the runs."""

from .play import Play, patient_compactor
from .runs import Run, identity, run_episodes
from .scores import Comparison, Score, score
from .suite import MENDING, Episode, Suite, load_suite, max_steps, name_of_suite, opened, tasks_of

__all__ = [
    "MENDING",
    "Comparison",
    "Episode",
    "Play",
    "Run",
    "Score",
    "Suite",
    "identity",
    "load_suite",
    "max_steps",
    "name_of_suite",
    "opened",
    "patient_compactor",
    "run_episodes",
    "score",
    "tasks_of",
]
