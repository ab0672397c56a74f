"""What a thread remembers of its compactions. It is kept in the graph's checkpoint as plain data."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from ._errors import CompactionError
from ._literals import Literal

STATE_KEY = "pairctx"
_FORMAT = 1


@dataclass(frozen=True)
class State:
    boundaries: int = 0
    boundary: str = ""
    """The id of the latest one."""
    step: int = 0
    """The step of the latest boundary."""
    summary: str = ""
    """The compressor's text, whole, even where the view had room for less."""
    literals: tuple[Literal, ...] = ()
    """Best first, and more than the view had room for."""
    block: str = ""
    """What the view shows of both, after the first user message."""
    span: str = ""
    """The anchor of the last folded turn."""
    kept: tuple[str, ...] = ()
    """The anchors of the turns up to there that stay verbatim."""
    carried: tuple[str, ...] = ()
    """Digests of replies that were written for an earlier view."""
    clips: Mapping[str, int] = field(default_factory=dict)
    """For each clipped result's digest, the characters shown."""
    masked: str = ""
    """The anchor of the last turn whose results are blanked."""
    embedded: str = ""
    """The block that was written into the transcript, if that was ever replaced."""
    removed_steps: int = 0
    removed_calls: Mapping[str, int] = field(default_factory=dict)
    """By tool, the calls that have left a replaced transcript."""

    @property
    def hides_anything(self) -> bool:
        return bool(self.span or self.clips or self.masked)

    def dump(self) -> dict[str, Any]:
        fields = {key: list(value) if isinstance(value, tuple) else value for key, value in asdict(self).items()}
        return {"format": _FORMAT, **fields}

    def outline(self) -> dict[str, Any]:
        """Enough to rebuild the view, given the block, and with none of the thread's text."""
        fields = replace(self, summary="", literals=(), boundary="", removed_calls={}).dump()
        fields |= {"block": bool(self.block), "embedded": bool(self.embedded)}
        return {name: value for name, value in fields.items() if value}

    @classmethod
    def load(cls, data: Mapping[str, Any]) -> "State":
        fields = dict(data)
        if (found := fields.pop("format", None)) != _FORMAT:
            raise CompactionError(f"the checkpoint has compaction state format {found}; this release reads {_FORMAT}")
        fields["literals"] = [Literal(**literal) for literal in fields.get("literals", [])]
        values: dict[str, Any] = {k: tuple(v) if isinstance(v, list) else v for k, v in fields.items()}
        return cls(**values)
