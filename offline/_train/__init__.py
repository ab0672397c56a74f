"""Fit a risk model to labelled boundaries, and judge whether it is worth running.

`labelled` gives boundaries their labels, by replay or by hindsight. `train` returns the model with a `Judgement`.
Inside, `corpus` turns boundaries into arrays, `learners` fits models to them, and `judge` scores those on held-out
tasks with the statistics in `measures`. `same_cost` plays the model against a plain budget, and `verdict` sums up.
"""

from .judgement import FIGURES, Judgement, Point
from .labelled import HINDSIGHT, REPLAY_LABELS, by_hindsight, by_replay
from .training import train

__all__ = ["FIGURES", "HINDSIGHT", "REPLAY_LABELS", "Judgement", "Point", "by_hindsight", "by_replay", "train"]
