"""What goes into the engine before a call of the agent's model, and what comes out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pairctx.triggers import Decision, Signals

from ._frame import Frame
from ._guard import Usage
from ._view import View


@dataclass(frozen=True)
class Request:
    transcript: Sequence[Any]
    saved: Mapping[str, Any] | None = None
    """The compaction state in the checkpoint."""
    frame: Frame = field(default_factory=Frame)
    thread: str | None = None
    scope: str = ""
    """What tells this conversation from all others, with or without a thread."""
    overflow: BaseException | None = None
    """The provider's error, if it has just refused this step's view as too large."""


@dataclass(frozen=True)
class Boundary:
    before: View
    after: View
    signals: Signals
    decision: Decision
    prompt_hash: str | None
    fallback: str | None
    """Why `Extract()` stood in for the compressor, if it did."""
    seconds: float
    usage: Usage


@dataclass(frozen=True)
class Step:
    view: View
    changed: bool
    """Whether the view's state differs from the saved one."""
    signals: Signals
    decision: Decision
    boundary: Boundary | None = None
