"""What a node holds. Applications keep a subgraph wherever Python lets them: in a closure, a global, a tool or a dict.

Some parts can be replaced in a copy, as `substitution.py` does. Others are fixed, and can only be warned of.
"""

import dis
import inspect
import sys
import weakref
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import lru_cache, partial
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from langchain_core.runnables import RunnableLambda, RunnableParallel, RunnableSequence, RunnableWithFallbacks
from langchain_core.runnables.base import RunnableBindingBase
from langchain_core.tools import StructuredTool, Tool
from langgraph.graph.state import CompiledStateGraph
from langgraph.prebuilt import ToolNode

from .internals import FUNCTION_NODE

_ATTRIBUTES: Mapping[type, tuple[str, ...]] = {
    ToolNode: ("_tools_by_name",),
    FUNCTION_NODE: ("func", "afunc"),
    RunnableLambda: ("func", "afunc"),
    RunnableBindingBase: ("bound",),
    RunnableSequence: ("first", "middle", "last"),
    RunnableParallel: ("steps__",),
    RunnableWithFallbacks: ("runnable", "fallbacks"),
    StructuredTool: ("func", "coroutine"),
    Tool: ("func", "coroutine"),
}
_MOST_ITEMS = 1_000  # a larger container is data, and no table of agents
_INSTALLED = ("site-packages", "dist-packages")


def parts_of(value: Any) -> Mapping[Any, Any]:
    """What a copy of the value can hold others in place of."""
    return {name: part for name, part in _parts_by_kind(value).items() if not _is_proxy(part)}


def reached_from(root: Any) -> Iterator[tuple[Any, bool]]:
    """All that the root uses, but not what is inside graphs. With each comes whether a copy can replace it."""
    seen = {}
    waiting = [(root, True)]
    while waiting:
        value, is_replaceable = waiting.pop()
        key = (_identity_of(value), is_replaceable)
        if key in seen:
            continue
        seen[key] = value  # so that its id cannot pass to another
        yield value, is_replaceable
        waiting += [(part, is_replaceable) for part in parts_of(value).values()]
        waiting += [(part, False) for part in _fixed_parts_of(value) if not _is_proxy(part)]


def closure_of(function: Any) -> dict[str, Any]:
    """The variables that a function has from the scope around it."""
    variables = {}
    if isinstance(function, FunctionType):
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # it has no value yet
                variables[name] = cell.cell_contents
    return variables


def _parts_by_kind(value: Any) -> Mapping[Any, Any]:
    if isinstance(value, FunctionType):
        defaults = {"__defaults__": value.__defaults__, "__kwdefaults__": value.__kwdefaults__}
        # The copy of a function that assigns to a global would miss its module.
        module = {} if _assigns_to_a_global(value) else _globals_used_by(value)
        return module | closure_of(value) | defaults
    if isinstance(value, partial):
        return {None: value.func, **dict(enumerate(value.args)), **value.keywords}
    if type(value) in (dict, list, tuple) and len(value) <= _MOST_ITEMS:
        return dict(value) if isinstance(value, dict) else dict(enumerate(value))
    for kind, names in _ATTRIBUTES.items():
        if isinstance(value, kind):
            return {name: getattr(value, name, None) for name in names}
    return {}


def _fixed_parts_of(value: Any) -> list[Any]:
    """The attributes of objects and modules, which a copy would cut off from the rest of the application."""
    if isinstance(value, MethodType) and isinstance(value.__func__, FunctionType):
        return [value.__func__, *_attributes_used_by(value.__func__, [value.__self__])]
    if isinstance(value, FunctionType):
        module = _globals_used_by(value)
        attributes = _attributes_used_by(value, [*module.values(), *closure_of(value).values()])
        return [*module.values(), *attributes] if _assigns_to_a_global(value) else attributes
    can_run = callable(value) or hasattr(type(value), "invoke")
    if can_run and not parts_of(value) and not isinstance(value, type | CompiledStateGraph):
        return list(getattr(value, "__dict__", {}).values())
    return []


def _is_proxy(value: Any) -> bool:
    """Even `isinstance` makes a lazy object load what it stands for, which may fail or be too early."""
    kind = type(value)
    return kind in weakref.ProxyTypes or any("__class__" in vars(base) for base in kind.__mro__ if base is not object)


def _identity_of(value: Any) -> object:
    """A method is a new object each time that it is looked up."""
    if isinstance(value, MethodType):
        return id(value.__func__), id(value.__self__)
    return id(value)


def _globals_used_by(function: FunctionType) -> dict[str, Any]:
    """A library's helpers are followed only within their caller's module, or the search would go through them all."""
    used = {}
    for name in _names_in(function.__code__, "LOAD_GLOBAL"):
        with suppress(KeyError):  # a builtin
            value = function.__globals__[name]
            is_from_elsewhere = type(value) is FunctionType and value.__module__ != function.__module__
            if not (is_from_elsewhere and _is_from_library(value)):
                used[name] = value
    return used


def _attributes_used_by(function: FunctionType, owners: list[Any]) -> list[Any]:
    """Each attribute that the function names, of each owner that has one. No property is run to find it."""
    if _is_from_library(function):
        return []
    found = []
    owners = [owner for owner in owners if not _is_proxy(owner)]
    for name in _names_in(function.__code__, "LOAD_ATTR", "LOAD_METHOD"):
        for owner in owners:
            attribute = inspect.getattr_static(owner, name, None)
            if type(attribute) is not FunctionType:
                found.append(attribute)
            elif not _is_from_library(attribute):
                found.append(attribute if isinstance(owner, ModuleType) else MethodType(attribute, owner))
    return found


def _assigns_to_a_global(function: FunctionType) -> bool:
    return bool(_names_in(function.__code__, "STORE_GLOBAL", "DELETE_GLOBAL"))


def _is_from_library(function: FunctionType) -> bool:
    package = (function.__module__ or "").partition(".")[0]
    return package in sys.stdlib_module_names or any(folder in function.__code__.co_filename for folder in _INSTALLED)


@lru_cache(4_096)
def _names_in(code: CodeType, *operations: str) -> tuple[str, ...]:
    """The names that these operations are applied to, in the code and in the functions that it defines."""
    names = [instruction.argval for instruction in dis.get_instructions(code) if instruction.opname in operations]
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            names += _names_in(constant, *operations)
    return tuple(dict.fromkeys(names))
