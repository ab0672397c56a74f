"""What a thread remembers of its compactions. It is kept in the graph's checkpoint as plain data.

It refers to the transcript, and copies none of it but for the block. What a later release adds is carried along.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cache
from typing import Any

from pydantic import TypeAdapter

from .._errors import CompactionError
from .._messages import Turn
from .forms import WHOLE, Form
from .migrations import FORMAT, migrated

STATE_KEY = "pairctx"
VIEW_VERSION = 3
"""Raise it in each release under which one policy makes other views of a thread. 0.1 and 0.2 count as 1 and 2."""
_DAMAGED = "the checkpoint has a compaction state with a field of the wrong type"


@dataclass(frozen=True)
class State:
    boundaries: int = 0
    boundary_id: str = ""
    """The id of the latest boundary."""
    boundary_step: int = 0
    """The step of the latest boundary."""
    policies: tuple[str, ...] = ()
    """The hashes of the policies that made its boundaries. Each summary extends the last, so all of them count."""

    summary: str = ""
    """The compressor's text, whole, even where the view had room for less."""
    block: str = ""
    """What the view shows in place of the folded turns."""
    last_folded: str = ""
    """The anchor of the last turn before the cut."""
    kept: tuple[str, ...] = ()
    """The anchors of the turns before the cut that stay."""
    forms: Mapping[str, Form] = field(default_factory=dict)
    """How each message is shown that is not shown as it is."""
    has_handles: bool = False
    """Whether the agent had the recall tool at the latest boundary, so that each notice says how to get its text."""
    detached_replies: tuple[str, ...] = ()
    """The digests of the replies that were written for an earlier view."""
    carrier: str = ""
    """The anchor of the user message that the block follows. With none, it follows the first."""
    block_stands_apart: bool = False
    """Whether the block is a message of its own, and not the end of that one."""
    last_answered: str = ""
    """The anchor of the last final reply before the cut."""

    first_unsummarised: str = ""
    """The anchor of the first folded turn that no summary covers yet."""
    failed_catch_ups: int = 0
    """At how many boundaries in a row the compressor has failed."""
    set_aside: tuple[str, ...] = ()
    """The digests of messages that no summary will read. One may stand for a whole stretch of them."""

    edited: tuple[str, ...] = ()
    """The digests of the messages that did not reach the model as the transcript has them."""
    withheld: tuple[str, ...] = ()
    """The marks of the values that `never_keep` has matched, and of well-known secrets."""

    notes: Mapping[str, list[Any]] = field(default_factory=dict)
    """By each part's name, what it has noted of turns that cannot be read again. Most threads have none."""
    last_noted: str = ""
    """The anchor of the last turn that the notes stand for, if the transcript still has it."""
    embedded_block: str = ""
    """The block that was written into the transcript, if that was ever replaced."""
    removed_steps: int = 0
    """How many replies have left a replaced transcript."""
    removed_calls: Mapping[str, int] = field(default_factory=dict)
    """How many calls of each tool have left a replaced transcript."""

    unknown: Mapping[str, Any] = field(default_factory=dict)
    """The fields that a later release has written."""

    @property
    def hides_anything(self) -> bool:
        return bool(self.last_folded or self.forms)

    def dump(self) -> dict[str, Any]:
        data = {name: value for name, value in vars(self).items() if value}
        data |= {name: list(value) for name, value in data.items() if isinstance(value, tuple)}
        if self.forms:
            data["forms"] = {key: _as_data(form) for key, form in self.forms.items()}
        return {"format": FORMAT, **data.pop("unknown", {}), **data}

    def outline(self) -> dict[str, Any]:
        """Enough to rebuild the view, given the block, and with none of the thread's text."""
        without_text = replace(self, summary="", notes={}, unknown={}, withheld=(), edited=(), set_aside=())
        data = replace(without_text, boundary_id="", policies=(), removed_calls={}).dump()
        return data | dict.fromkeys(data.keys() & {"block", "embedded_block"}, True)

    @classmethod
    def load(cls, data: Mapping[str, Any], turns: Sequence[Turn]) -> "State":
        """The turns are the thread's, which a state of an earlier format needs."""
        found = data.get("format")
        if found not in range(1, FORMAT + 1):
            raise CompactionError(
                f"the checkpoint has compaction state format {found}; this release reads 1 to {FORMAT}"
            )
        try:
            stored = migrated(data, turns)
            known = {known.name: stored.pop(known.name) for known in fields(cls) if known.name in stored}
            return _checker().validate_python({**known, "unknown": stored})
        except (TypeError, ValueError, AttributeError, LookupError):  # their messages would quote the thread
            raise CompactionError(_DAMAGED) from None


@cache
def _checker() -> TypeAdapter[State]:
    return TypeAdapter(State)


def _as_data(form: Form) -> dict[str, Any]:
    data = {name: value for name, value in form._asdict().items() if value != getattr(WHOLE, name)}
    return data if form.spans is None else {**data, "spans": list(map(list, form.spans))}
