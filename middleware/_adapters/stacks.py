"""Read the stack of middleware around a `create_agent` model call. LangChain keeps it only in closures."""

import copy
import inspect
from collections.abc import Callable, Sequence
from types import FrameType
from typing import Any

from .parts import closure_of
from .substitution import with_closure

_CHAINS = {"func": "wrap_model_call_handler", "afunc": "awrap_model_call_handler"}
"""The variable that holds the composed middleware, in each function of the model node."""

_LINKS = ("single_handler", "outer", "inner")


def stack_of(node: Any) -> list[Any]:
    """The middleware that wraps this node's model call, outermost first. Any other node has none."""
    found = {}
    for function, variable in _CHAINS.items():
        for middleware in _in_chain(closure_of(getattr(node, function, None)).get(variable)):
            found[id(middleware)] = middleware
    return list(found.values())


def with_middleware_replaced(node: Any, is_unwanted: Callable[[Any], bool], replacement: Any) -> Any:
    """A copy of the model node, with another middleware in the place of one."""

    def swap(hook: Any) -> Any:
        if is_unwanted(_owner_of(hook)):
            return getattr(replacement, inspect.unwrap(hook).__name__)
        return hook

    changed = copy.copy(node)
    for name, variable in _CHAINS.items():
        function = getattr(node, name)
        chain = _with_links(closure_of(function)[variable], swap)
        setattr(changed, name, with_closure(function, {variable: chain}))
    return changed


def inside(handler: Callable[..., Any]) -> Sequence[Any]:
    """The middleware that stands between this handler and the model."""
    return _in_chain(closure_of(handler).get("inner"))


def model_call_of(handler: Callable[..., Any]) -> Callable[..., Any]:
    """What the innermost middleware calls."""
    model_call: Callable[..., Any] = closure_of(handler)["handler"]
    return model_call


def with_model_call(handler: Callable[..., Any], model_call: Callable[..., Any]) -> Callable[..., Any]:
    changed: Callable[..., Any] = with_closure(handler, {"handler": model_call})
    return changed


def stack_being_built(frame: FrameType | None) -> Sequence[Any] | None:
    """The `middleware` argument of the `create_agent` call that this frame is in."""
    while frame and frame.f_globals.get("__name__") == "langchain.agents.factory":
        if frame.f_code.co_name == "create_agent":
            return frame.f_locals.get("middleware")
        frame = frame.f_back
    return None


def _owner_of(hook: Any) -> Any:
    """The middleware whose method this is, under LangChain's tracing, or else None."""
    return getattr(inspect.unwrap(hook), "__self__", None)


def _in_chain(chain: Any) -> Sequence[Any]:
    if chain is None:
        return ()
    owner = _owner_of(chain)
    if owner is not None:
        return (owner,)
    variables = closure_of(chain)
    links = [variables.get(name) for name in _LINKS]
    return tuple(middleware for link in links for middleware in _in_chain(link))


def _with_links(chain: Any, swap: Callable[[Any], Any]) -> Any:
    if _owner_of(chain) is not None:
        return swap(chain)
    links = {name: _with_links(link, swap) for name, link in closure_of(chain).items() if name in _LINKS}
    return with_closure(chain, links)
