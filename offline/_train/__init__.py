"""Fit a risk model to replayed boundaries, and judge whether it is worth running."""

from .judgement import FIGURES, Judgement, Point
from .training import train

__all__ = ["FIGURES", "Judgement", "Point", "train"]
