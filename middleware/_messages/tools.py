"""Tools as the schemas that a provider is sent."""

import threading
from collections.abc import Iterable
from typing import Any

from cachetools import LRUCache, cached
from langchain_core.utils.function_calling import convert_to_openai_tool


def schemas_of(tools: Iterable[Any]) -> list[dict[str, Any]]:
    return [_schema_of(tool) for tool in tools]


def _schema_of(tool: Any) -> dict[str, Any]:
    if isinstance(tool, dict):
        return tool
    _, schema = _converted(tool)
    return schema


@cached(LRUCache(1_024), key=lambda tool: id(tool), lock=threading.Lock())
def _converted(tool: Any) -> tuple[Any, dict[str, Any]]:
    """Converting takes about a millisecond. The tool is kept so that its id cannot pass to another."""
    return tool, convert_to_openai_tool(tool)
