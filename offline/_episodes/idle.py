"""Find the tasks that reward doing nothing, since they flatter every policy."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from langchain_core.messages import convert_to_messages

from pairctx.middleware import Compactor, Extract
from pairctx.middleware._adapters import reducer_of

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
        reward = episode.reward(_first_state(episode))
        passes = bool(reward >= 1)
    return {"passes": passes}, []


def _first_state(episode: Any) -> dict[str, Any]:
    """Return the input as the graph's state would hold it, whichever key the messages are under."""
    state = dict(episode.input)
    for key, channel in episode.graph(Compactor(Extract())).channels.items():
        if key == "messages" or reducer_of(channel) == "merge":
            given = state.get(key, [])
            state[key] = convert_to_messages(given if isinstance(given, list) else [given])
    return state
