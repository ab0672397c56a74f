"""Any value as JSON data, which can be read again without running code."""

import math
from typing import Any

from pydantic_core import to_jsonable_python


def as_data(value: Any) -> Any:
    """Copy the value. What has no JSON form is replaced by the name of its type; an iterator is left unread."""
    try:
        return _copied(value)
    except (RecursionError, ValueError):
        return _named(value)


def is_data(value: Any, depth: int = 100) -> bool:
    if type(value) is dict:
        return depth > 0 and all(type(key) is str and is_data(item, depth - 1) for key, item in value.items())
    if type(value) in (list, tuple):  # checkpointers do not tell them apart either
        return depth > 0 and all(is_data(item, depth - 1) for item in value)
    if type(value) is float:
        return math.isfinite(value)
    return type(value) in (str, int, bool, type(None))


def _copied(value: Any) -> Any:
    if type(value) in (str, int, float, bool, type(None)):
        return value if is_data(value) else str(value)
    if isinstance(value, dict):
        return {str(_copied(key)): _copied(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_copied, value))
    if hasattr(value, "__next__"):
        return _named(value)
    return to_jsonable_python(value, bytes_mode="base64", fallback=_named)


def _named(value: Any) -> str:
    return f"<{type(value).__name__}>"
