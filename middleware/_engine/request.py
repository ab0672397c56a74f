"""What goes into the engine before a call of the agent's model, and what comes out."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from pairctx.triggers import Decision, Signals

from .._io import Operation
from .._view import STATE_KEY, Frame, View
from .records import BoundaryRecord, GraphState, Site


@dataclass(frozen=True, kw_only=True)
class Request:
    transcript: Sequence[Any]
    saved: Mapping[str, Any] | None = None
    """The compaction state in the checkpoint."""
    frame: Frame = field(default_factory=Frame)
    thread_id: str | None = None
    log_name: str = ""
    """The log and a canary know the thread by this: its id, or else a name for the run."""
    cache_key: str = ""
    """Requests with the same key may reuse each other's summaries: those of a thread, or with one first message."""
    site: Site = field(default_factory=Site)
    override: Any = None
    """The policy that this call's config asks for."""
    focus: str | None = None
    """If it is set, even to "", the engine compacts now, whatever the trigger says."""
    replaces: bool = False
    """Whether the adapter will write the view over the transcript."""
    overflow: BaseException | None = None
    """The provider's error, if it has just refused this step's view as too large."""
    read_graph_state: Callable[[], GraphState] = lambda: GraphState(values={})
    """A recorder wants this at a boundary."""
    read_options: Callable[[], dict[str, Any]] = dict
    """It gives the call's own `configurable`, which a background draft wants."""


@dataclass(frozen=True)
class Step:
    view: View
    changed: bool
    """Whether the view's state differs from the saved one."""
    signals: Signals
    decision: Decision
    shadows: Mapping[str, Decision]
    boundary: BoundaryRecord | None = None


@dataclass(frozen=True)
class Outcome:
    messages: list[Any]
    """What the model is sent."""
    step: Step | None = None
    """It is None if the engine failed, and then the model is sent the transcript."""
    replaces: bool = False
    """Whether the adapter must write the view over the transcript."""

    @property
    def view(self) -> View | None:
        return self.step.view if self.step else None

    @property
    def boundary(self) -> BoundaryRecord | None:
        return self.step.boundary if self.step else None

    @property
    def update(self) -> dict[str, Any]:
        """The write to our channel, if one is due."""
        if self.step and self.replaces:
            return {STATE_KEY: self.step.view.state_once_replaced().dump()}
        if self.step and self.step.changed:
            return {STATE_KEY: self.step.view.state.dump()}
        return {}


class ModelCall(Protocol):
    """The agent's model, as an adapter that makes the call sees it."""

    frame: Frame

    def operation(self, outcome: Outcome) -> Operation:
        """The call of the model with the outcome's messages."""

    def reply_in(self, result: Any) -> Sequence[Any]:
        """The messages that the call added to the transcript."""
