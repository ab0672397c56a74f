"""Fit a risk model to replayed boundaries, and judge whether it is worth running.

`train` does both, and returns the model with a `Judgement`. Inside, `corpus` turns boundaries into arrays, `learners`
fits models to them, and `judge` scores those on held-out tasks with the statistics in `measures`.
"""

from .judgement import FIGURES, Judgement, Point
from .training import train

__all__ = ["FIGURES", "Judgement", "Point", "train"]
