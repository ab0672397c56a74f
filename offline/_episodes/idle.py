"""Find the tasks that reward doing nothing, since they flatter every policy."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from langchain_core.messages import convert_to_messages

from .._jobs import Job, Lab, Meter
from .._log import Encoder
from .suite import Suite, name_of_suite, opened


def idle_passes(lab: Lab, suite: Suite, tasks: Sequence[str]) -> list[str]:
    """Return the tasks on which an agent that does nothing passes."""
    about = {"job": "idling", "suite": name_of_suite(suite)}
    jobs = [Job(f"{task} (idle)", about, partial(_idle, suite, task)) for task in tasks]
    work = lab.run("check", jobs)
    return [task for task, piece in zip(tasks, work, strict=True) if piece.row.result.get("passes")]


def _idle(suite: Suite, task: str, meter: Meter, encoder: Encoder) -> tuple[dict[str, Any], list[Any]]:
    passes = False
    with opened(suite, task) as episode, suppress(Exception):  # a reward may need what only a run leaves behind
        messages = convert_to_messages(episode.input.get("messages", []))
        reward = episode.reward({**episode.input, "messages": messages})
        passes = bool(reward >= 1)
    return {"passes": passes}, []
