"""Tools as the schemas that a provider is sent."""

import threading
from collections.abc import Hashable, Iterable
from copy import deepcopy
from typing import Any

from cachetools import LRUCache, cached
from langchain_core.tools import BaseTool
from langchain_core.utils.function_calling import convert_to_openai_tool

from .content import to_json
from .entries import digest

Schema = dict[str, Any]

_DEFERRED = "defer_loading"
_MOST_BYTES = 64 * 2**20
_BYTES_PER_TOOL = 20_000  # the key keeps the class of its arguments alive
_BYTES_PER_CHARACTER = 8  # a schema's dicts, against its JSON


def schemas_of(tools: Iterable[Any]) -> list[Schema]:
    return [_schema_of(tool) for tool in tools]


def in_context(schemas: Iterable[Schema]) -> list[Schema]:
    """A deferred tool is sent, but the model is shown it only once a search has found it."""
    return [schema for schema in schemas if not schema.get(_DEFERRED)]


def _schema_of(tool: Any) -> Schema:
    if isinstance(tool, dict):
        return tool
    if not isinstance(tool, BaseTool):
        return convert_to_openai_tool(tool)
    if tool.extras and tool.extras.get(_DEFERRED):
        return {**_converted(tool), _DEFERRED: True}
    return _converted(tool)


def _what_makes_the_schema(tool: BaseTool) -> Hashable:
    """An application may edit a tool between calls, or make it anew for each user."""
    arguments = tool.args_schema
    metadata = tool.metadata or {}
    grammar = digest(metadata.get("format")) if metadata.get("type") == "custom_tool" else None
    shape = digest(arguments) if isinstance(arguments, dict) else arguments
    return type(tool), tool.name, tool.description, shape, grammar


def _bytes_held(schema: Schema) -> int:
    return _BYTES_PER_TOOL + _BYTES_PER_CHARACTER * len(to_json(schema))


@cached(LRUCache(_MOST_BYTES, _bytes_held), key=_what_makes_the_schema, lock=threading.Lock())
def _converted(tool: BaseTool) -> Schema:
    """Converting takes about a millisecond. The copy shares nothing with a tool that may yet be edited."""
    return deepcopy(convert_to_openai_tool(tool))
