"""Do work that costs tokens: concurrently or on Dask, within a spend limit, and so that it can resume.

Describe each piece as a `Job`, and give the jobs to a `Lab`. It stores each result in a log as `Work`, and never pays
for the same job twice. A `Meter` watches a job's model calls, and `open_run` opens the folder that a run lives in.
"""

from .folder import open_run, read_json, require_same_views, settings_in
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
    "require_same_views",
    "settings_in",
    "work_in",
]
