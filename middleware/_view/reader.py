"""Read a transcript at each step without doing again what the step before did.

While a graph runs, its last view is held, and only needs extending. Between runs, only that view's outline is kept.
"""

import operator
import threading
from array import array
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import accumulate, chain, compress, count, repeat
from typing import Any, NamedTuple

from .._calls import CallsRead
from .._messages import (
    Checksum,
    Entry,
    Identify,
    Turn,
    entries_of,
    fields_of,
    fingerprint_of,
    fingerprints_of,
    split_turns,
)
from .._store import Store, bytes_in
from .extending import extended
from .outline import Outline
from .view import View

_MOST_HELD = 64
_OF_NOTHING = Checksum.of(())
_BYTES_PER_MESSAGE = 3_000  # besides its text
_MUCH_TO_READ = 64 * 2**10  # in bytes, which take a few milliseconds


@dataclass
class Reading:
    """A transcript as a step saw it, and its view."""

    transcript: Sequence[Any]
    checksum: Checksum
    fingerprints: "array[int]"
    turns: Sequence[Turn]
    view: View | None = None
    saved: Mapping[str, Any] | None = None
    """The checkpointed state that the view is under, or None if it is under one that is not saved yet."""
    own: Sequence[Any] = ()
    """The messages that only the view has. A node may edit those too."""
    checksum_of_own: Checksum = _OF_NOTHING
    _folded: list[dict[str, Any]] = field(default_factory=list)
    """The fields of the messages before the cut."""
    _glance: list[Any] = field(default_factory=list)
    _shown: list[Any] = field(default_factory=list)
    """The fields of those that are kept from before the cut, and of all from there on."""
    _checksum_of_shown: Checksum = _OF_NOTHING

    def hold(self, view: View, saved: Mapping[str, Any] | None) -> None:
        self.saved = saved
        if view is self.view:
            return
        self.view = view
        transcript = self.transcript
        self.own = [entry.raw for entry in view.entries if entry.raw is not transcript[entry.position or 0]]
        self.checksum_of_own = Checksum.of(self.own)
        folded = min(entry.position or 0 for entry in view.turns[view.cut].entries) if view.cut else 0
        self._folded = [own for own in fields_of(transcript[:folded]) if isinstance(own, dict)]
        self._glance = _glance_at(self._folded)
        places = [entry.position or 0 for entry in view.entries] if folded else []
        shown = [*(transcript[at] for at in places if at < folded), *transcript[folded:]]
        self._shown = fields_of(shown)
        self._checksum_of_shown = Checksum.of(shown) if folded else self.checksum

    def is_start_of(self, transcript: Sequence[Any]) -> bool:
        """Whether it has the very same messages, unedited. Folded ones get only a glance until the next run."""
        try:
            return (
                len(self.transcript) <= len(transcript)
                and all(map(operator.is_, self.transcript, transcript))
                and _glance_at(self._folded) == self._glance
                and self._checksum_of_shown.is_of_fields(self._shown)
                and self.checksum_of_own.is_of(self.own)
            )
        except Exception:  # a new artifact, such as an array, may refuse to be compared
            return False

    def continued(self, transcript: Sequence[Any], identify: Identify | None) -> "Reading":
        """Take in the messages that are new. The view becomes None if it needs mending."""
        assert self.view
        old = self.transcript
        new = transcript[len(old) :]
        self.view = extended(self.view, split_turns(new, len(old), self.turns[-1].anchor, identify))
        if self.view:
            self.turns = self.view.turns
        else:
            placed = {entry.position or 0: entry for entry in entries_of(self.turns)}
            known = {at: entry for at, entry in placed.items() if entry.raw is old[at]}
            self.turns = split_turns(transcript, identify=identify, known=known)
        self.transcript = list(transcript)
        self.fingerprints = self.fingerprints + fingerprints_of(new)
        self.checksum = self.checksum.extended(new)
        self._checksum_of_shown = self._checksum_of_shown.extended(new)
        self._shown += fields_of(new)
        return self


