"""Compressors that only take away. They write no summary and append no literals."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar

from ._compressors import Span
from ._content import largest
from ._view import View


class Trimmer(ABC):
    literals: ClassVar[bool] = False

    def compress(self, span: Span, /) -> str:
        return span.summary

    @abstractmethod
    def _trim(self, view: View, budget: int) -> View: ...


@dataclass(frozen=True)
class Fifo(Trimmer):
    """Drops the oldest whole turns until the view fits."""

    def _trim(self, view: View, budget: int) -> View:
        return _dropped(view, budget)


@dataclass(frozen=True)
class MaskResults(Trimmer):
    """Blanks all older tool results at once, so that the view then stays the same for many steps."""

    def _trim(self, view: View, budget: int) -> View:
        recent = view.starts[-view.layout.keep_turns :]

        def masked(keep: int) -> View:
            start = recent[-1 - keep]
            return replace(
                view, state=replace(view.state, masked=view.turns[start - 1].anchor if start else "")
            ).detached()

        after = masked(largest(len(recent) - 1, lambda keep: masked(keep).tokens <= budget // 2))
        # Calls and replies pile up too. Once they leave little room, the oldest go, also in a batch.
        return after if after.tokens <= budget * 3 // 4 else _dropped(after, budget // 2)


def _dropped(view: View, budget: int) -> View:
    newest_first = view.starts[::-1]
    keep = largest(len(newest_first) - 1, lambda more: view.cut_at(newest_first[more]).tokens <= budget)
    return view.cut_at(newest_first[keep])
