"""Work that costs tokens: run concurrently or on Dask, held to a spend limit, and stored so that it can resume."""

from .folder import open_run, read_json
from .lab import Diverged, Job, Lab, Limits, Progress, Work, work_in
from .meter import Meter
from .remote import remake_on_workers

__all__ = [
    "Diverged",
    "Job",
    "Lab",
    "Limits",
    "Meter",
    "Progress",
    "Work",
    "open_run",
    "read_json",
    "remake_on_workers",
    "work_in",
]
