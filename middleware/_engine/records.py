"""What a recorder is told about each step."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Protocol, runtime_checkable

from pairctx.triggers import Decision, Signals

from .._compressors import Usage
from .._policy import Deployment, Policy
from .._view import Frame


@dataclass(frozen=True, kw_only=True)
class Site:
    """Where a step runs. `node` is None in a simulation."""

    task: str | None = None
    tags: Sequence[str] = ()
    checkpoint: str | None = None
    namespace: str = ""
    node: str | None = None
    messages_key: str = "messages"


def tags_in(given: object) -> list[str]:
    """Read one tag, a collection of them, or a mapping, whose items become "key=value"."""
    if isinstance(given, Mapping):
        return [f"{key}={value}" for key, value in given.items() if value is not None]
    if isinstance(given, list | tuple | set | frozenset):
        return [str(tag) for tag in given if tag is not None]
    return [] if given is None else [str(given)]


@dataclass(frozen=True, kw_only=True)
class CallRecord:
    """One view that was sent to the agent's model."""

    time: datetime
    view: Sequence[Any]
    versions: Sequence[str]
    """One for each message of the view."""
    tokens: int
    in_force: str | None
    is_watched: bool
    """Whether the adapter makes the call itself, and so can see it fail."""
    error: str | None = None
    """The name of the exception that the call raised. Its message may quote the conversation, and is not kept."""


@dataclass(frozen=True, kw_only=True)
class BoundaryRecord:
    id: str
    """It is the same when the step is retried, in any process."""
    previous: str | None
    index: int
    """It is 1 for a thread's first boundary."""
    pre: Sequence[Any]
    post: Sequence[Any]
    summary: str
    """All that the view shows for the folded turns: the compressor's text and the literals."""
    outlines: Mapping[str, Any]
    """The outline of the compaction state behind "pre", and of that behind "post"."""
    tokens_before: int
    tokens_after: int
    signals: Signals
    decision: Decision
    prompt_hash: str | None
    compressor_model: str | None
    fallback: str | None
    seconds: float
    usage: Usage


@dataclass(frozen=True, kw_only=True)
class GraphState:
    """The rest of the graph's state, as JSON data."""

    values: Mapping[str, Any]
    converted: Sequence[str] = ()
    """The keys whose values were not plain JSON data already."""
    scheduled: Sequence[str] = ()
    """The nodes that run in this step of the graph."""


@dataclass(frozen=True, kw_only=True)
class StepRecord:
    """One call of the agent's model."""

    thread: str
    site: Site
    policy: Policy
    frame: Frame
    transcript: Sequence[Any]
    versions: Sequence[str]
    """One for each message of the transcript, which changes if its content does."""
    replaced_by: Sequence[Any] | None
    """What the transcript became, if it was replaced."""
    reply: Sequence[Any]
    """It is empty if the call failed, or the adapter cannot see it."""
    tokens: int
    signals: Signals
    decision: Decision
    shadows: Mapping[str, Decision]
    boundaries: Sequence[BoundaryRecord]
    """Those made on this step: none, one, or two after an overflow."""
    in_force: str | None
    """The id of the boundary whose summary is in the view."""
    graph_state: GraphState | None
    """It is taken only at a boundary."""
    has_thread_id: bool = True
    """If it is false, `thread` is only a name for this run."""
    replaces_transcript: bool = False
    """Whether this graph's views are written over its transcript."""
    calls: Sequence[CallRecord] = ()
    """There is one, or two if the provider refused the first view as too large."""
    frame_tokens: int = 0
    """The size of the system messages and the tools, which `tokens` leaves out."""
    deployment: Deployment | None = None
    """What the compactor was running. `policy` is that policy, its canary's, or this call's own."""


@runtime_checkable
class Recorder(Protocol):
    def record(self, step: StepRecord, /) -> None:
        """This runs on the agent's own thread or event loop, so it must not block. What it raises is only logged."""
