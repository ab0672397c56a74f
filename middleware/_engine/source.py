"""What a summary was made from, besides the turns that it stands for."""

from typing import NamedTuple

from .._messages import digest, entries_of
from .._view import Frame, View


class Source(NamedTuple):
    """The system prompts, the tools and the first turns that a compressor saw. It is empty if that saw none of them."""

    turns: int = 0
    digest: str = ""

    @classmethod
    def of(cls, view: View, frame: Frame, turns: int) -> "Source":
        shown = view.turns[:turns]
        system = entries_of(turn for turn in view.turns if turn.role == "system")
        digests = [entry.digest for entry in (*frame.entries, *system)]
        return cls(turns, digest(shown[-1].anchor if shown else "", frame.tools, *digests))

    def is_in(self, view: View, frame: Frame) -> bool:
        return not self.digest or self == Source.of(view, frame, self.turns)