class _Filed(NamedTuple):
    """A reading without its messages."""

    outline: Outline
    checksum: Checksum
    fingerprints: "array[int]"
    saved: Mapping[str, Any] | None
    own: Sequence[Any]
    checksum_of_own: Checksum

    @classmethod
    def of(cls, reading: Reading) -> "_Filed":
        assert reading.view
        outline = Outline.of(reading.view, reading.transcript)
        own = (reading.own, reading.checksum_of_own) if outline.has_own_messages else ((), _OF_NOTHING)
        return cls(outline, reading.checksum, reading.fingerprints, reading.saved, *own)

    @property
    def size(self) -> int:
        return self.outline.size + bytes_in([self.fingerprints, self.checksum, self.saved])

    def reading_of(self, transcript: Sequence[Any], calls_read: CallsRead) -> Reading | None:
        """The reading of the transcript's start, if that equals what was read."""
        start = transcript[: self.checksum.length]
        if not (self.checksum.is_of(start) and self.checksum_of_own.is_of(self.own)):
            return None
        view = self.outline.view_of(start, calls_read)
        reading = Reading(start, self.checksum, self.fingerprints, view.turns)
        reading.hold(view, self.saved)
        return reading

    def entries_unchanged(
        self, transcript: Sequence[Any], checksum: Checksum, fingerprints: Sequence[int]
    ) -> dict[int, Entry]:
        old = zip(self.fingerprints, self.checksum.kinds, strict=True)
        are_same = map(operator.eq, old, zip(fingerprints, checksum.kinds, strict=True))
        return self.outline.entries_at(compress(count(), are_same), transcript)


class Run:
    """Holds the readings of one call of a graph, until `end` files them."""

    def __init__(self, *, has_ended: bool = False) -> None:
        self.calls_read = CallsRead()
        self._held: dict[Hashable, tuple[Reading, Callable[[], None]]] = {}
        self._most = 0 if has_ended else _MOST_HELD
        self._lock = threading.Lock()

    def known_length(self, key: Hashable) -> int | None:
        held = self._held.get(key)
        return len(held[0].transcript) if held else None

    def take(self, key: Hashable) -> Reading | None:
        """It is no longer held, so that a parallel step cannot see it change."""
        with self._lock:
            return self._held.pop(key, (None,))[0]

    def hold(self, key: Hashable, reading: Reading, file: Callable[[], None]) -> None:
        with self._lock:
            self._held[key] = (reading, file)
        self._file_surplus()

    def end(self) -> None:
        self._most = 0
        self._file_surplus()

    def _file_surplus(self) -> None:
        with self._lock:
            oldest = list(self._held)[: max(0, len(self._held) - self._most)]
            surplus = [self._held.pop(key) for key in oldest]
        for _, file in surplus:
            with suppress(Exception):  # it only saves time, and must not fail the graph
                file()


class Reader:
    def __init__(self, store: Store) -> None:
        self._filed = store.section(_Filed)

    def has_much_to_read(self, run: Run, key: str, transcript: Sequence[Any]) -> bool:
        """A guess that costs little, for deciding whether to read off an event loop."""
        known = run.known_length((self, key))
        if known is None and (filed := self._filed.get(key)):
            known = len(filed.fingerprints)
        new = transcript[known:] if known and known <= len(transcript) else transcript
        return any(total > _MUCH_TO_READ for total in accumulate(_BYTES_PER_MESSAGE + _bytes_of(one) for one in new))

    def take(self, run: Run, key: str, transcript: Sequence[Any], identify: Identify | None = None) -> Reading:
        """Its view is None if the transcript has not merely grown. It has `turns` in either case."""
        held = run.take((self, key))
        if held and held.is_start_of(transcript):
            return held.continued(transcript, identify)
        filed = _Filed.of(held) if held else self._filed.get(key)  # middleware may copy the messages at each step
        if filed and (reading := filed.reading_of(transcript, run.calls_read)):
            return reading.continued(transcript, identify)
        checksum, fingerprints = Checksum.of(transcript), fingerprints_of(transcript)
        known = filed.entries_unchanged(transcript, checksum, fingerprints) if filed else None
        turns = split_turns(transcript, identify=identify, known=known)
        return Reading(list(transcript), checksum, fingerprints, turns)

    def keep(self, run: Run, key: str, reading: Reading) -> None:
        if reading.view and reading.view.turns:
            run.hold((self, key), reading, partial(self._file, key, reading))

    def _file(self, key: str, reading: Reading) -> None:
        filed = _Filed.of(reading)
        self._filed.put(key, filed, filed.size)


def _glance_at(fields: list[dict[str, Any]]) -> list[Any]:
    """It changes if a field is assigned or a pin is set, and its cost does not grow with the messages' sizes."""
    pins = fingerprint_of(list(map(dict.get, fields, repeat("additional_kwargs"))))
    return [pins, *chain.from_iterable(map(dict.values, fields))]


def _bytes_of(message: Any) -> int:
    content = getattr(message, "content", message)
    return len(content) if isinstance(content, str) else bytes_in(content)
