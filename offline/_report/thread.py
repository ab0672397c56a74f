"""The page for one thread."""

from .._log import Timeline
from .._review import dropped_in
from .templates import render


def thread_page(timeline: Timeline) -> str:
    boundaries = [call.boundary for call in timeline.calls if call.boundary]
    dropped = {boundary.id: dropped_in(boundary, boundaries) for boundary in boundaries}
    return render("thread.html", timeline=timeline, boundaries=boundaries, dropped=dropped)
