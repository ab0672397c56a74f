"""Run a suite's tasks under a policy, and score the runs.

A `Suite` is the user's set of tasks, and an `Episode` is one attempt at one of them. `Play` drives an episode's graph,
`run_episodes` does that for many tasks and policies, and `score` turns the runs into figures that can be compared.
"""

from .idle import idle_passes
from .play import NO_TIMEOUT, Play, patient_hooks
from .runs import Run, identity, run_episodes
from .scores import FEWEST_TASKS, Comparison, Difference, Score, score
from .suite import (
    MENDING,
    Episode,
    Suite,
    held_out_tasks,
    load_named,
    load_suite,
    max_steps,
    name_of_suite,
    opened,
    tasks_of,
)

__all__ = [
    "FEWEST_TASKS",
    "MENDING",
    "NO_TIMEOUT",
    "Comparison",
    "Difference",
    "Episode",
    "Play",
    "Run",
    "Score",
    "Suite",
    "held_out_tasks",
    "identity",
    "idle_passes",
    "load_named",
    "load_suite",
    "max_steps",
    "name_of_suite",
    "opened",
    "patient_hooks",
    "run_episodes",
    "score",
    "tasks_of",
]
