"""One self-contained HTML file for a log or a run."""

from .page import report, training_page

__all__ = ["report", "training_page"]
