"""Lists that share their beginnings, so that a step waiting to be written costs only what it added."""

import copy
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from pairctx.middleware import StepRecord
from pairctx.middleware._messages import Entry


@dataclass(eq=False, slots=True)
class Chain:
    """The list `before`, followed by one more item. An item that is itself a chain stands for all of its items."""

    before: "Chain | None"
    item: Any
    id: str | None = None
    """The id of its `LinkRow`, once the encoder has worked that out."""


def chain(items: Iterable[Any], before: Chain | None = None) -> Chain | None:
    """Return `before` followed by a copy of each item. The empty list is None."""
    end = before
    for item in items:
        end = Chain(end, copy.copy(item))
    return end


class Transcript:
    """Follows a thread's transcript from step to step, and reuses the links of messages that have not changed."""

    def __init__(self) -> None:
        self._links: list[Chain] = []
        self._versions: Sequence[str] = []

    def update(self, step: StepRecord) -> Chain | None:
        # A system message that is refreshed at each step must not cost a new chain for all that follows it.
        system_count = _count_leading_system(step.transcript)
        system = chain(step.transcript[:system_count])
        rest = self._follow(step.transcript[system_count:], step.versions[system_count:])
        if system and rest:
            return Chain(before=system, item=rest)
        return system or rest

    def _follow(self, messages: Sequence[Any], versions: Sequence[str]) -> Chain | None:
        links = self._links
        if versions[: len(links)] != self._versions:
            del links[self._first_change(versions) :]
        self._versions = versions

        end = links[-1] if links else None
        for message in messages[len(links) :]:
            end = Chain(end, copy.copy(message))
            links.append(end)
        return end

    def _first_change(self, versions: Sequence[str]) -> int:
        for position, (old, new) in enumerate(zip(self._versions, versions, strict=False)):
            if old != new:
                return position
        return len(versions)


def _count_leading_system(messages: Sequence[Any]) -> int:
    for position, message in enumerate(messages):
        if Entry.read(message).role != "system":
            return position
    return len(messages)
