"""Copy a node with something inside it replaced, and leave the original as it was.

Frameworks keep a subgraph wherever Python lets them: in a closure, a global, a tool or a dict of agents.
"""

import copy
import dis
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from functools import partial, update_wrapper
from types import CellType, CodeType, FunctionType, MethodType
from typing import Any

from langchain_core.runnables import RunnableBinding, RunnableLambda, RunnableSequence
from langchain_core.tools import StructuredTool, Tool
from langgraph.prebuilt import ToolNode

from .internals import FUNCTION_NODE

_PARTS: Mapping[type, tuple[str, ...]] = {
    ToolNode: ("_tools_by_name",),
    FUNCTION_NODE: ("func", "afunc"),
    RunnableLambda: ("func", "afunc"),
    RunnableBinding: ("bound",),
    RunnableSequence: ("first", "middle", "last"),
    StructuredTool: ("func", "coroutine"),
    Tool: ("func", "coroutine"),
}


class Substitution:
    """`swap` is asked about each thing that is reached, and returns either it or what is to stand in its place."""

    def __init__(self, swap: Callable[[Any], Any]) -> None:
        self._swap = swap
        self._swapped: dict[int, tuple[Any, Any]] = {}
        """Each result is kept with its original, so that the id cannot pass to another."""

    def applied_to(self, root: Any) -> Any:
        """The root itself if nothing in it is to be replaced, and otherwise a copy."""
        to_copy = self._leading_to_a_swap(root)
        copies: dict[int, Any] = {}

        def copied(value: Any) -> Any:
            if id(value) in copies:
                return copies[id(value)]
            if id(value) not in to_copy:
                return value
            if self._after_swap(value) is not value:
                return self._after_swap(value)
            parts = {name: part for name, part in _parts_of(value).items() if id(part) in to_copy}
            if isinstance(value, FunctionType):
                # Functions may refer to each other, so each is copied before what it refers to.
                copies[id(value)] = _with_own_variables(value, parts)
                _assign(copies[id(value)], {name: copied(part) for name, part in parts.items()})
            else:
                copies[id(value)] = _rebuilt(value, {name: copied(part) for name, part in parts.items()})
            return copies[id(value)]

        return copied(root)

    def _leading_to_a_swap(self, root: Any) -> set[int]:
        holders: dict[int, list[int]] = {id(root): []}
        leading = []
        waiting = [root]
        while waiting:
            value = waiting.pop()
            if self._after_swap(value) is not value:
                leading.append(id(value))
                continue
            for part in _parts_of(value).values():
                if id(part) not in holders:
                    waiting.append(part)
                holders.setdefault(id(part), []).append(id(value))

        found = set()
        while leading:
            found.add(held := leading.pop())
            leading += [holder for holder in holders[held] if holder not in found]
        return found

    def _after_swap(self, value: Any) -> Any:
        if id(value) not in self._swapped:
            self._swapped[id(value)] = (value, value)  # a graph may hold itself
            self._swapped[id(value)] = (value, self._swap(value))
        return self._swapped[id(value)][1]


def _parts_of(value: Any) -> Mapping[Any, Any]:
    if isinstance(value, FunctionType):
        return _globals_used_by(value) | closure_of(value)
    if isinstance(value, partial):
        return {None: value.func, **dict(enumerate(value.args)), **value.keywords}
    # Any other container may be the application's own data, which a copy would cut off.
    if type(value) is dict and all(map(_can_run, value.values())):
        return value
    if type(value) in (list, tuple) and all(map(_can_run, value)):
        return dict(enumerate(value))
    for kind, names in _PARTS.items():
        if isinstance(value, kind):
            return {name: getattr(value, name, None) for name in names}
    return {}


def _rebuilt(value: Any, parts: Mapping[Any, Any]) -> Any:
    if isinstance(value, partial):
        arguments = [parts.get(at, argument) for at, argument in enumerate(value.args)]
        keywords = {name: parts.get(name, argument) for name, argument in value.keywords.items()}
        changed = partial(parts.get(None, value.func), *arguments, **keywords)
        vars(changed).update(vars(value))
        return changed
    if isinstance(value, dict):
        return {**value, **parts}
    if isinstance(value, list | tuple):
        return type(value)(parts.get(at, item) for at, item in enumerate(value))
    return _with_attributes(value, parts)


def closure_of(function: Any) -> dict[str, Any]:
    """The variables that a function has from the scope around it."""
    variables = {}
    if isinstance(function, FunctionType):
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # it has no value yet
                variables[name] = cell.cell_contents
    return variables


def with_closure(function: Any, variables: Mapping[str, Any]) -> Any:
    """A copy of the function that sees these values."""
    changed = _with_own_variables(function, variables)
    _assign(changed, variables)
    return changed


def _with_own_variables(function: Any, names: Collection[str]) -> Any:
    """A copy in which these variables can be set. It shares all the others with the original."""
    code = function.__code__
    cells = zip(code.co_freevars, function.__closure__ or (), strict=True)
    closure = tuple(CellType() if name in names else cell for name, cell in cells)
    has_own_globals = any(name not in code.co_freevars for name in names)
    namespace = _Overlay(function.__globals__) if has_own_globals else function.__globals__
    changed = FunctionType(code, namespace, function.__name__, function.__defaults__, closure)
    changed.__kwdefaults__ = function.__kwdefaults__
    return update_wrapper(changed, function)


def _assign(function: Any, variables: Mapping[str, Any]) -> None:
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
    for name, value in variables.items():
        if name in cells:
            cells[name].cell_contents = value
        else:
            function.__globals__[name] = value


class _Overlay(dict[str, Any]):
    """A module's globals with a few replaced. The rest are looked up each time, so that they stay current."""

    def __init__(self, module: dict[str, Any]) -> None:
        # Python reads names such as __builtins__ and __package__ without asking __missing__.
        super().__init__({name: value for name, value in module.items() if name.startswith("__")})
        self._module = module

    def __missing__(self, name: str) -> Any:
        return self._module[name]


def _globals_used_by(function: FunctionType) -> dict[str, Any]:
    """Those that may lead to a graph. A function that assigns to a global has none: its copy would miss the module."""
    graphs = {}
    for instruction in _instructions(function.__code__):
        if instruction.opname in ("STORE_GLOBAL", "DELETE_GLOBAL"):
            return {}
        if instruction.opname == "LOAD_GLOBAL":
            with suppress(KeyError):
                graphs[instruction.argval] = function.__globals__[instruction.argval]
    return {name: value for name, value in graphs.items() if _leads_to_graphs(value, function)}


def _leads_to_graphs(value: Any, user: FunctionType) -> bool:
    """A helper is followed only within its caller's module, or the search would go through whole libraries."""
    if isinstance(value, FunctionType):
        return value.__module__ == user.__module__
    return isinstance(value, dict | list | tuple) or _can_run(value)


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)


def _can_run(value: Any) -> bool:
    return hasattr(type(value), "invoke")


def _with_attributes(original: Any, attributes: Mapping[str, Any]) -> Any:
    changed = copy.copy(original)
    vars(changed).pop("deps", None)  # a RunnableLambda caches what its function refers to
    for name, value in vars(original).items():
        if isinstance(value, MethodType) and value.__self__ is original:
            vars(changed)[name] = MethodType(value.__func__, changed)
    vars(changed).update(attributes)
    return changed
