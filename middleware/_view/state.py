"""What a thread remembers of its compactions. It is kept in the graph's checkpoint as plain data."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from .._errors import CompactionError
from .._literals import LiteralValue

STATE_KEY = "pairctx"
_FORMAT = 1
# Checkpoints and logs hold these fields under other keys, which cannot change.
_STORED_KEYS = {
    "boundary_id": "boundary",
    "boundary_step": "step",
    "last_folded": "span",
    "detached_replies": "carried",
    "last_masked": "masked",
    "embedded_block": "embedded",
}
_FIELD_NAMES = {key: name for name, key in _STORED_KEYS.items()}


@dataclass(frozen=True)
class State:
    boundaries: int = 0
    boundary_id: str = ""
    """The id of the latest boundary."""
    boundary_step: int = 0
    """The step of the latest boundary."""
    summary: str = ""
    """The compressor's text, whole, even where the view had room for less."""
    literals: tuple[LiteralValue, ...] = ()
    """They are ranked best first, and there are more than the view had room for."""
    block: str = ""
    """What the view shows in place of the folded turns."""
    last_folded: str = ""
    """The anchor of the last turn before the cut."""
    kept: tuple[str, ...] = ()
    """The anchors of the turns before the cut that stay verbatim."""
    detached_replies: tuple[str, ...] = ()
    """The digests of the replies that were written for an earlier view."""
    clips: Mapping[str, int] = field(default_factory=dict)
    """How many characters are shown of each clipped result, by its digest."""
    last_masked: str = ""
    """The anchor of the last turn whose results are blanked."""
    embedded_block: str = ""
    """The block that was written into the transcript, if that was ever replaced."""
    removed_steps: int = 0
    """How many replies have left a replaced transcript."""
    removed_calls: Mapping[str, int] = field(default_factory=dict)
    """How many calls of each tool have left a replaced transcript."""

    @property
    def hides_anything(self) -> bool:
        return bool(self.last_folded or self.clips or self.last_masked)

    def dump(self) -> dict[str, Any]:
        data: dict[str, Any] = {"format": _FORMAT}
        for name, value in asdict(self).items():
            data[_STORED_KEYS.get(name, name)] = list(value) if isinstance(value, tuple) else value
        return data

    def outline(self) -> dict[str, Any]:
        """Enough to rebuild the view, given the block, and with none of the thread's text."""
        data = replace(self, summary="", literals=(), boundary_id="", removed_calls={}).dump()
        data["block"] = bool(self.block)
        data["embedded"] = bool(self.embedded_block)
        return {key: value for key, value in data.items() if value}

    @classmethod
    def load(cls, data: Mapping[str, Any]) -> "State":
        stored = dict(data)
        found = stored.pop("format", None)
        if found != _FORMAT:
            raise CompactionError(f"the checkpoint has compaction state format {found}; this release reads {_FORMAT}")
        stored["literals"] = [LiteralValue(**literal) for literal in stored.get("literals", [])]
        fields: dict[str, Any] = {}
        for key, value in stored.items():
            fields[_FIELD_NAMES.get(key, key)] = tuple(value) if isinstance(value, list) else value
        return cls(**fields)
