"""The page for a tuning."""

from .._tune import Tuning
from .templates import render


def tuning_page(tuning: Tuning) -> str:
    return render("tuning.html", tuning=tuning)
