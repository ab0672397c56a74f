"""What goes into the engine before a call of the agent's model, and what comes out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pairctx.triggers import Decision, Signals

from ._frame import Frame
from ._recorder import BoundaryRecord, Site
from ._view import View


@dataclass(frozen=True)
class Request:
    transcript: Sequence[Any]
    saved: Mapping[str, Any] | None = None
    """The compaction state in the checkpoint."""
    frame: Frame = field(default_factory=Frame)
    thread: str | None = None
    name: str = ""
    """The thread's, or else the run's."""
    scope: str = ""
    """Whose summaries may be reused: the thread's, or those of runs that began with the same message."""
    site: Site = field(default_factory=Site)
    override: Any = None
    """The policy that this call's config asks for."""
    focus: str | None = None
    """If set, even to "", compact now, whatever the trigger says."""
    replaces: bool = False
    """Whether what leaves the view also leaves the transcript."""
    overflow: BaseException | None = None
    """The provider's error, if it has just refused this step's view as too large."""


@dataclass(frozen=True)
class Step:
    view: View
    changed: bool
    """Whether the view's state differs from the saved one."""
    signals: Signals
    decision: Decision
    shadows: Mapping[str, Decision]
    boundary: BoundaryRecord | None = None
