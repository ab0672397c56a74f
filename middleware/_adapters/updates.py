"""Read and change one key of a state or a node's result, in whichever of LangGraph's forms it comes."""

import copy
from collections.abc import Callable, Mapping
from dataclasses import is_dataclass, replace
from typing import Any

from langgraph.types import Command, Send
from pydantic import BaseModel


def value_of(state: Any, key: str) -> Any:
    return state.get(key) if isinstance(state, Mapping) else getattr(state, key, None)


def with_value(state: Any, key: str, value: Any) -> Any:
    if isinstance(state, Mapping):
        return {**state, key: value}
    if isinstance(state, BaseModel):
        return state.model_copy(update={key: value})
    state = copy.copy(state)
    object.__setattr__(state, key, value)  # the dataclass may be frozen
    return state


def map_writes(result: Any, key: str, change: Callable[[Any], Any], *, handoffs: bool = False) -> Any:
    """The node's result with each value for `key` changed; with `handoffs`, also those sent elsewhere."""

    def mapped(item: Any) -> Any:
        if isinstance(item, Send) and handoffs:
            send = copy.copy(item)
            send.arg = mapped(item.arg)
            return send
        if isinstance(item, Command):
            if item.graph and not handoffs:
                return item
            return replace(item, update=mapped(item.update), goto=mapped(item.goto))
        if isinstance(item, tuple) and len(item) == 2 and item[0] == key:
            return key, change(item[1])
        if isinstance(item, list | tuple):
            return type(item)(map(mapped, item))
        is_state = isinstance(item, Mapping | BaseModel) or is_dataclass(item)
        if is_state and value_of(item, key) is not None:
            return with_value(item, key, change(value_of(item, key)))
        return item

    return mapped(result)
