"""Estimate what a value holds in memory, so that a cache can be bounded by bytes."""

import sys
from collections.abc import Iterable
from types import ModuleType
from typing import Any

_DEEPEST = 12


def bytes_in(value: Any) -> int:
    if isinstance(value, str):
        return sys.getsizeof(value)
    total = 0
    seen: set[int] = set()
    level = [value]
    for _ in range(_DEEPEST):
        below: list[Any] = []
        for item in level:
            if id(item) not in seen:
                seen.add(id(item))
                total += sys.getsizeof(item, 0)
                below += _parts_of(item)
        if not below:
            break
        level = below
    return total


def _parts_of(item: Any) -> Iterable[Any]:
    if isinstance(item, str | bytes | int | float | None):
        return ()
    if isinstance(item, dict):
        return item.values()
    if isinstance(item, list | tuple | set | frozenset):
        return item
    if isinstance(item, ModuleType) or callable(item):
        return ()  # code is there whether we hold it or not
    return getattr(item, "__dict__", {}).values()
