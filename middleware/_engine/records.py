"""What a recorder is told about each step."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

from pairctx.triggers import Decision, Signals

from .._compressors import Usage
from .._policy import Policy
from .._view import Frame


@dataclass(frozen=True, kw_only=True)
class Site:
    """Where a step runs. `node` is None in a simulation."""

    task: str | None = None
    checkpoint: str | None = None
    namespace: str = ""
    node: str | None = None
    messages_key: str = "messages"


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


@runtime_checkable
class Recorder(Protocol):
    def record(self, step: StepRecord, /) -> None:
        """This runs on the agent's own thread or event loop, so it must not block. What it raises is only logged."""
