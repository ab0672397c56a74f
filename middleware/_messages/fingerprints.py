"""Tell whether messages are as they were, without holding on to them. A fingerprint is for one process alone."""

import os
from array import array
from collections.abc import Sequence
from itertools import repeat
from typing import Any, NamedTuple

import ormsgpack
from xxhash import xxh3_64_intdigest, xxh3_128

_OPTIONS = (
    ormsgpack.OPT_SERIALIZE_PYDANTIC
    | ormsgpack.OPT_NON_STR_KEYS
    | ormsgpack.OPT_REPLACE_SURROGATES
    | ormsgpack.OPT_PASSTHROUGH_BIG_INT
)
_LIST_HEADERS = ((2**4, 1), (2**16, 3), (2**32, 5))
"""In MessagePack, a list of fewer than so many items opens with so many bytes."""


class Checksum(NamedTuple):
    """It stands for a list of messages. One call of a serialiser checks them all, which makes a step cheap."""

    hasher: xxh3_128
    kinds: bytes
    """For each message, whether it is a dict."""
    with_artifacts: tuple[int, ...]

    @classmethod
    def of(cls, messages: Sequence[Any]) -> "Checksum":
        return cls(xxh3_128(), b"", ()).extended(messages)

    @property
    def length(self) -> int:
        return len(self.kinds)

    def extended(self, messages: Sequence[Any]) -> "Checksum":
        fields = fields_of(messages)
        with_artifacts = _with_artifacts(fields)
        hasher = self.hasher.copy()
        hasher.update(_packed(fields, with_artifacts))
        kinds = self.kinds + _kinds_of(messages)
        return Checksum(hasher, kinds, (*self.with_artifacts, *(self.length + at for at in with_artifacts)))

    def is_of(self, messages: Sequence[Any]) -> bool:
        return _kinds_of(messages) == self.kinds and self.is_of_fields(fields_of(messages))

    def is_of_fields(self, fields: list[Any]) -> bool:
        """For the very messages that it was made of."""
        return xxh3_128(_packed(fields, self.with_artifacts)).digest() == self.hasher.digest()


def fingerprints_of(messages: Sequence[Any]) -> "array[int]":
    fields = fields_of(messages)
    return array("Q", map(fingerprint_of, _without_artifacts(fields, _with_artifacts(fields))))


def fingerprint_of(value: Any) -> int:
    return xxh3_64_intdigest(_as_bytes(value))


def fields_of(messages: Sequence[Any]) -> list[Any]:
    return [one if isinstance(one, dict) else getattr(one, "__dict__", one) for one in messages]


def artifact_of(message: Any) -> Any:
    """A tool's artifact, from a message, a dict or a message's fields. It is None if there is none."""
    fields = message if isinstance(message, dict) else getattr(message, "__dict__", None)
    return fields.get("artifact") if isinstance(fields, dict) else None


def _kinds_of(messages: Sequence[Any]) -> bytes:
    """A dict may have the same fields as a message."""
    return bytes(map(isinstance, messages, repeat(dict)))


def _with_artifacts(fields: list[Any]) -> list[int]:
    return [at for at, own in enumerate(fields) if artifact_of(own) is not None]


def _without_artifacts(fields: list[Any], places: Sequence[int]) -> list[Any]:
    """An artifact is large, and is sent to no model, so only its presence counts."""
    fields = list(fields) if places else fields
    for at in places:
        fields[at] = {**fields[at], "artifact": fields[at].get("artifact") is not None}
    return fields


def _packed(fields: list[Any], with_artifacts: Sequence[int]) -> memoryview:
    """The items end to end, without the list's own header, so that a longer list only adds to the bytes."""
    header = next(size for limit, size in _LIST_HEADERS if len(fields) < limit)
    return memoryview(_as_bytes(_without_artifacts(fields, with_artifacts)))[header:]


def _as_bytes(value: Any) -> bytes:
    """What is circular, or nested too deeply, is never the same twice."""
    try:
        return ormsgpack.packb(value, repr, _OPTIONS)
    except TypeError:
        return os.urandom(32)
